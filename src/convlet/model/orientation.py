"""Applying a model's `Directions` to mentions on their way into the network, and to scores on their way out."""

from typing import Any

import numpy as np

from convlet.support.arrays import offsets_of
from convlet.tasks import Task
from convlet.tasks.bags import Verdicts, judge
from convlet.tasks.directions import NO_CLASS, Directions, redirected
from convlet.text.mentions import are_tail_first, swapped_where

_NO_ATTENTION = -1e30  # Finite, so that a bag with only such sentences still has weights.


class Orientation:
    """Without `directions` it changes nothing: the model is not for relations, or did not record them."""

    def __init__(self, inputs: dict[str, Any], task: Task, empty_scores: np.ndarray) -> None:
        """`inputs` is that part of the model's header."""
        self._task, self._negative, self._empty_scores = task, inputs["negative"], empty_scores
        self.directions: Directions | None = None
        if inputs["kind"] == "relation" and "directions" in inputs:
            self.directions = Directions.from_json(inputs["directions"], task.classes, self._negative)
        self._destinations = list(self.directions.destinations()) if self.directions else []

    def for_network(self, texts: list[str]) -> tuple[list[str], np.ndarray]:
        """Marked texts as the network is to read them, and a mask of those that were given with the tail first."""
        if self.directions is None:
            return texts, np.zeros(len(texts), bool)
        tail_first = are_tail_first(texts)
        if self.directions.text_order and tail_first.any():
            texts = swapped_where(texts, tail_first)
        return texts, tail_first

    def as_given(self, scores: np.ndarray, tail_first: np.ndarray) -> np.ndarray:
        """The network's logits, changed in place to those of the mentions as they were given."""
        for order, destinations in enumerate(self._destinations):
            if (destinations != np.arange(len(destinations))).any() and len(
                rows := np.flatnonzero(tail_first == order)
            ):
                rows = rows[(scores[rows] != self._empty_scores).any(axis=1)]  # Their scores mark the empty rows.
                scores[rows] = redirected(self._task.probabilities(scores[rows]), destinations)
        return scores

    def verdicts(
        self,
        selector: str | None,
        scores: np.ndarray,
        energies: np.ndarray,
        tail_first: np.ndarray,
        offsets: np.ndarray,
    ) -> Verdicts:
        """As `judge`, from the network's outputs. A sentence is no evidence against a relation that its order rules
        out, so that relation does not attend to it, and if it can state none it is left out of its bag."""
        negative, classes = self._negative, scores.shape[1]
        if self.directions is None:
            return judge(selector, scores, energies, offsets, negative)
        scores, attention = self.as_given(scores.copy(), tail_first), np.full(energies.shape, _NO_ATTENTION)
        speaks = np.zeros(len(scores), bool)
        for order, destinations in enumerate(self._destinations):
            rows = np.flatnonzero(tail_first == order)
            relations = np.flatnonzero((destinations != NO_CLASS) & (destinations != negative))
            attention[np.ix_(rows, destinations[relations])] = energies[np.ix_(rows, relations)]
            speaks[rows] = len(relations) > 0
        is_negative = np.arange(classes) == negative
        attention[:, is_negative] = energies[:, is_negative]

        bags = np.arange(len(offsets) - 1).repeat(np.diff(offsets))
        heard = speaks | (np.bincount(bags, speaks) == 0)[bags]
        found = judge(selector, scores[heard], attention[heard], offsets_of(np.bincount(bags[heard])), negative)
        weights = np.zeros(len(scores))
        weights[heard] = found.weights
        return found._replace(weights=weights)
