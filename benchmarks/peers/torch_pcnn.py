"""PCNN is written here as is usual in PyTorch, on padded batches, with convlet's default sizes."""

import random
from itertools import batched

import numpy as np
import torch
from torch import nn

from benchmarks.peers.tokens import pretokenise
from benchmarks.peers.torch_classifier import BATCH_SIZE, pad_ids

DIMENSIONS, POSITION_DIMENSIONS, MAX_DISTANCE, MAPS = 256, 5, 50, 230
UNKNOWN_ID = 1


def tokenise_mention(mention):
    """Return the tokens, and the index of each entity's last token. The head must come first."""
    text, head_end, tail_end = mention.text, mention.head[1], mention.tail[1]
    parts = text[:head_end], text[head_end:tail_end], text[tail_end:]
    first, second, rest = (pretokenise(part).split() for part in parts)
    return first + second + rest, len(first) - 1, len(first) + len(second) - 1


class Pcnn(nn.Module):
    def __init__(self, n_words, n_classes):
        super().__init__()
        self.embedding = nn.Embedding(n_words, DIMENSIONS, padding_idx=0)
        self.positions = nn.ModuleList(nn.Embedding(2 * MAX_DISTANCE + 1, POSITION_DIMENSIONS) for _ in range(2))
        self.convolution = nn.Conv1d(DIMENSIONS + 2 * POSITION_DIMENSIONS, MAPS, 3, padding=1)
        self.output = nn.Sequential(nn.Tanh(), nn.Dropout(0.5), nn.Linear(3 * MAPS, n_classes))

    def forward(self, ids, entity_positions):
        """Map ids (n_rows, n_tokens) and entity positions (n_rows, 2) to logits (n_rows, n_classes)."""
        distances = [torch.arange(ids.shape[1]) - position[:, None] for position in entity_positions.T]
        position_vectors = [
            embedding(distance.clamp(-MAX_DISTANCE, MAX_DISTANCE) + MAX_DISTANCE)
            for embedding, distance in zip(self.positions, distances, strict=True)
        ]
        maps = self.convolution(torch.cat([self.embedding(ids), *position_vectors], dim=2).transpose(1, 2))
        segments = (1 + (distances[0] > 0) + (distances[1] > 0)) * (ids > 0)
        pooled = [(maps - 100.0 * (segments != segment)[:, None]).amax(dim=2) for segment in (1, 2, 3)]
        return self.output(torch.cat(pooled, dim=1))


class TorchRelationClassifier:
    """A trained PCNN. Its rows come from `tokenise_mention`."""

    def __init__(self, rows, labels, epochs):
        words = dict.fromkeys(word for tokens, _, _ in rows for word in tokens)
        self.vocabulary = {word: index for index, word in enumerate(words, UNKNOWN_ID + 1)}
        classes, targets = np.unique(labels, return_inverse=True)
        self.network = Pcnn(len(words) + UNKNOWN_ID + 1, len(classes))
        rows = self._encode(rows)
        optimiser = torch.optim.Adam(self.network.parameters())
        for epoch in range(epochs):
            order = random.Random(epoch).sample(range(len(rows)), len(rows))
            for batch in map(list, batched(order, BATCH_SIZE)):
                optimiser.zero_grad()
                logits = self._logits([rows[row] for row in batch])
                nn.functional.cross_entropy(logits, torch.from_numpy(targets[batch])).backward()
                optimiser.step()
        self.network.eval()

    def _encode(self, rows):
        return [([self.vocabulary.get(word, UNKNOWN_ID) for word in tokens], head, tail) for tokens, head, tail in rows]

    def _logits(self, rows):
        ids = pad_ids([row[0] for row in rows], min_length=1)
        return self.network(torch.from_numpy(ids), torch.tensor([row[1:] for row in rows]))

    def predict(self, rows, by_length):
        rows = self._encode(rows)
        order = sorted(range(len(rows)), key=lambda row: len(rows[row][0]) * by_length)
        with torch.inference_mode():
            logits = [self._logits([rows[row] for row in batch]) for batch in batched(order, BATCH_SIZE)]
        return torch.cat(logits).argmax(dim=1).numpy()[np.argsort(order)]
