"""What a task decides: how scores become probabilities and answers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from convlet.errors import DataError
from convlet.support.arrays import offsets_of, ragged_ranges


class Targets(NamedTuple):
    """Row i has the classes `places[offsets[i]:offsets[i + 1]]`: wholly, or to the degrees in `amounts`."""

    places: np.ndarray
    offsets: np.ndarray
    amounts: np.ndarray | None = None

    @staticmethod
    def of_pairs(rows: np.ndarray, places: np.ndarray, row_count: int) -> "Targets":
        """From (row, class) pairs in the order of their rows."""
        return Targets(places, offsets_of(np.bincount(rows, minlength=row_count)))

    def followed_by(self, other: "Targets") -> "Targets":
        parts = [
            np.ones(len(part.places), np.float32) if part.amounts is None else part.amounts for part in (self, other)
        ]
        amounts = None if self.amounts is None and other.amounts is None else np.concatenate(parts)
        offsets = np.append(self.offsets, self.offsets[-1] + other.offsets[1:])
        return Targets(np.append(self.places, other.places), offsets, amounts)

    def select(self, rows: np.ndarray) -> "Targets":
        chosen, offsets = ragged_ranges(self.offsets[rows], np.diff(self.offsets)[rows])
        return Targets(self.places[chosen], offsets, None if self.amounts is None else self.amounts[chosen])

    def lists(self, classes: np.ndarray) -> list[list[Any]]:
        labels = classes[self.places].tolist()
        return [labels[start:end] for start, end in pairwise(self.offsets.tolist())]


@dataclass(eq=False)
class Task(ABC):
    name: ClassVar[str]
    classes: np.ndarray

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        odds = np.subtract(scores, scores.max(axis=1, keepdims=True), dtype=np.float64)
        np.exp(odds, out=odds)
        return np.divide(odds, odds.sum(axis=1, keepdims=True), out=odds)

    def best(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's likeliest class and its probability, in a third of the time that all of them take."""
        places = scores.argmax(axis=1)
        odds = scores - scores[np.arange(len(scores)), places][:, None]
        return places, 1 / np.einsum("ij->i", np.exp(odds, out=odds)).astype(np.float64)

    def reordered(self, order: np.ndarray) -> Self:
        return replace(self, classes=self.classes[order])

    def scores_for(self, shares: np.ndarray) -> np.ndarray:
        """The scores whose probabilities are `shares`."""
        return np.log(shares.clip(1e-12))

    @abstractmethod
    def answers(self, scores: np.ndarray) -> Any:
        """The predictions, in the form that the labels were given in."""

    def label_lists(self, scores: np.ndarray) -> list[list[Any]]:
        """The predictions as a list for each text, whatever the task."""
        return self.answers(scores)[:, None].tolist()

    @abstractmethod
    def lists_of(self, labels: Any, texts: int) -> list[list[Any]]:
        """Users' labels for some other texts, checked, in the form of `label_lists`."""

    def targets_of(self, labels: Any, texts: int) -> Targets:
        """The labels of held-out texts."""
        places, rows = {label: place for place, label in enumerate(self.classes.tolist())}, []
        for position, row in enumerate(self.lists_of(labels, texts)):
            if unknown := [label for label in row if label not in places]:
                raise DataError(
                    f"The held-out row at position {position} has the label {unknown[0]!r}, which no training row has. "
                    "Move that row to the training data, or drop it."
                )
            rows.append(sorted({places[label] for label in row}))
        return Targets(np.array([*chain(*rows)], np.int64), offsets_of(np.array([*map(len, rows)])))

    @abstractmethod
    def to_json(self) -> dict[str, Any]: ...
