"""Any number of classes per text, given as lists of labels or as a 0/1 matrix. Each class has a sigmoid."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from convlet.errors import DataError
from convlet.metrics import evaluate
from convlet.support.arrays import require
from convlet.tasks.base import LabelLists, Task
from convlet.tasks.decoding import Candidates, Decisions, Decoder, DecodingRule
from convlet.tasks.label_structure import LABEL_LISTS
from convlet.tasks.labels import classes_from_json, classes_to_json, number_labels, read_labels
from convlet.tasks.targets import Targets
from convlet.tasks.thresholds import best_thresholds


@dataclass(frozen=True, eq=False)
class MultiLabel(Task):
    name = "multi-label"
    is_multi_label = True
    as_matrix: bool
    thresholds: np.ndarray  # A class is predicted when its logit is above its threshold.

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
        classes, indices = number_labels([label for labels in lists for label in labels], rows.tolist())
        rows, indices = np.divmod(np.unique(rows * len(classes) + indices), len(classes))
        return MultiLabel(classes, False, np.zeros(len(classes))), Targets.from_pairs(rows, indices, len(lists))

    @staticmethod
    def encode_matrix(matrix: np.ndarray) -> tuple["MultiLabel", Targets]:
        if len(wrong := np.argwhere((matrix != 0) & (matrix != 1))):
            row, column = wrong[0]
            raise DataError(
                f"The labels are a table with {matrix[row, column]!r} at row {row}, column {column}. "
                "Give one column of labels, lists of labels, or a table of 0 and 1."
            )
        return MultiLabel(np.arange(matrix.shape[1]), True, np.zeros(matrix.shape[1])), Targets.from_mask(matrix)

    @staticmethod
    def from_json(stored: dict[str, Any]) -> "MultiLabel":
        classes, thresholds = classes_from_json(stored), np.array(stored["thresholds"], np.float64)
        require(thresholds.shape == classes.shape, "its thresholds do not fit its labels")
        return MultiLabel(classes, bool(stored["as_matrix"]), thresholds)

    def to_json(self) -> dict[str, Any]:
        decision = {"as_matrix": self.as_matrix, "thresholds": self.thresholds.tolist()}
        return {"name": self.name, **classes_to_json(self.classes), **decision}

    def reordered(self, order: np.ndarray) -> Self:
        return replace(self, classes=self.classes[order], thresholds=self.thresholds[order])

    def checked_labels(self, labels: Any, n_rows: int) -> list[list[Any]]:
        rows = read_labels(labels, n_rows, multi_hot=self.as_matrix)
        if not isinstance(rows, np.ndarray):
            return [list(row) if isinstance(row, LABEL_LISTS) else [row] for row in rows]
        if rows.shape[1] != len(self.classes):
            raise DataError(
                f"The labels have {rows.shape[1]} columns. Give one for each of {len(self.classes)} classes."
            )
        return MultiLabel.encode_matrix(rows)[1].lists(self.classes)

    def extended(self, labels: Any, n_rows: int) -> tuple[Task, Targets]:
        rows = read_labels(labels, n_rows, multi_hot=self.as_matrix)
        if isinstance(rows, np.ndarray) and self.as_matrix and rows.shape[1] >= len(self.classes):
            return MultiLabel.encode_matrix(rows)
        task, targets = MultiLabel.encode_lists([*self.checked_labels(rows, n_rows), self.classes.tolist()])
        return task, targets.select(np.arange(n_rows))

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        return 1 / (1 + np.exp(np.minimum(-logits, 700), dtype=np.float64))

    def logits_for(self, probabilities: np.ndarray) -> np.ndarray:
        return np.log(probabilities.clip(1e-12) / (1 - probabilities).clip(1e-12))

    def loss(self, logits: np.ndarray, targets: Targets) -> tuple[np.ndarray, np.ndarray]:
        dense = targets.to_dense(len(self.classes))
        losses = np.logaddexp(0, logits, dtype=np.float64) - dense * logits
        return losses.sum(axis=1), self.probabilities(logits) - dense

    def tensor_loss(self, logits: Any, targets: Any) -> Any:
        return (logits.logaddexp(logits.new_zeros(())) - targets * logits).sum(dim=1)

    def initial_bias(self, class_prior: np.ndarray) -> np.ndarray:
        """Most labels are rare, and learning that first would waste epochs."""
        return self.logits_for(class_prior.clip(1e-4, 1 - 1e-4))

    @property
    def metric_name(self) -> str:
        return "micro-F1"

    def metric(self, true: LabelLists, predicted: LabelLists) -> float:
        return evaluate(true, predicted).micro_f1

    @property
    def chance(self) -> float:
        return 0

    def calibrated(self, logits: np.ndarray, targets: Targets) -> Self:
        return replace(self, thresholds=best_thresholds(logits, targets.to_dense(len(self.classes)) > 0))

    def log_confidences(self, decisions: Decisions, n_rows: int) -> np.ndarray:
        """The labels do not compete, so these are 0."""
        return np.zeros(n_rows)

    def likelihood(self, logits: np.ndarray, mask: np.ndarray) -> np.ndarray:
        return self.probabilities(np.where(mask, logits, -logits)).prod(axis=1)

    def agreement(self, logits: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A row's labels are as likely as its least likely choice, to give a label or to leave it out."""
        weakest = self.probabilities(np.where(mask, logits, -logits)).min(axis=1)
        return weakest, 1 - weakest

    def predicted_mask(self, logits: np.ndarray) -> np.ndarray:
        return logits > self.thresholds

    def decisions(self, logits: np.ndarray) -> Decisions:
        rows, indices = np.nonzero(self.predicted_mask(logits))
        return Decisions(rows, indices, self.probabilities(logits[rows, indices]))

    def answers(self, logits: np.ndarray) -> np.ndarray | list[list[Any]]:
        return self.predicted_mask(logits).astype(np.int64) if self.as_matrix else self.label_lists(logits)

    def label_lists(self, logits: np.ndarray) -> list[list[Any]]:
        return Targets.from_mask(self.predicted_mask(logits)).lists(self.classes)

    def decoder(self, rule: DecodingRule) -> Decoder:
        return _SeveralLabels(self, rule)

    def explained_output(self, logits: np.ndarray, indices: np.ndarray) -> np.ndarray:
        return logits[np.arange(len(logits)), indices]

    def explained_gradient(self, logits: np.ndarray, indices: np.ndarray) -> np.ndarray:
        return np.arange(logits.shape[1]) == indices[:, None]


class _SeveralLabels(Decoder):
    """It gives the labels above their own thresholds. A `top` above 1, or a user's threshold, replaces those."""

    def __init__(self, task: MultiLabel, rule: DecodingRule) -> None:
        super().__init__(task.classes, rule)
        self._task = task

    def decisions(self, candidates: Candidates) -> Decisions:
        task, (top, threshold, is_for_precision, _) = self._task, self.rule
        (logits, _, may_answer), top = candidates, min(top, len(task.classes))
        mask = task.predicted_mask(logits) | (top > 1 or (threshold is not None and not is_for_precision))
        if threshold is not None:
            mask &= (task.probabilities(logits) >= threshold) & may_answer[:, None]
        if top > 1:
            np.put_along_axis(mask, np.argsort(-logits, axis=1, kind="stable")[:, top:], False, axis=1)
        rows, indices = np.nonzero(mask)
        return Decisions(rows, indices, task.probabilities(logits[rows, indices]))

    def answers(self, candidates: Candidates) -> tuple[list[Any], list[Any]]:
        logits, (rows, indices, confidences) = candidates.logits, self.decisions(candidates)
        likeliest_first = Targets.from_pairs(rows, np.lexsort((-logits[rows, indices], rows)), len(logits))
        return likeliest_first.lists(self._task.classes[indices]), likeliest_first.lists(confidences.round(4))
