"""The operations on one vector per text, which are plain torch in both torch back ends."""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn import functional


class TorchVectorOps:
    def __init__(self, weights: Mapping[str, Tensor]) -> None:
        self._weights = weights

    def relu(self, vector: Tensor) -> Tensor:
        return torch.relu(vector)

    def concat(self, *vectors: Tensor) -> Tensor:
        return torch.cat(vectors, dim=1)

    def linear(self, vector: Tensor, name: str) -> Tensor:
        return functional.linear(vector, self._weights[f"{name}.weight"], self._weights[f"{name}.bias"])
