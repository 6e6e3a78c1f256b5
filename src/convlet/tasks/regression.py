"""A number for each row, such as a similarity from 1 to 5.

The classes are evenly spaced marks on the training scale. A number is learnt as a share for each of the two marks round
it, and predicted as the mean mark (Tai, Socher and Manning 2015), so an answer never leaves the scale.
"""

from typing import Any

import numpy as np

from convlet.errors import DataError
from convlet.support.arrays import require
from convlet.tasks.base import Targets, Task
from convlet.tasks.labels import read_labels

_MARKS = 5


def _numbers(labels: Any, rows: int) -> np.ndarray:
    values = list(read_labels(labels, rows))
    for position, value in enumerate(values):
        if not isinstance(value, int | float | np.integer | np.floating | np.bool_) or not -1e30 < value < 1e30:
            shown = "missing" if value is None or str(value) in ("nan", "<NA>") else repr(value)
            raise DataError(f"The score at position {position} is {shown}. Give a finite number for each pair.")
    return np.array(values, np.float64)


class Regression(Task):
    name = "regression"

    @staticmethod
    def encode(labels: Any, rows: int) -> tuple["Regression", Targets]:
        values = _numbers(labels, rows)
        task = Regression(np.linspace(values.min(), values.max(), _MARKS))
        if not np.diff(task.classes).all():
            raise DataError(f"Every score is {values[0]:g}. Add pairs with other scores.")
        return task, task.targets_of(values, rows)

    @staticmethod
    def from_json(description: dict[str, Any]) -> "Regression":
        marks = np.array(description["marks"], np.float64)
        require(marks.ndim == 1 and len(marks) > 1 and (np.diff(marks) > 0).all(), "its scale is not valid")
        return Regression(marks)

    def to_json(self) -> dict[str, Any]:
        return {"name": self.name, "marks": self.classes.tolist()}

    def _between(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mark under each value, and how far the value is towards the next."""
        places = np.interp(values, self.classes, np.arange(len(self.classes)))
        lower = places.astype(np.int64).clip(max=len(self.classes) - 2)
        return lower, places - lower

    def targets_of(self, labels: Any, texts: int) -> Targets:
        lower, way = self._between(_numbers(labels, texts))
        return Targets((lower[:, None] + (0, 1)).ravel(), 2 * np.arange(texts + 1), np.stack([1 - way, way], 1).ravel())

    def answers(self, scores: np.ndarray) -> np.ndarray:
        return (self.probabilities(scores) * self.classes).sum(axis=1)

    def confidences(self, scores: np.ndarray) -> np.ndarray:
        """The probability of the two marks round each answer."""
        lower = self._between(self.answers(scores))[0]
        return np.take_along_axis(self.probabilities(scores), lower[:, None] + (0, 1), axis=1).sum(axis=1)

    def lists_of(self, labels: Any, texts: int) -> list[list[Any]]:
        return _numbers(labels, texts)[:, None].tolist()
