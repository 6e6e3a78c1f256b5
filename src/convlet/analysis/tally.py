"""The figures of a model on labelled rows, in memory that does not grow with their number."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from convlet import metrics
from convlet.errors import DataError
from convlet.model import Model
from convlet.model.answers import Answerer
from convlet.support.messages import first_few
from convlet.support.threads import stream_in_threads
from convlet.tasks import MultiLabel, Regression
from convlet.tasks.abstention import decisions
from convlet.tasks.labels import MAX_CLASSES

Truths = Sequence[Sequence[Any]]  # For each row its labels, which need not be among the classes, or its one score.

USUAL_PRECISION = 0.95
_BINS = 10
_MOST_SCORES = 2**22  # At once.


class Automation(NamedTuple):
    """At a threshold: the share of rows that get an answer, and the share of their labels that are right.

    There is no threshold if none supports the precision.
    """

    threshold: float | None
    automated: float
    precision: float


def predicted_lists(model: Model, scores: np.ndarray) -> list[list[Any]]:
    """Each row's labels, of which an empty text gets none, or its score."""
    lists = model.task.label_lists(scores)
    for row in () if isinstance(model.task, Regression) else model.empty_rows(scores).tolist():
        lists[row] = []
    return lists


class Tally:
    """`precision`, `parents` and `threshold` are as in `predict`. Add all rows before asking for a figure.

    Attributes:
        empty_rows: the number of rows that got no label because their text is empty.
    """

    def __init__(
        self, model: Model, precision: float | None = None, parents: str | None = None, threshold: float | None = None
    ) -> None:
        self.precision = USUAL_PRECISION if precision is None and threshold is None else precision
        self._model, self._task, self._parents, is_regression = (
            model,
            model.task,
            parents,
            isinstance(model.task, Regression),
        )
        self._answerer = None if is_regression else Answerer(model, 1, self.precision, parents, threshold)
        self.shortfall = self._answerer.shortfall if self._answerer else ""
        self._outcomes, self._agreement, self.empty_rows = metrics.Outcomes(), metrics.Agreement(), 0
        self._bins = np.zeros((3, _BINS))  # By confidence: the predictions, their summed confidence, those right.
        self._passed = np.zeros(3, np.int64)  # At the threshold: the rows with an answer, their labels, those right.

    def add_all(self, parts: Iterable[tuple[Sequence[Any], Truths]], threads: int) -> None:
        size = 1 + _MOST_SCORES // len(self._task.classes)
        cut = ((rows[at : at + size], true[at : at + size]) for rows, true in parts for at in range(0, len(rows), size))

        def scored(part: tuple[Sequence[Any], Truths]) -> tuple[Sequence[Any], Truths, np.ndarray]:
            return *part, self._model.scores(part[0], 1)

        stream_in_threads(scored, cut, lambda part: self.add(*part), threads)

    def add(self, rows: Sequence[Any], true: Truths, scores: np.ndarray) -> None:
        task, answerer = self._task, self._answerer
        if answerer is None:
            self._agreement.add(np.ravel(true), task.answers(scores))
            return
        # Rows are many, and their distinct outcomes few.
        truths = dict[tuple[Any, ...], int]()
        kinds = np.array([truths.setdefault(own, len(truths)) for own in map(tuple, true)])
        labels, true = answerer.labels, list(truths)

        def judged(owners: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, list[tuple[Any, Any, int]]]:
            """Which of some labels are right, and each distinct pair of a truth and a label with its count."""
            codes, which, counts = np.unique(kinds[owners] * len(labels) + places, False, True, True)
            pairs = [(true[code // len(labels)], labels[code % len(labels)]) for code in codes.tolist()]
            right = np.array([self._is_right(*pair) for pair in pairs], bool)
            return right[which], [(*pair, count) for pair, count in zip(pairs, counts.tolist(), strict=True)]

        decided, empty = decisions(task, scores), self._model.empty_rows(scores)
        self.empty_rows += len(empty)
        is_answered = ~np.isin(decided[0], empty) if len(empty) else slice(None)
        owners, places, confidences = (column[is_answered] for column in decided)
        right, pairs = judged(owners, places)
        if isinstance(task, MultiLabel):
            predicted = map(tuple, predicted_lists(self._model, scores))
            self._outcomes.add(Counter(zip(map(true.__getitem__, kinds.tolist()), predicted, strict=True)))
        else:
            self._outcomes.add({(truth, (label,)): count for truth, label, count in pairs})
            self._outcomes.add(Counter((true[kind], ()) for kind in kinds[empty].tolist()))
        if len(self._outcomes.wanted) > 2 * MAX_CLASSES:
            examples = first_few(reversed(self._outcomes.wanted), 3)
            raise DataError(f"There are over {MAX_CLASSES:,} unknown labels, such as {examples}. Check --label.")
        bins = (confidences * _BINS).astype(int).clip(max=_BINS - 1)
        self._bins += [np.bincount(bins, amounts, _BINS) for amounts in (None, confidences, right)]
        owners, given = answerer.given(rows, scores)
        self._passed += int(np.count_nonzero(np.bincount(owners))), len(given), judged(owners, given)[0].sum()

    def _is_right(self, true: Sequence[Any], label: Any) -> bool:
        """A parent is right if the true label is under it."""
        return label in true or bool(self._parents and str(true[0]).startswith(f"{label}{self._parents}"))

    @cached_property
    def result(self) -> metrics.Evaluation:
        return self._outcomes.result()

    @cached_property
    def unseen(self) -> Counter[Any]:
        known = set(self._task.classes.tolist())
        return Counter({label: rows for label, rows in self._outcomes.wanted.items() if label not in known})

    def reliability(self) -> list[tuple[float, float, int]]:
        """For each tenth of the confidences that has any predictions: their mean, the share right, and their number."""
        return [(total / count, right / count, int(count)) for count, total, right in self._bins.T.tolist() if count]

    def calibration_error(self) -> float:
        counts, totals, right = self._bins
        return float(abs(totals - right).sum() / max(1, counts.sum()))

    def automation(self) -> Automation:
        answered, labels, right = self._passed.tolist()
        threshold = self._answerer.threshold if self._answerer and not self.shortfall else None
        return Automation(threshold, answered / self.result.rows, right / max(1, labels))

    def figures(self) -> dict[str, Any]:
        if self._answerer is None:
            return self._agreement.figures()
        found = {name: getattr(self.result, name) for name in ("rows", "accuracy", "macro_f1", "micro_f1")}
        found |= {"calibration_error": self.calibration_error(), **self.automation()._asdict()}
        return found | {"unseen_labels": {str(label): count for label, count in self.unseen.items()}}
