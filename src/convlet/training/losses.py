"""Each task's loss, row by row."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional

from convlet.tasks import MultiLabel, SingleLabel, Task
from convlet.training.trainer import Loss


def loss_for(task: Task, targets: sparse.csr_array, row_weights: np.ndarray) -> Loss:
    places, weighted = targets.indices.astype(np.int64), bool((row_weights != 1).any())

    def loss(scores: Tensor, rows: np.ndarray) -> Tensor:
        if isinstance(task, SingleLabel) and targets.dtype == bool:
            losses = functional.cross_entropy(scores, torch.from_numpy(places[rows]), reduction="none")
        else:
            truth = torch.from_numpy(targets[rows].toarray()).to(scores.dtype)
            if isinstance(task, MultiLabel):
                losses = functional.binary_cross_entropy_with_logits(scores, truth, reduction="none").sum(dim=1)
            else:
                losses = functional.cross_entropy(scores, truth, reduction="none")
        return losses * torch.from_numpy(row_weights[rows]) if weighted else losses

    return loss
