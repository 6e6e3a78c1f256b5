"""Exactly one class per text."""

from typing import Any

import numpy as np

from convlet.errors import DataError
from convlet.metrics import evaluate
from convlet.tasks.base import LabelLists, Task
from convlet.tasks.decoding import Candidates, Decisions, Decoder, DecodingRule, Rank
from convlet.tasks.label_structure import LABEL_LISTS
from convlet.tasks.labels import classes_from_json, classes_to_json, number_labels, read_labels
from convlet.tasks.targets import Targets


class SingleLabel(Task):
    name = "single-label"
    is_single_label = True

    @staticmethod
    def encode(labels: list[Any], dtype: Any = None) -> tuple["SingleLabel", Targets]:
        classes, indices = number_labels(labels, range(len(labels)), dtype)
        if len(classes) < 2:
            raise DataError(f"There is only one class, {labels[0]!r}. Add examples of at least one more.")
        return SingleLabel(classes), Targets.one_per_row(indices)

    @staticmethod
    def from_json(stored: dict[str, Any]) -> "SingleLabel":
        return SingleLabel(classes_from_json(stored))

    def to_json(self) -> dict[str, Any]:
        return {"name": self.name, **classes_to_json(self.classes)}

    def checked_labels(self, labels: Any, n_rows: int) -> list[list[Any]]:
        classes, indices = number_labels(list(read_labels(labels, n_rows)), range(n_rows))
        known, new = self.classes.tolist()[0], classes.tolist()[0]
        if isinstance(known, str) != isinstance(new, str):
            raise DataError(f"The model has labels such as {known!r}, and these are such as {new!r}. Convert them.")
        return classes[indices, None].tolist()

    def extended(self, labels: Any, n_rows: int) -> tuple[Task, Targets]:
        rows = read_labels(labels, n_rows)
        if isinstance(rows[0], LABEL_LISTS):
            raise DataError("The initial model gives one label for each text, and these have several. Train a new one.")
        self.checked_labels(rows, n_rows)  # Refuses labels of another type.
        task, targets = SingleLabel.encode([*rows, *self.classes.tolist()])
        return task, targets.select(np.arange(n_rows))

    @property
    def metric_name(self) -> str:
        return "accuracy"

    def metric(self, true: LabelLists, predicted: LabelLists) -> float:
        return evaluate(true, predicted).accuracy

    def answers(self, logits: np.ndarray) -> np.ndarray:
        return self.classes[logits.argmax(1)]

    def decoder(self, rule: DecodingRule) -> Decoder:
        return _OneLabel(self, rule)


def _children_by_parent(classes: np.ndarray, separator: str | None) -> dict[str, list[int]]:
    """Return each start that several labels share, the longest first, with the indices of those labels."""
    children: dict[str, list[int]] = {}
    if separator:
        for index, label in enumerate(classes.tolist()):
            levels = str(label).split(separator)
            for depth in range(len(levels), 0, -1):
                children.setdefault(separator.join(levels[:depth]), []).append(index)
    longest_first = sorted(children, key=len, reverse=True)
    return {parent: children[parent] for parent in longest_first if len(children[parent]) > 1}


class _OneLabel(Decoder):
    def __init__(self, task: SingleLabel, rule: DecodingRule) -> None:
        self._task, self._children = task, _children_by_parent(task.classes, rule.parents)
        super().__init__(task.classes, rule, tuple(self._children))
        self.n_ranks, self._abstention = min(rule.top, len(task.classes)), len(self.labels) - 1

    def _first(self, candidates: Candidates) -> Rank:
        logits, (_, indices, confidences), may_answer = candidates
        if (threshold := self.rule.threshold) is not None:
            indices, confidences = indices.copy(), confidences.copy()
            unsure = np.flatnonzero(may_answer & (confidences < threshold))
            indices[unsure] = indices[~may_answer] = self._abstention
            probabilities = self._task.probabilities(logits[unsure] if self._children else logits[:0])
            for parent, children in enumerate(self._children.values(), len(self._task.classes)):
                totals = probabilities[:, children].sum(axis=1)
                is_settled = (totals >= threshold) & (indices[unsure] == self._abstention)
                indices[unsure[is_settled]], confidences[unsure[is_settled]] = parent, totals[is_settled]
        return Rank(indices, confidences)

    def ranks(self, candidates: Candidates) -> list[Rank]:
        """Only the first rank is ever withheld."""
        ranks = [self._first(candidates)]
        if self.n_ranks > 1:
            logits, rows = candidates.logits, candidates.decisions.rows
            probabilities, order = self._task.probabilities(logits), np.argsort(-logits, axis=1, kind="stable")
            ranks += [Rank(indices, probabilities[rows, indices]) for indices in order.T[1 : self.n_ranks]]
        return ranks

    def answers(self, candidates: Candidates) -> tuple[list[Any], list[Any]]:
        indices, confidences = self._first(candidates)
        return [self.labels[index] for index in indices.tolist()], confidences.round(4).tolist()

    def decisions(self, candidates: Candidates) -> Decisions:
        indices, confidences = self._first(candidates)
        rows = np.flatnonzero(indices != self._abstention)
        return Decisions(rows, indices[rows], confidences[rows])
