"""Which way a relation runs, whichever of its entities comes first in the text.

A network knows only the orders that it was trained on, and in any other it is as sure as it is wrong. So a model
records those orders, and moves the probability of a class that it has no grounds for.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from convlet.metrics.relations import direction_of
from convlet.support.arrays import require

NO_CLASS = -1
MIN_PROBABILITY = 1e-12  # Keeps the logarithm of a class that was ruled out finite.


def opposites_of(classes: np.ndarray, negative: int | None) -> np.ndarray:
    """Return, for each class such as `X(e1,e2)`, the index of `X(e2,e1)`, or `NO_CLASS` if there is none."""
    meanings = [direction_of(label) for label in classes.tolist()]
    directed = {meaning: index for index, meaning in enumerate(meanings) if meaning[1] and index != negative}
    opposites = np.full(len(classes), NO_CLASS)
    for (relation, direction), index in directed.items():
        opposites[index] = directed.get((relation, -direction), NO_CLASS)
    return opposites


@dataclass(frozen=True)
class Directions:
    """What a model knows of the order of the entities.

    Attributes:
        text_order: the network always reads the earlier entity as the head.
        seen: shape (2, classes), whether the network learnt each class with the head first, and with the tail first.
        symmetric: a mask of the relations that hold both ways.
    """

    classes: np.ndarray
    negative: int | None
    text_order: bool
    seen: np.ndarray
    symmetric: np.ndarray

    @staticmethod
    def from_json(stored: dict[str, Any], classes: np.ndarray, negative: int | None) -> "Directions":
        masks = np.array([stored[key] for key in ("head_first", "tail_first", "symmetric")])
        fits = masks.dtype == bool and masks.shape == (3, len(classes))
        require(fits and type(stored["text_order"]) is bool, "its record of the entities' orders is not valid")
        return Directions(classes, negative, stored["text_order"], masks[:2], masks[2])

    def to_json(self) -> dict[str, Any]:
        masks = {"head_first": self.seen[0], "tail_first": self.seen[1], "symmetric": self.symmetric}
        return {"text_order": self.text_order} | {key: mask.tolist() for key, mask in masks.items()}

    def destinations(self, swapped: bool = True) -> np.ndarray:
        """Return the class that gets the probability of each of the network's, with the head first and with the tail
        first, shape (2, classes). `NO_CLASS` spreads it evenly, as near to "none" as a model without a negative gets.

        `swapped` says that the mentions were put into text order, if this model wants them so.
        """
        fallback, trusted = self.negative, self.seen
        if fallback is None:
            # In an order that it saw at all, such a network has itself learnt to share evenly.
            fallback, trusted = NO_CLASS, self.seen.max(axis=1, keepdims=True)
        destinations = np.where(trusted, np.arange(len(self.classes)), fallback)
        if self.text_order and swapped:
            opposites = opposites_of(self.classes, self.negative)
            destinations[1] = np.where(self.seen[0] & (opposites != NO_CLASS), opposites, fallback)
        return destinations


def redirected(probabilities: np.ndarray, destinations: np.ndarray) -> np.ndarray:
    """Return the logits of rows whose probabilities are moved, by one row of `Directions.destinations`."""
    classes = len(destinations)
    moved = np.zeros((len(probabilities), classes + 1))  # `NO_CLASS` indexes the last column.
    for source, destination in enumerate(destinations.tolist()):
        moved[:, destination] += probabilities[:, source]
    return np.log((moved[:, :-1] + moved[:, -1:] / classes).clip(MIN_PROBABILITY))
