"""Prediction for mentions: the order of their entities on the way in and out, and the aggregation of bags."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from convlet.kernels.matmul import Layer
from convlet.model.prediction import Bags, Extras, Prediction
from convlet.model.predictor import Predictor
from convlet.model.runner import Workspace
from convlet.support.arrays import offsets_of
from convlet.tasks import Relation, Task
from convlet.tasks.bags import BagOutputs, aggregate, number_bags
from convlet.tasks.directions import NO_CLASS, redirected
from convlet.text.mentions import are_tail_first, bags_of, swapped_where

if TYPE_CHECKING:
    from convlet.model.model import Model

_NO_ATTENTION = -1e30  # Finite, so that a bag with only such sentences still has weights.


def oriented(task: Task, texts: Sequence[str]) -> tuple[Sequence[str], np.ndarray]:
    """Return marked texts as the network is to read them, and a mask of those that came with the tail first."""
    if not (isinstance(task, Relation) and task.directions):
        return texts, np.zeros(len(texts), bool)
    tail_first = are_tail_first(texts)
    return swapped_where(texts, tail_first) if task.directions.text_order and tail_first.any() else texts, tail_first


class RelationPredictor(Predictor):
    _task: Relation

    def __init__(self, model: "Model", threads: int) -> None:
        super().__init__(model, threads)
        self._selector, self._attention = model.network.recipe.bags, None
        self._destinations = list(self._task.directions.destinations()) if self._task.directions else []
        if self._selector == "attention":  # The output layer, then how much each relation attends to a sentence.
            weights, biases, diagonal = map(
                model.weights.dense.__getitem__, ("output.weight", "output.bias", "attention")
            )
            self._attention = Layer.of(np.vstack([weights, weights * diagonal]), np.append(biases, 0 * biases))

    def decode(self, rows: Any, decode: Callable[[np.ndarray], Any], n_jobs: int | None) -> Any:
        return decode(self.run(rows, n_jobs).logits)

    def text_logits(self, texts: Sequence[str], n_jobs: int | None) -> np.ndarray:
        texts, tail_first = oriented(self._task, texts)
        return self._redirect(super().text_logits(texts, n_jobs), tail_first)

    def embed(self, rows: Any, n_jobs: int | None) -> np.ndarray:
        return self._embedder.run(oriented(self._task, self._parse(rows).texts)[0], Workspace.copy_outputs, n_jobs)

    def run(self, rows: Any, n_jobs: int | None, **extras: Unpack[Extras]) -> Prediction:
        """A model that was trained on bags gives each row its bag's logits. With `bags`, any other also aggregates its
        rows, as the selector "one" does."""
        parsed, attention = self._parse(rows), self._attention
        texts, tail_first = oriented(self._task, parsed.texts)

        def finish(workspace: Workspace) -> tuple[Any, ...]:
            outputs = attention.apply(workspace.outputs) if attention else workspace.copy_outputs()
            return outputs, self._meter.measure(workspace) if extras.get("typicality") else None

        outputs, familiarity = (self._embedder if attention else self._scorer).run(texts, finish, n_jobs)
        logits, energies = np.hsplit(outputs, 2) if attention else (outputs, outputs)
        if not (extras.get("bags") or self._selector):
            return self._prediction(parsed, self._redirect(logits, tail_first), familiarity)
        logits = self._redirect(logits.copy(), tail_first)
        bag_of_row, order, offsets = number_bags(bags_of(*parsed))
        by_bag = self._aggregate(logits[order], energies[order], tail_first[order], offsets)
        summary = Bags(bag_of_row, by_bag.rankings, by_bag.weights[order.argsort()])
        return self._prediction(
            parsed, by_bag.logits[bag_of_row] if self._selector else logits, familiarity, bags=summary
        )

    def _redirect(self, logits: np.ndarray, tail_first: np.ndarray) -> np.ndarray:
        """Change the network's logits, in place, to those of the mentions as they came."""
        for order, destinations in enumerate(self._destinations):
            rows = np.flatnonzero(tail_first == order)
            if len(rows) and (destinations != np.arange(len(destinations))).any():
                rows = rows[(logits[rows] != self._empty_logits).any(axis=1)]  # Their logits mark the empty rows.
                logits[rows] = redirected(self._task.probabilities(logits[rows]), destinations)
        return logits

    def _aggregate(
        self, logits: np.ndarray, energies: np.ndarray, tail_first: np.ndarray, offsets: np.ndarray
    ) -> BagOutputs:
        """A sentence is no evidence against a relation that its entity order rules out. So that relation does not
        attend to it, and if it can state none it is left out of its bag."""
        negative = self._task.negative
        if not self._destinations:
            return aggregate(self._selector, logits, energies, offsets, negative)
        attention, can_state = np.full(energies.shape, _NO_ATTENTION), np.zeros(len(logits), bool)
        for order, destinations in enumerate(self._destinations):
            rows = np.flatnonzero(tail_first == order)
            relations = np.flatnonzero((destinations != NO_CLASS) & (destinations != negative))
            attention[np.ix_(rows, destinations[relations])] = energies[np.ix_(rows, relations)]
            can_state[rows] = len(relations) > 0
        is_negative = np.arange(logits.shape[1]) == negative
        attention[:, is_negative] = energies[:, is_negative]

        bags = np.arange(len(offsets) - 1).repeat(np.diff(offsets))
        is_used = can_state | (np.bincount(bags, can_state) == 0)[bags]
        offsets = offsets_of(np.bincount(bags[is_used]))
        outputs = aggregate(self._selector, logits[is_used], attention[is_used], offsets, negative)
        weights = np.zeros(len(logits))
        weights[is_used] = outputs.weights
        return outputs._replace(weights=weights)
