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
        """`offsets` are those of these bags' sentences in the batch that `ops` holds."""
        sentences, bag_of_sentence = self._network.encode(ops).float(), np.arange(len(bags)).repeat(np.diff(offsets))
        sentence_bags, gold = (
            torch.from_numpy(array).to(sentences.device)
            for array in (bag_of_sentence, self._gold[bags][bag_of_sentence])
        )

        def by_bag(values: Tensor, reduction: str) -> Tensor:
            return values.new_zeros(len(bags)).scatter_reduce(0, sentence_bags, values, reduction, include_self=False)

        if self._method == "one":
            with torch.no_grad():
                log_likelihoods = (
                    ops.linear(sentences, "output").float().log_softmax(dim=1).gather(1, gold[:, None])[:, 0]
                )
            indices = torch.arange(len(sentence_bags), device=sentence_bags.device)
            best = by_bag(
                indices.masked_fill(
                    log_likelihoods < by_bag(log_likelihoods, "amax")[sentence_bags], len(sentence_bags)
                ),
                "amin",
            )
            return self._network.classify(ops, sentences[best])
        attention = sentences.new_ones(len(sentence_bags))
        if self._method == "attention":
            energies = (sentences * weights["attention"] * weights["output.weight"][gold]).sum(dim=1)
            attention = (energies - by_bag(energies.detach(), "amax")[sentence_bags]).exp()
        attention = attention / by_bag(attention, "sum")[sentence_bags]
        joined = sentences.new_zeros(len(bags), sentences.shape[1]).index_add(
            0, sentence_bags, sentences * attention[:, None]
        )
        return self._network.classify(ops, joined)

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
