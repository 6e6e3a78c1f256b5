"""The CPU's pass for any network, under torch's autograd."""

from collections.abc import Callable

import numpy as np
import torch

from convlet.networks import Network
from convlet.ops.torch.autograd import AutogradOps, as_array
from convlet.training.loop.bag_selector import BagSelector
from convlet.training.loop.shards import Shard

Weights = dict[str, np.ndarray]


class AutogradPass:
    """A `Pass`, whose tensors share their memory with `weights`."""

    def __init__(
        self,
        network: Network,
        selector: BagSelector | None,
        weights: Weights,
        shard: Shard,
        seed: int | None,
        names: list[str],
    ) -> None:
        self._network, self._selector, self._shard, self._names = network, selector, shard, names
        self.weights, self.gradients = weights, Weights()
        self._tensors = {name: torch.from_numpy(array) for name, array in weights.items()}
        self._ops = AutogradOps(self._tensors, shard.ids, shard.offsets, shard.depths, shard.row_features, seed)

    @torch.enable_grad()
    def forward(self) -> tuple[np.ndarray, Callable[[np.ndarray], None]]:
        leaves = [self._tensors[name].requires_grad_() for name in self._names]
        if self._selector and self._shard.bags is not None:
            logits = self._selector.for_training(self._ops, self._tensors, self._shard.rows, self._shard.bags)
        else:
            logits = self._network.forward(self._ops)

        def backward(gradient: np.ndarray) -> None:
            gradients = torch.autograd.grad(logits, leaves, torch.from_numpy(gradient), materialize_grads=True)
            for name, array in zip(self._names, map(as_array, gradients), strict=True):
                self.gradients[name] = array + self.gradients[name] if name in self.gradients else array

        return as_array(logits), backward

    @torch.no_grad()
    def predict(self) -> np.ndarray:
        if self._selector and self._shard.bags is not None:
            return self._selector.for_prediction(self._ops, self._tensors, self._shard.bags)
        return self._network.forward(self._ops).numpy()
