"""What a task decides: how scores become probabilities and answers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple

import numpy as np

from convlet.support.arrays import offsets_of


class Targets(NamedTuple):
    """Row i has the classes `places[offsets[i]:offsets[i + 1]]`."""

    places: np.ndarray
    offsets: np.ndarray

    @staticmethod
    def of_pairs(rows: np.ndarray, places: np.ndarray, row_count: int) -> "Targets":
        """From (row, class) pairs in the order of their rows."""
        return Targets(places, offsets_of(np.bincount(rows, minlength=row_count)))

    def lists(self, classes: np.ndarray) -> list[list[Any]]:
        labels = classes[self.places].tolist()
        return [labels[start:end] for start, end in pairwise(self.offsets.tolist())]


@dataclass(eq=False)
class Task(ABC):
    name: ClassVar[str]
    classes: np.ndarray

    @abstractmethod
    def probabilities(self, scores: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def scores_for(self, shares: np.ndarray) -> np.ndarray:
        """The scores whose probabilities are `shares`."""

    @abstractmethod
    def answers(self, scores: np.ndarray) -> Any:
        """The predictions, in the form that the labels were given in."""

    @abstractmethod
    def label_lists(self, scores: np.ndarray) -> list[list[Any]]:
        """The predictions as a list of labels for each text, whatever the task."""

    @abstractmethod
    def lists_of(self, labels: Any, texts: int) -> list[list[Any]]:
        """Users' labels for some other texts, checked, in the form of `label_lists`."""

    @abstractmethod
    def to_json(self) -> dict[str, Any]: ...
