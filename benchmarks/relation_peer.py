"""PCNN as it is usually written in PyTorch, on padded batches, with convlet's default sizes."""

import random

import numpy as np
import torch
from peers import split
from torch import nn

DIMENSIONS, POSITION_DIMENSIONS, FARTHEST, MAPS, BATCH = 256, 5, 50, 230, 50


def prepared(mention):
    """Tokens, and the place of each entity's last one. The head must come first."""
    text, head, tail = mention.text, mention.head[1], mention.tail[1]
    first, second, rest = (split(part).split() for part in (text[:head], text[head:tail], text[tail:]))
    return first + second + rest, len(first) - 1, len(first) + len(second) - 1


class Pcnn(nn.Module):
    def __init__(self, words, classes):
        super().__init__()
        self.embedding = nn.Embedding(words, DIMENSIONS, padding_idx=0)
        self.positions = nn.ModuleList(nn.Embedding(2 * FARTHEST + 1, POSITION_DIMENSIONS) for _ in range(2))
        self.convolution = nn.Conv1d(DIMENSIONS + 2 * POSITION_DIMENSIONS, MAPS, 3, padding=1)
        self.output = nn.Sequential(nn.Tanh(), nn.Dropout(0.5), nn.Linear(3 * MAPS, classes))

    def forward(self, ids, entities):
        offsets = [torch.arange(ids.shape[1]) - place[:, None] for place in entities.T]
        parts = [
            table(o.clamp(-FARTHEST, FARTHEST) + FARTHEST) for table, o in zip(self.positions, offsets, strict=True)
        ]
        maps = self.convolution(torch.cat([self.embedding(ids), *parts], dim=2).transpose(1, 2))
        piece = (1 + (offsets[0] > 0) + (offsets[1] > 0)) * (ids > 0)
        return self.output(
            torch.cat([(maps - 100.0 * (piece != own)[:, None]).amax(dim=2) for own in (1, 2, 3)], dim=1)
        )


class RelationPeer:
    def __init__(self, rows, labels, epochs):
        self.ids = {word: None for words, _, _ in rows for word in words}
        self.ids = {word: number for number, word in enumerate(self.ids, 2)}
        classes, targets = np.unique(labels, return_inverse=True)
        self.network, numbered = Pcnn(len(self.ids) + 2, len(classes)), self._numbered(rows)
        optimiser = torch.optim.Adam(self.network.parameters())
        for epoch in range(epochs):
            order = random.Random(epoch).sample(range(len(rows)), len(rows))
            for start in range(0, len(order), BATCH):
                batch = order[start : start + BATCH]
                optimiser.zero_grad()
                scores = self._scores([numbered[row] for row in batch])
                nn.functional.cross_entropy(scores, torch.from_numpy(targets[batch])).backward()
                optimiser.step()
        self.network.eval()

    def _numbered(self, rows):
        return [([self.ids.get(word, 1) for word in words], head, tail) for words, head, tail in rows]

    def _scores(self, rows):
        ids = np.zeros((len(rows), max(len(row[0]) for row in rows)), np.int64)
        for index, row in enumerate(rows):
            ids[index, : len(row[0])] = row[0]
        return self.network(torch.from_numpy(ids), torch.tensor([row[1:] for row in rows]))

    def predict(self, rows, by_length):
        rows = self._numbered(rows)
        order = sorted(range(len(rows)), key=lambda row: len(rows[row][0]) * by_length)
        with torch.inference_mode():
            scores = [self._scores([rows[row] for row in order[at : at + BATCH]]) for at in range(0, len(rows), BATCH)]
        return torch.cat(scores).argmax(dim=1).numpy()[np.argsort(order)]
