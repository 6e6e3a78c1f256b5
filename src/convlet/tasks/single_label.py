"""Exactly one class per text."""

from typing import Any

import numpy as np

from convlet.errors import DataError
from convlet.tasks.base import Targets, Task
from convlet.tasks.labels import classes_from_json, classes_to_json, number_labels, read_labels


class SingleLabel(Task):
    name = "single-label"

    @staticmethod
    def encode(labels: list[Any], dtype: Any = None) -> tuple["SingleLabel", Targets]:
        classes, places = number_labels(labels, range(len(labels)), dtype)
        if len(classes) < 2:
            raise DataError(f"There is only one class, {labels[0]!r}. Add examples of at least one more.")
        return SingleLabel(classes), Targets(places, np.arange(len(labels) + 1))

    @staticmethod
    def from_json(description: dict[str, Any]) -> "SingleLabel":
        return SingleLabel(classes_from_json(description))

    def to_json(self) -> dict[str, Any]:
        return {"name": self.name, **classes_to_json(self.classes)}

    def answers(self, scores: np.ndarray) -> np.ndarray:
        return self.classes[scores.argmax(1)]

    def lists_of(self, labels: Any, texts: int) -> list[list[Any]]:
        rows = read_labels(labels, texts)
        classes, places = number_labels(list(rows), range(texts))
        own, given = self.classes.tolist()[0], classes.tolist()[0]
        if isinstance(own, str) != isinstance(given, str):
            raise DataError(f"The model has labels such as {own!r}, and these are such as {given!r}. Convert them.")
        return classes[places, None].tolist()
