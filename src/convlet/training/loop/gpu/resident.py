"""The training rows on the device. A batch is made there from its rows' numbers, in a shape that is known before."""

import numpy as np
import torch
from torch import Tensor

from convlet.text.corpus import Corpus
from convlet.training.losses import Loss


class _Runs:
    """Item i has the flat places `offsets[i]:offsets[i + 1]`, and any negative item none."""

    def __init__(self, offsets: np.ndarray, device: torch.device) -> None:
        self._offsets = torch.tensor(offsets, dtype=torch.int64, device=device)

    def padded(self, items: Tensor, width: int) -> tuple[Tensor, Tensor]:
        """Each item's places, of shape (items, width), and which of them are real."""
        places = self._offsets[items.clamp(min=0), None] + torch.arange(width, device=items.device)
        real = places < self._offsets[(items + 1).clamp(min=0), None]
        return places * real, real


class ResidentRows:
    """The number -1 stands for no row, and fills a short batch. `padding` is the id of no word."""

    def __init__(self, corpus: Corpus, loss: Loss, device: torch.device) -> None:
        def moved(array: np.ndarray) -> Tensor:
            return torch.from_numpy(array).to(device)

        self.padding, self._classes = corpus.size, loss.targets.shape[1]
        self._ids, self._tokens = moved(corpus.ids), _Runs(corpus.offsets, device)
        self._row_features = None if corpus.row_features is None else moved(corpus.row_features)
        self._places, self._amounts = moved(loss.targets.indices), moved(loss.targets.data.astype(np.float32))
        self._labels, self._most_labels = _Runs(loss.targets.indptr, device), int(np.diff(loss.targets.indptr).max())
        self._weights = moved(loss.row_weights)

    def tokens(self, texts: Tensor, width: int) -> tuple[Tensor, Tensor]:
        """Padded ids, and the texts' lengths."""
        places, real = self._tokens.padded(texts, width)
        return torch.where(real, self._ids[places], self.padding).long(), real.sum(dim=1)

    def row_features(self, inputs: Tensor) -> Tensor | None:
        return None if self._row_features is None else self._row_features[inputs.clamp(min=0)]

    def truth(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Each class's share in each row, and the rows' weights."""
        places, real = self._labels.padded(rows, self._most_labels)
        truth = torch.zeros(len(rows), self._classes, device=rows.device)
        truth.scatter_add_(1, self._places[places].long(), self._amounts[places] * real)
        return truth, self._weights[rows.clamp(min=0)] * (rows >= 0)
