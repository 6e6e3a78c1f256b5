"""Learning from bags, where only the bag's label is trusted."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from convlet.networks import Network
from convlet.ops.torch.autograd import AutogradOps
from convlet.tasks.bags import judge


class Selector:
    """Turns a batch's sentences into one score vector for each bag. `gold` is each bag's class."""

    def __init__(self, network: Network, gold: np.ndarray, negative: int | None) -> None:
        self._network, self._kind, self._gold, self._negative = network, network.recipe.bags, gold, negative

    def for_training(self, ops: Any, weights: dict[str, Tensor], bags: np.ndarray, offsets: np.ndarray) -> Tensor:
        """`offsets` are those of these bags' sentences in the batch that `ops` holds."""
        sentences, places = self._network.encode(ops).float(), np.arange(len(bags)).repeat(np.diff(offsets))
        owners, gold = (torch.from_numpy(own).to(sentences.device) for own in (places, self._gold[bags][places]))

        def by_bag(values: Tensor, reduction: str) -> Tensor:
            return values.new_zeros(len(bags)).scatter_reduce(0, owners, values, reduction, include_self=False)

        if self._kind == "one":
            with torch.no_grad():
                belief = ops.linear(sentences, "output").float().log_softmax(dim=1).gather(1, gold[:, None])[:, 0]
            numbers = torch.arange(len(owners), device=owners.device)
            best = by_bag(numbers.masked_fill(belief < by_bag(belief, "amax")[owners], len(owners)), "amin")
            return self._network.classify(ops, sentences[best])
        shares = sentences.new_ones(len(owners))
        if self._kind == "attention":
            energies = (sentences * weights["attention"] * weights["output.weight"][gold]).sum(dim=1)
            shares = (energies - by_bag(energies.detach(), "amax")[owners]).exp()
        shares = shares / by_bag(shares, "sum")[owners]
        joined = sentences.new_zeros(len(bags), sentences.shape[1]).index_add(0, owners, sentences * shares[:, None])
        return self._network.classify(ops, joined)

    def for_scoring(self, ops: AutogradOps, weights: dict[str, Tensor], offsets: np.ndarray) -> np.ndarray:
        """As in prediction, without the gold label."""
        sentences = self._network.encode(ops)
        energies = (sentences * weights.get("attention", 1)) @ weights["output.weight"].T
        scores = ops.linear(sentences, "output").numpy()
        return judge(self._kind, scores, energies.numpy(), offsets, self._negative).scores.astype(np.float32)
