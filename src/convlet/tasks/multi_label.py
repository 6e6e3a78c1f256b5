"""Any number of classes per text, given as lists of labels or as a 0/1 matrix."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from convlet.errors import DataError
from convlet.support.arrays import require
from convlet.tasks.base import Targets, Task
from convlet.tasks.label_structure import LABEL_LISTS
from convlet.tasks.labels import classes_from_json, classes_to_json, number_labels, read_labels


@dataclass(eq=False)
class MultiLabel(Task):
    name = "multi-label"
    as_matrix: bool
    thresholds: np.ndarray  # A class is predicted when its score is above its own.

    @staticmethod
    def encode_lists(lists: list[Any]) -> tuple["MultiLabel", Targets]:
        for position, labels in enumerate(lists):
            if not isinstance(labels, LABEL_LISTS):
                raise DataError(
                    f"The label at position {position} is {labels!r} where the first is a list. "
                    "For several labels per text, make every row a list."
                )
        rows = np.repeat(np.arange(len(lists)), [len(labels) for labels in lists])
        if not len(rows):
            raise DataError("Every list of labels is empty. Give some texts a label.")
        classes, places = number_labels([label for labels in lists for label in labels], rows.tolist())
        rows, places = np.divmod(np.unique(rows * len(classes) + places), len(classes))
        return MultiLabel(classes, False, np.zeros(len(classes))), Targets.of_pairs(rows, places, len(lists))

    @staticmethod
    def encode_matrix(matrix: np.ndarray) -> tuple["MultiLabel", Targets]:
        if len(wrong := np.argwhere((matrix != 0) & (matrix != 1))):
            row, column = wrong[0]
            raise DataError(
                f"The labels are a table with {matrix[row, column]!r} at row {row}, column {column}. "
                "Give one column of labels, lists of labels, or a table of 0 and 1."
            )
        rows, places = np.nonzero(matrix)
        task = MultiLabel(np.arange(matrix.shape[1]), True, np.zeros(matrix.shape[1]))
        return task, Targets.of_pairs(rows, places, len(matrix))

    @staticmethod
    def from_json(description: dict[str, Any]) -> "MultiLabel":
        classes, thresholds = classes_from_json(description), np.array(description["thresholds"], np.float64)
        require(thresholds.shape == classes.shape, "its thresholds do not fit its labels")
        return MultiLabel(classes, bool(description["as_matrix"]), thresholds)

    def to_json(self) -> dict[str, Any]:
        own = {"as_matrix": self.as_matrix, "thresholds": self.thresholds.tolist()}
        return {"name": self.name, **classes_to_json(self.classes), **own}

    def reordered(self, order: np.ndarray) -> "MultiLabel":
        return MultiLabel(self.classes[order], self.as_matrix, self.thresholds[order])

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        return 1 / (1 + np.exp(np.minimum(-scores, 700), dtype=np.float64))

    def scores_for(self, shares: np.ndarray) -> np.ndarray:
        return np.log(shares.clip(1e-12) / (1 - shares).clip(1e-12))

    def chosen(self, scores: np.ndarray) -> np.ndarray:
        return scores > self.thresholds

    def answers(self, scores: np.ndarray) -> np.ndarray | list[list[Any]]:
        return self.chosen(scores).astype(np.int64) if self.as_matrix else self.label_lists(scores)

    def label_lists(self, scores: np.ndarray) -> list[list[Any]]:
        rows, places = np.nonzero(self.chosen(scores))
        return Targets.of_pairs(rows, places, len(scores)).lists(self.classes)

    def lists_of(self, labels: Any, texts: int) -> list[list[Any]]:
        rows = read_labels(labels, texts, multi_hot=self.as_matrix)
        if not isinstance(rows, np.ndarray):
            return [list(row) if isinstance(row, LABEL_LISTS) else [row] for row in rows]
        if rows.shape[1] != len(self.classes):
            raise DataError(
                f"The labels have {rows.shape[1]} columns. Give one for each of {len(self.classes)} classes."
            )
        return MultiLabel.encode_matrix(rows)[1].lists(self.classes)
