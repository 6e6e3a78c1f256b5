"""Kim's network as it is usually written in PyTorch. Texts come already split, with spaces between their tokens."""

import io
import random
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import torch
from torch import nn

WIDTHS, MAPS, DIMENSIONS, BATCH = (3, 4, 5), 100, 300, 50


class TextCnn(nn.Module):
    def __init__(self, words, classes, sparse):
        super().__init__()
        self.embedding = nn.Embedding(words, DIMENSIONS, padding_idx=0, sparse=sparse)
        self.convolutions = nn.ModuleList(nn.Conv1d(DIMENSIONS, MAPS, width) for width in WIDTHS)
        self.output = nn.Sequential(nn.Dropout(0.5), nn.Linear(MAPS * len(WIDTHS), classes))

    def forward(self, ids):
        vectors = self.embedding(ids).transpose(1, 2)
        return self.output(torch.cat([layer(vectors).amax(dim=2).relu() for layer in self.convolutions], dim=1))


def _padded(rows):
    ids = np.zeros((len(rows), max(max(WIDTHS), *map(len, rows))), np.int64)
    for index, row in enumerate(rows):
        ids[index, : len(row)] = row
    return ids


def _batches(order, size=BATCH):
    return [order[start : start + size] for start in range(0, len(order), size)]


class TorchPeer:
    """Stock: random batches and dense Adam. Tuned: batches of like length, and sparse Adam for the word vectors."""

    def __init__(self, texts, labels, epochs, tuned, kind=TextCnn, batch=BATCH, device="cpu"):
        self.ids = {}
        rows = [[self.ids.setdefault(word, len(self.ids) + 1) for word in text.split()] for text in texts]
        classes, targets = np.unique(labels, return_inverse=True)
        self.network = network = kind(len(self.ids) + 1, len(classes), sparse=tuned).to(device)
        vectors = network.embedding.weight
        others = [parameter for parameter in network.parameters() if parameter is not vectors]
        optimisers = [torch.optim.Adam(network.parameters())]
        if tuned:
            optimisers = [torch.optim.SparseAdam([vectors]), torch.optim.Adam(others, fused=True)]
        chance = random.Random(0)
        for _ in range(epochs):
            order = chance.sample(range(len(rows)), len(rows))
            batches = _batches(sorted(order, key=lambda row: len(rows[row])) if tuned else order, batch)
            for own in chance.sample(batches, len(batches)):
                scores = network(torch.from_numpy(_padded([rows[row] for row in own])).to(device))
                network.zero_grad()
                nn.functional.cross_entropy(scores, torch.from_numpy(targets[own]).to(device)).backward()
                for optimiser in optimisers:
                    optimiser.step()
        network.cpu().eval()

    def _predict(self, texts, forward, apply=map, by_length=True):
        rows = [[self.ids.get(word, 0) for word in text.split()] for text in texts]
        order = sorted(range(len(rows)), key=lambda row: len(rows[row]) * by_length)
        scores = apply(lambda batch: forward(_padded([rows[row] for row in batch])), _batches(order))
        return np.concatenate(list(scores)).argmax(axis=1)[np.argsort(order)]

    def predict(self, texts, by_length=True):
        with torch.inference_mode():
            return self._predict(texts, lambda ids: self.network(torch.from_numpy(ids)).numpy(), by_length=by_length)

    def onnx_predictor(self, threads):
        exported, axes = io.BytesIO(), {"ids": {0: "texts", 1: "tokens"}}
        with warnings.catch_warnings(action="ignore"):
            example = (torch.ones(2, 9, dtype=torch.int64),)
            torch.onnx.export(self.network, example, exported, input_names=["ids"], dynamic_axes=axes, dynamo=False)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # A batch for each thread is faster than threads inside each batch.
        pool = ThreadPoolExecutor(threads)
        session = onnxruntime.InferenceSession(exported.getvalue(), options)
        return lambda texts: self._predict(texts, lambda ids: session.run(None, {"ids": ids})[0], pool.map)
