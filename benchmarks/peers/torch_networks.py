"""These networks are written as one would in PyTorch, with convlet's default sizes.

Each maps word ids of shape (n_texts, n_tokens), padded with 0, to logits of shape (n_texts, n_classes).
"""

import torch
from torch import nn
from torch.nn import functional


def _length_mask(lengths, n_positions):
    return torch.arange(n_positions) < lengths[:, None]


class TextCnn(nn.Module):
    DIMENSIONS, WIDTHS, MAPS = 300, (3, 4, 5), 100

    def __init__(self, n_words, n_classes, sparse):
        super().__init__()
        self.embedding = nn.Embedding(n_words, self.DIMENSIONS, padding_idx=0, sparse=sparse)
        self.convolutions = nn.ModuleList(nn.Conv1d(self.DIMENSIONS, self.MAPS, width) for width in self.WIDTHS)
        self.output = nn.Sequential(nn.Dropout(0.5), nn.Linear(self.MAPS * len(self.WIDTHS), n_classes))

    def forward(self, ids):
        vectors = self.embedding(ids).transpose(1, 2)
        return self.output(torch.cat([layer(vectors).amax(dim=2).relu() for layer in self.convolutions], dim=1))


class Dcnn(nn.Module):
    DIMENSIONS, WIDTHS, MAPS, TOP = 48, (7, 5), (1, 6, 14), 4

    def __init__(self, n_words, n_classes, sparse):
        super().__init__()
        self.embedding = nn.Embedding(n_words, self.DIMENSIONS, padding_idx=0, sparse=sparse)
        self.convolutions, self.biases = nn.ModuleList(), nn.ParameterList()
        rows = self.DIMENSIONS
        for width, maps_in, maps_out in zip(self.WIDTHS, self.MAPS, self.MAPS[1:], strict=False):
            self.convolutions.append(
                nn.Conv1d(rows * maps_in, rows * maps_out, width, padding=width - 1, groups=rows, bias=False)
            )
            rows //= 2
            self.biases.append(torch.zeros(rows * maps_out, 1))
        self.output = nn.Sequential(nn.Dropout(0.5), nn.Linear(rows * self.MAPS[-1] * self.TOP, n_classes))

    def forward(self, ids):
        maps, layers = self.embedding(ids).transpose(1, 2), len(self.WIDTHS)
        lengths = text_lengths = (ids > 0).sum(dim=1)
        for layer, (convolution, bias) in enumerate(zip(self.convolutions, self.biases, strict=True), 1):
            maps = convolution(maps).unflatten(1, (-1, 2, self.MAPS[layer])).sum(dim=2).flatten(1, 2)
            maps = maps.masked_fill(~_length_mask(lengths + self.WIDTHS[layer - 1] - 1, maps.shape[2])[:, None], -1e9)
            lengths = (((layers - layer) * text_lengths + layers - 1) // layers).clamp(min=self.TOP)
            kept = _length_mask(lengths, int(lengths.max()))[:, None]
            indices = maps.topk(kept.shape[2], dim=2).indices.masked_fill(~kept, maps.shape[2] - 1)
            maps = torch.tanh(maps.gather(2, indices.sort(dim=2).values) + bias) * kept
        return self.output(maps.flatten(1))


class Rcnn(nn.Module):
    DIMENSIONS, CONTEXT, HIDDEN = 256, 50, 100

    def __init__(self, n_words, n_classes, sparse):
        super().__init__()
        self.embedding = nn.Embedding(n_words, self.DIMENSIONS, padding_idx=0, sparse=sparse)
        # One call for both directions, which is quicker than starting the second at each text's true last word.
        self.contexts = nn.RNN(self.DIMENSIONS, self.CONTEXT, batch_first=True, bidirectional=True)
        self.hidden = nn.Linear(2 * self.CONTEXT + self.DIMENSIONS, self.HIDDEN)
        self.output = nn.Linear(self.HIDDEN, n_classes)

    def forward(self, ids):
        words = self.embedding(ids)
        left, right = functional.pad(self.contexts(words)[0], (0, 0, 1, 1)).chunk(2, dim=2)
        tokens = self.hidden(torch.cat([left[:, :-2], words, right[:, 2:]], dim=2))
        return self.output(tokens.masked_fill((ids == 0)[:, :, None], -1e9).amax(dim=1).tanh())


class Lstm(nn.Module):
    DIMENSIONS, HIDDEN = 256, 96

    def __init__(self, n_words, n_classes, sparse):
        super().__init__()
        self.embedding = nn.Embedding(n_words, self.DIMENSIONS, padding_idx=0, sparse=sparse)
        self.lstm = nn.LSTM(self.DIMENSIONS, self.HIDDEN, batch_first=True)
        self.output = nn.Sequential(nn.Dropout(0.3), nn.Linear(self.HIDDEN, n_classes))

    def forward(self, ids):
        return self.output(self.lstm(self.embedding(ids))[0][torch.arange(len(ids)), (ids > 0).sum(dim=1) - 1])


TORCH_NETWORKS = {"dcnn": Dcnn, "rcnn": Rcnn, "lstm": Lstm}
