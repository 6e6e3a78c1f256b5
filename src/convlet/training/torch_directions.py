"""A model's `Directions` in torch, for `to_torch` and for ONNX."""

import numpy as np
import torch
from torch import Tensor, nn

from convlet.tasks.directions import LEAST_PROBABILITY, NO_CLASS


class Redirection(nn.Module):
    """From the network's logits to those of the mentions as given. It takes what `Directions.destinations` returns."""

    transfers: Tensor
    changes: Tensor

    def __init__(self, destinations: np.ndarray) -> None:
        super().__init__()
        classes = np.arange(destinations.shape[1])
        targets = destinations[:, :, None]
        transfers = np.where(targets == NO_CLASS, 1 / len(classes), targets == classes).astype(np.float32)
        self.register_buffer("transfers", torch.from_numpy(transfers), persistent=False)
        self.register_buffer("changes", torch.from_numpy((destinations != classes).any(axis=1)), persistent=False)

    def forward(self, scores: Tensor, tail_first: Tensor) -> Tensor:
        probabilities, tail_first = scores.softmax(dim=1), tail_first[:, None]
        moved = torch.where(tail_first, probabilities @ self.transfers[1], probabilities @ self.transfers[0])
        is_changed = (tail_first & self.changes[1]) | (~tail_first & self.changes[0])
        return torch.where(is_changed, moved.clamp(min=LEAST_PROBABILITY).log(), scores)


def are_tail_first(edges: Tensor, markers: bool) -> Tensor:
    """As `text.mentions.are_tail_first`, from the number of tokens before each edge."""
    head, head_end, tail, tail_end = (edges[:, edge] for edge in range(4))
    together = tail - head == int(markers)  # Where both start at one place, the tail's marker follows the head's.
    return (together & (tail_end < head_end)) | (tail < head)
