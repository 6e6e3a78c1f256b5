"""The training rows on the device. A batch is made there from its rows' indices, in a shape that is known before."""

import numpy as np
import torch
from torch import Tensor

from convlet.training.loop.trainer import Problem


class _Ragged:
    """Item i has the flat indices `offsets[i]:offsets[i + 1]`, and any negative item none."""

    def __init__(self, offsets: np.ndarray, device: torch.device) -> None:
        self._offsets = torch.tensor(offsets, dtype=torch.int64, device=device)

    def padded(self, items: Tensor, width: int) -> tuple[Tensor, Tensor]:
        """Return each item's indices, of shape (items, width), and which of them are real."""
        indices = self._offsets[items.clamp(min=0), None] + torch.arange(width, device=items.device)
        is_real = indices < self._offsets[(items + 1).clamp(min=0), None]
        return indices * is_real, is_real


class ResidentRows:
    """The index -1 stands for no row, and fills a short batch. `padding` is the id of no word."""

    def __init__(self, problem: Problem, device: torch.device) -> None:
        def moved(array: np.ndarray) -> Tensor:
            return torch.from_numpy(array).to(device)

        corpus, targets = problem.corpus, problem.targets
        self.padding, self._classes = corpus.size, len(problem.task.classes)
        self._ids, self._tokens = moved(corpus.ids), _Ragged(corpus.offsets, device)
        self._row_features = None if corpus.row_features is None else moved(corpus.row_features)
        self._class_indices, self._probabilities = moved(targets.indices), moved(targets.values.astype(np.float32))
        self._labels, self._max_labels = _Ragged(targets.offsets, device), int(np.diff(targets.offsets).max())
        self._weights = moved(problem.row_weights)

    def tokens(self, texts: Tensor, width: int) -> tuple[Tensor, Tensor]:
        """Return padded ids, and the texts' lengths."""
        indices, is_real = self._tokens.padded(texts, width)
        return torch.where(is_real, self._ids[indices], self.padding).long(), is_real.sum(dim=1)

    def row_features(self, inputs: Tensor) -> Tensor | None:
        return None if self._row_features is None else self._row_features[inputs.clamp(min=0)]

    def targets(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Return the dense targets, shape (rows, classes), and the rows' weights."""
        indices, is_real = self._labels.padded(rows, self._max_labels)
        dense = torch.zeros(len(rows), self._classes, device=rows.device)
        dense.scatter_add_(1, self._class_indices[indices].long(), self._probabilities[indices] * is_real)
        return dense, self._weights[rows.clamp(min=0)] * (rows >= 0)
