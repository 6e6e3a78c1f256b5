"""Learning from bags, where only the bag's label is trusted."""

import numpy as np
import torch
from torch import Tensor

from convlet.networks import Network
from convlet.ops.autograd import AutogradOps
from convlet.tasks.bags import judge
from convlet.training.shards import Shard


class Selector:
    """Turns a shard's sentences into one score vector for each bag. `gold` is each bag's class."""

    def __init__(self, network: Network, gold: np.ndarray, negative: int | None) -> None:
        self._network, self._kind, self._gold, self._negative = network, network.recipe.bags, gold, negative

    def for_training(self, ops: AutogradOps, weights: dict[str, Tensor], shard: Shard) -> Tensor:
        assert shard.bags is not None
        sentences, sizes = self._network.encode(ops), np.diff(shard.bags)
        owners = np.arange(len(sizes)).repeat(sizes)
        gold, index = self._gold[shard.rows][owners], torch.from_numpy(owners)
        if self._kind == "one":
            with torch.no_grad():
                belief = ops.linear(sentences, "output").log_softmax(dim=1).numpy()[np.arange(len(gold)), gold]
            return self._network.classify(ops, sentences[np.lexsort((-belief, owners))[shard.bags[:-1]]])
        shares = torch.ones(len(owners))
        if self._kind == "attention":
            energies = (sentences * weights["attention"] * weights["output.weight"][gold]).sum(dim=1)
            shares = (
                energies - torch.from_numpy(np.maximum.reduceat(energies.numpy(force=True), shard.bags[:-1]))[index]
            ).exp()
        shares = shares / torch.zeros(len(sizes)).index_add(0, index, shares)[index]
        bags = torch.zeros(len(sizes), sentences.shape[1]).index_add(0, index, sentences * shares[:, None])
        return self._network.classify(ops, bags)

    def for_scoring(self, ops: AutogradOps, weights: dict[str, Tensor], shard: Shard) -> np.ndarray:
        """As in prediction, without the gold label."""
        assert shard.bags is not None
        sentences = self._network.encode(ops)
        energies = (sentences * weights.get("attention", 1)) @ weights["output.weight"].T
        scores = ops.linear(sentences, "output").numpy()
        return judge(self._kind, scores, energies.numpy(), shard.bags, self._negative).scores.astype(np.float32)
