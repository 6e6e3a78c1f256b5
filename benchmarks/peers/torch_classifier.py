"""A text classifier is trained here as is usual in PyTorch. Its texts must be pretokenised."""

import io
import random
import warnings
from concurrent.futures import ThreadPoolExecutor
from itertools import batched
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
import onnxruntime
import torch
from onnxruntime.quantization import QuantType, quantize_dynamic
from torch import nn

from benchmarks.peers.torch_networks import TextCnn

BATCH_SIZE = 50


def pad_ids(rows, min_length=TextCnn.WIDTHS[-1]):
    """Return lists of word ids as one array of shape (n_rows, n_tokens), padded with 0."""
    ids = np.zeros((len(rows), max(min_length, *map(len, rows))), np.int64)
    for index, row in enumerate(rows):
        ids[index, : len(row)] = row
    return ids


def _quantised(model):
    with TemporaryDirectory() as folder:
        # Its integer convolution takes unsigned weights.
        quantize_dynamic(onnx.load_from_string(model), path := Path(folder, "model"), weight_type=QuantType.QUInt8)
        return path.read_bytes()


class TorchClassifier:
    """A trained network.

    Stock training has random batches and dense Adam. Tuned training has batches of like length, and sparse Adam for
    the word vectors.
    """

    def __init__(self, texts, labels, epochs, tuned, architecture=TextCnn, batch_size=BATCH_SIZE, device="cpu"):
        self.vocabulary = vocabulary = {}
        rows = [[vocabulary.setdefault(word, len(vocabulary) + 1) for word in text.split()] for text in texts]
        self.classes, targets = np.unique(labels, return_inverse=True)
        self.network = network = architecture(len(vocabulary) + 1, len(self.classes), sparse=tuned).to(device)
        optimisers = [torch.optim.Adam(network.parameters())]
        if tuned:
            vectors = network.embedding.weight
            others = [parameter for parameter in network.parameters() if parameter is not vectors]
            optimisers = [torch.optim.SparseAdam([vectors]), torch.optim.Adam(others, fused=True)]
        rng = random.Random(0)
        for _ in range(epochs):
            order = rng.sample(range(len(rows)), len(rows))
            if tuned:
                order.sort(key=lambda row: len(rows[row]))
            batches = list(map(list, batched(order, batch_size)))
            for batch in rng.sample(batches, len(batches)):
                logits = network(torch.from_numpy(pad_ids([rows[row] for row in batch])).to(device))
                network.zero_grad()
                nn.functional.cross_entropy(logits, torch.from_numpy(targets[batch]).to(device)).backward()
                for optimiser in optimisers:
                    optimiser.step()
        network.cpu().eval()

    def _predict(self, texts, forward, map_batches=map, by_length=True):
        rows = [[self.vocabulary.get(word, 0) for word in text.split()] for text in texts]
        order = sorted(range(len(rows)), key=lambda row: len(rows[row]) * by_length)
        logits = map_batches(lambda batch: forward(pad_ids([rows[row] for row in batch])), batched(order, BATCH_SIZE))
        return np.concatenate(list(logits)).argmax(axis=1)[np.argsort(order)]

    def predict(self, texts, by_length=True):
        """Return each text's index in `classes`."""
        with torch.inference_mode():
            return self._predict(texts, lambda ids: self.network(torch.from_numpy(ids)).numpy(), by_length=by_length)

    def onnx_predictor(self, threads, in_int8=False):
        """Return a function like `predict` that runs in ONNX Runtime, in float32 or with dynamic quantisation."""
        exported, axes = io.BytesIO(), {"ids": {0: "texts", 1: "tokens"}}
        with warnings.catch_warnings(action="ignore"):
            example = (torch.ones(2, 9, dtype=torch.int64),)
            torch.onnx.export(self.network, example, exported, input_names=["ids"], dynamic_axes=axes, dynamo=False)
        model = _quantised(exported.getvalue()) if in_int8 else exported.getvalue()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # A batch for each thread is faster than threads inside each batch.
        pool = ThreadPoolExecutor(threads)
        session = onnxruntime.InferenceSession(model, options)
        return lambda texts: self._predict(texts, lambda ids: session.run(None, {"ids": ids})[0], pool.map)
