"""Each task's loss, row by row."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional

from convlet.tasks import MultiLabel, SingleLabel, Task


class Loss:
    """Called with the scores of some rows and the numbers of those rows."""

    def __init__(self, task: Task, targets: sparse.csr_array, row_weights: np.ndarray) -> None:
        self._task, self.targets, self.row_weights = task, targets, row_weights
        self._is_weighted = bool((row_weights != 1).any())
        self._is_plain = isinstance(task, SingleLabel) and targets.dtype == bool

    def against(self, scores: Tensor, truth: Tensor) -> Tensor:
        """`truth` has each class's share or, with one class for each row, that class. No row's weight counts."""
        if isinstance(self._task, MultiLabel):
            return functional.binary_cross_entropy_with_logits(scores, truth, reduction="none").sum(dim=1)
        return functional.cross_entropy(scores, truth, reduction="none")

    def gradient(self, scores: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """That of the rows' summed loss."""
        slopes = self._task.probabilities(scores)
        if self._is_plain:
            slopes[np.arange(len(rows)), self.targets.indices[rows]] -= 1
        else:
            truth = self.targets[rows].toarray()
            slopes = slopes * (1 if isinstance(self._task, MultiLabel) else truth.sum(axis=1, keepdims=True)) - truth
        return (slopes * self.row_weights[rows, None]).astype(np.float32)

    def __call__(self, scores: Tensor, rows: np.ndarray) -> Tensor:
        if self._is_plain:
            truth = torch.from_numpy(self.targets.indices[rows]).to(scores.device, torch.int64)
        else:
            truth = torch.from_numpy(self.targets[rows].toarray()).to(scores)
        losses = self.against(scores, truth)
        return losses * torch.from_numpy(self.row_weights[rows]).to(scores.device) if self._is_weighted else losses
