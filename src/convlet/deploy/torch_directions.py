"""A model's `Directions` in torch, for `to_torch` and for ONNX."""

import numpy as np
import torch
from torch import Tensor, nn

from convlet.tasks import Relation, Task
from convlet.tasks.directions import MIN_PROBABILITY, NO_CLASS


class Redirection(nn.Module):
    """Turns the network's logits into those of the mentions as they came, by `Directions.destinations`."""

    transfers: Tensor
    changes: Tensor

    def __init__(self, destinations: np.ndarray) -> None:
        super().__init__()
        classes = np.arange(destinations.shape[1])
        targets = destinations[:, :, None]
        transfers = np.where(targets == NO_CLASS, 1 / len(classes), targets == classes).astype(np.float32)
        self.register_buffer("transfers", torch.from_numpy(transfers), persistent=False)
        self.register_buffer("changes", torch.from_numpy((destinations != classes).any(axis=1)), persistent=False)

    @staticmethod
    def of(task: Task, swapped: bool) -> "Redirection | None":
        directions = task.directions if isinstance(task, Relation) else None
        return Redirection(directions.destinations(swapped)) if directions else None

    def forward(self, logits: Tensor, tail_first: Tensor) -> Tensor:
        probabilities, tail_first = logits.softmax(dim=1), tail_first[:, None]
        moved = torch.where(tail_first, probabilities @ self.transfers[1], probabilities @ self.transfers[0])
        is_changed = (tail_first & self.changes[1]) | (~tail_first & self.changes[0])
        return torch.where(is_changed, moved.clamp(min=MIN_PROBABILITY).log(), logits)


def are_tail_first(edges: Tensor, markers: bool) -> Tensor:
    """Do as `text.mentions.are_tail_first`, from the number of tokens before each edge."""
    head, head_end, tail, tail_end = (edges[:, edge] for edge in range(4))
    together = tail - head == int(markers)  # Where both start at one place, the tail's marker follows the head's.
    return (together & (tail_end < head_end)) | (tail < head)
