"""A number for each row, such as a similarity from 1 to 5.

The classes are marks on the training scale. A number is learnt as a probability for each of the two marks
round it, and predicted as the expected mark (Tai, Socher and Manning 2015), so an answer never leaves the scale.
"""

from typing import Any

import numpy as np

from convlet.errors import DataError, SettingError
from convlet.metrics import pearson
from convlet.support.arrays import require
from convlet.tasks.base import LabelLists, Task
from convlet.tasks.decoding import Candidates, Decisions, Decoder, DecodingRule
from convlet.tasks.labels import read_labels
from convlet.tasks.targets import Targets

_MARKS = 5
_SKEWED_FRACTION = 0.6
_QUANTILES = 0, 0.05, 0.2, 0.4, 0.6, 0.8, 0.93, 0.98, 0.995, 1
_NEGLIGIBLE = 0.002
_PATH_STEPS = 8


def _numbers(labels: Any, n_rows: int) -> np.ndarray:
    values = list(read_labels(labels, n_rows))
    for position, value in enumerate(values):
        if not isinstance(value, int | float | np.integer | np.floating | np.bool_) or not -1e30 < value < 1e30:
            shown = "missing" if value is None or str(value) in ("nan", "<NA>") else repr(value)
            raise DataError(f"The score at position {position} is {shown}. Give a finite number for each row.")
    return np.array(values, np.float64)


def _marks_for(values: np.ndarray) -> np.ndarray:
    """Return evenly spaced marks or, if most values would then lie between the same two, as prices do, quantiles."""
    marks, quantiles = np.linspace(values.min(), values.max(), _MARKS), np.unique(np.quantile(values, _QUANTILES))
    is_skewed = len(quantiles) > _MARKS and np.histogram(values, marks)[0].max() > _SKEWED_FRACTION * len(values)
    return quantiles if is_skewed else marks


class Regression(Task):
    name = "regression"
    has_labels = False

    @staticmethod
    def encode(labels: Any, n_rows: int) -> tuple["Regression", Targets]:
        values = _numbers(labels, n_rows)
        task = Regression(_marks_for(values))
        if not np.diff(task.classes).all():
            raise DataError(f"Every score is {values[0]:g}. Add rows with other scores.")
        return task, task.targets_of(values, n_rows)

    @staticmethod
    def from_json(stored: dict[str, Any]) -> "Regression":
        marks = np.array(stored["marks"], np.float64)
        require(
            marks.ndim == 1 and 1 < len(marks) <= len(_QUANTILES) and (np.diff(marks) > 0).all(),
            "its scale is not valid",
        )
        return Regression(marks)

    @property
    def _is_skewed(self) -> bool:
        return len(self.classes) > _MARKS

    def to_json(self) -> dict[str, Any]:
        return {"name": self.name, "marks": self.classes.tolist()}

    def _surrounding_marks(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices of the two marks round each value and their interpolation weights, shape (values, 2)."""
        positions = np.interp(values, self.classes, np.arange(len(self.classes)))
        lower = positions.astype(np.int64).clip(max=len(self.classes) - 2)
        return lower[:, None] + (0, 1), np.stack([1 - (positions - lower), positions - lower], axis=1)

    def checked_labels(self, labels: Any, n_rows: int) -> list[list[Any]]:
        return _numbers(labels, n_rows)[:, None].tolist()

    def targets_of(self, labels: Any, n_rows: int) -> Targets:
        indices, weights = self._surrounding_marks(_numbers(labels, n_rows))
        return Targets(indices.ravel(), 2 * np.arange(n_rows + 1), weights.ravel())

    def labels_of(self, targets: Targets) -> list[list[Any]]:
        return np.bincount(targets.rows, targets.values * self.classes[targets.indices])[:, None].tolist()

    def extended(self, labels: Any, n_rows: int) -> tuple[Task, Targets]:
        values, marks = _numbers(labels, n_rows), self.classes.copy()
        marks[[0, -1]] = min(marks[0], values.min()), max(marks[-1], values.max())
        return (task := Regression(marks)), task.targets_of(values, n_rows)

    def indices_in(self, extended: Task) -> np.ndarray:
        """The marks keep their indices, and the outer two move apart if the scale grows."""
        return np.arange(len(self.classes))

    @property
    def metric_name(self) -> str:
        return "Pearson's r"

    def metric(self, true: LabelLists, predicted: LabelLists) -> float:
        return pearson(np.ravel(true), np.ravel(predicted))

    def confidences(self, logits: np.ndarray) -> np.ndarray:
        """Return the probability of the two marks round each answer."""
        indices = self._surrounding_marks(self.answers(logits))[0]
        return np.take_along_axis(self.probabilities(logits), indices, axis=1).sum(axis=1)

    def agreement(self, logits: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.likelihood(logits, mask), self.confidences(logits)

    def answers(self, logits: np.ndarray) -> np.ndarray:
        probabilities = self.probabilities(logits)
        if self._is_skewed:  # A softmax never reaches 0, and a trace of the highest price would swamp a low one.
            probabilities = (probabilities - _NEGLIGIBLE).clip(0)
            probabilities /= probabilities.sum(axis=1, keepdims=True)
        return (probabilities * self.classes).sum(axis=1)

    def decoder(self, rule: DecodingRule) -> Decoder:
        if rule.threshold is not None:
            raise SettingError("A precision or a threshold is for labels, and this model gives scores.")
        return _Numbers(self, rule)

    def explained_output(self, logits: np.ndarray, indices: np.ndarray) -> np.ndarray:
        return self.answers(logits)

    def explained_gradient(self, logits: np.ndarray, indices: np.ndarray) -> np.ndarray:
        """Return the answer's gradient, averaged on the way from equal logits. The gradient at the end alone would
        vanish for a sure answer."""
        gradients = np.zeros(logits.shape)
        for step in range(_PATH_STEPS):
            probabilities = self.probabilities(logits * (step + 0.5) / _PATH_STEPS)
            gradients += probabilities * (self.classes - (probabilities @ self.classes)[:, None])
        return gradients / _PATH_STEPS


class _Numbers(Decoder):
    def __init__(self, task: Regression, rule: DecodingRule) -> None:
        super().__init__(task.classes[:0], rule)
        self._task = task

    def answers(self, candidates: Candidates) -> tuple[list[Any], list[Any]]:
        answers = [float(f"{answer:.6g}") for answer in self._task.answers(candidates.logits)]
        return answers, self._task.confidences(candidates.logits).round(4).tolist()

    def decisions(self, candidates: Candidates) -> Decisions:
        """A number is no label, so there are none."""
        return Decisions(np.empty(0, int), np.empty(0, int), np.empty(0))
