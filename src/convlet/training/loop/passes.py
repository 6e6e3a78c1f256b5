"""A network's forward and backward pass over one shard, on the CPU."""

from collections.abc import Callable
from functools import partial
from typing import Protocol

import numpy as np

from convlet.networks import Network
from convlet.ops.fused.taped import TapedOps
from convlet.tasks import Targets, Task
from convlet.training.loop.shards import Shard

Weights = dict[str, np.ndarray]
Backward = Callable[[np.ndarray], None]  # It takes the gradient of the logits.


class Pass(Protocol):
    """In `weights`, the embeddings have only the rows of the shard's words. Each backward pass adds to `gradients`."""

    weights: Weights
    gradients: Weights

    def forward(self) -> tuple[np.ndarray, Backward]:
        """Return the logits for training, shape (rows, classes), and the backward pass."""

    def predict(self) -> np.ndarray:
        """Return the logits as prediction would give them."""


class TapedPass:
    """The pass of a fused network for texts, which needs no torch. Dropout is off without a `seed`."""

    def __init__(self, network: Network, weights: Weights, shard: Shard, seed: int | None, names: list[str]) -> None:
        self._network, self._ops = network, TapedOps(weights, shard.ids, shard.offsets, seed, names)
        self.weights, self.gradients = weights, self._ops.gradients

    def forward(self) -> tuple[np.ndarray, Backward]:
        return self._network.forward(self._ops)  # type: ignore[arg-type]

    def predict(self) -> np.ndarray:
        return self.forward()[0]


def passes_of(
    network: Network, task: Task, targets: Targets
) -> Callable[[Weights, Shard, int | None, list[str]], Pass]:
    """Return what makes a pass from the weights, a shard, a seed and the names of the weights that need gradients."""
    if network.is_fused and not network.layout.entities:
        return partial(TapedPass, network)
    from convlet.training.loop.autograd_pass import AutogradPass
    from convlet.training.loop.bag_selector import selector_for

    return partial(AutogradPass, network, selector_for(network, task, targets))
