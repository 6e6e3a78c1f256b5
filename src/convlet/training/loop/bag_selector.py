"""Learning from bags, where only the bag's label is trusted."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from convlet.networks import Network
from convlet.ops.torch.autograd import AutogradOps
from convlet.tasks import Relation, Targets, Task
from convlet.tasks.bags import aggregate


class BagSelector:
    """Turns a batch's sentences into one row of logits for each bag. `gold` is each bag's class."""

    def __init__(self, network: Network, gold: np.ndarray, negative: int | None) -> None:
        self._network, self._method, self._gold, self._negative = network, network.recipe.bags, gold, negative

    def for_training(self, ops: Any, weights: dict[str, Tensor], bags: np.ndarray, offsets: np.ndarray) -> Tensor:
        """Return the logits of some `bags`, whose sentences have these `offsets` in the batch that `ops` holds."""
        sentences, sizes = self._network.encode(ops).float(), np.diff(offsets)
        bag_ids = torch.from_numpy(np.arange(len(bags)).repeat(sizes)).to(sentences.device)
        gold = torch.from_numpy(self._gold[bags].repeat(sizes)).to(sentences.device)

        def by_bag(values: Tensor, reduction: str) -> Tensor:
            return values.new_zeros(len(bags)).scatter_reduce(0, bag_ids, values, reduction, include_self=False)

        if self._method == "one":
            with torch.no_grad():
                of_gold = ops.linear(sentences, "output").float().log_softmax(dim=1).gather(1, gold[:, None])[:, 0]
            is_beaten = of_gold < by_bag(of_gold, "amax")[bag_ids]
            indices = torch.arange(len(bag_ids), device=bag_ids.device).masked_fill(is_beaten, len(bag_ids))
            return self._network.classify(ops, sentences[by_bag(indices, "amin")])
        attention = sentences.new_ones(len(bag_ids))
        if self._method == "attention":
            energies = (sentences * weights["attention"] * weights["output.weight"][gold]).sum(dim=1)
            attention = (energies - by_bag(energies.detach(), "amax")[bag_ids]).exp()
        attention = attention / by_bag(attention, "sum")[bag_ids]
        zeros = sentences.new_zeros(len(bags), sentences.shape[1])
        return self._network.classify(ops, zeros.index_add(0, bag_ids, sentences * attention[:, None]))

    def for_prediction(self, ops: AutogradOps, weights: dict[str, Tensor], offsets: np.ndarray) -> np.ndarray:
        """Aggregate as prediction does, without the gold label."""
        sentences = self._network.encode(ops)
        energies = (sentences * weights.get("attention", 1)) @ weights["output.weight"].T
        logits = ops.linear(sentences, "output").numpy()
        return aggregate(self._method, logits, energies.numpy(), offsets, self._negative).logits.astype(np.float32)


def selector_for(network: Network, task: Task, targets: Targets) -> BagSelector | None:
    if not (network.recipe.bags and isinstance(task, Relation)):
        return None
    return BagSelector(network, targets.first_indices, task.negative)
