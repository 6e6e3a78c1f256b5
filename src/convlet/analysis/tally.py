"""The figures of a model on labelled rows, in memory that does not grow with their number."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from convlet import metrics
from convlet.errors import DataError
from convlet.model import Model, Prediction
from convlet.model.answers import Answerer
from convlet.support.messages import first_few
from convlet.support.threads import stream_in_threads
from convlet.tasks import LabelLists
from convlet.tasks.decoding import Decisions
from convlet.tasks.labels import MAX_CLASSES

DEFAULT_PRECISION = 0.95
_BINS = 10
_MIN_GRADES, _MAX_GRADES = 3, 21  # More whole-number classes than this are likelier to be ids than a scale.
_WHOLE_NUMBER = re.compile(r"[-+]?(0|[1-9]\d{0,8})(\.0)?")


class Automation(NamedTuple):
    """At a threshold: the fraction of rows that get an answer, and the fraction of their labels that are right.

    There is no threshold if none supports the precision.
    """

    threshold: float | None
    automated: float
    precision: float


def _grade(label: Any) -> float:
    """Return a label that is or spells a whole number as that number, and any other as NaN."""
    return float(label) if _WHOLE_NUMBER.fullmatch(str(label)) else np.nan


class Tally(ABC):
    """Add all rows before asking for a figure. True labels need not be among the model's classes."""

    def __init__(self, model: Model, answerer: Answerer) -> None:
        self._task, self.answerer = model.task, answerer

    def add_all(self, parts: Iterable[tuple[Sequence[Any], LabelLists]], threads: int) -> None:
        size = self.answerer.batch_rows
        batches = (
            (rows[at : at + size], true[at : at + size]) for rows, true in parts for at in range(0, len(rows), size)
        )
        stream_in_threads(
            lambda batch: (self.answerer.run(batch[0], 1), batch[1]), batches, lambda pair: self.add(*pair), threads
        )

    @abstractmethod
    def add(self, prediction: Prediction, true: LabelLists) -> None: ...

    @abstractmethod
    def figures(self) -> dict[str, Any]: ...


class RegressionTally(Tally):
    def __init__(self, model: Model) -> None:
        super().__init__(model, Answerer(model))
        self._scores = metrics.RunningRegressionScores()

    def add(self, prediction: Prediction, true: LabelLists) -> None:
        self._scores.add(np.ravel(true), self._task.answers(prediction.logits))

    def figures(self) -> dict[str, Any]:
        return self._scores.figures()


class LabelTally(Tally):
    """`precision`, `parents` and `threshold` are as in `predict`.

    Attributes:
        empty_rows: the number of rows that got no label because their text is empty.
    """

    def __init__(
        self, model: Model, precision: float | None = None, parents: str | None = None, threshold: float | None = None
    ) -> None:
        precision = DEFAULT_PRECISION if precision is None and threshold is None else precision
        super().__init__(model, Answerer(model, 1, precision, parents, threshold))
        self._parents, self._counts, self.empty_rows = parents, metrics.LabelCounts(), 0
        self._bins = np.zeros((3, _BINS))  # By confidence: the predictions, their summed confidence, those right.
        self._answered = np.zeros(3, np.int64)  # At the threshold: the rows with an answer, their labels, those right.
        self._grades, self._grade_errors = np.array(list(map(_grade, model.task.classes.tolist()))), np.zeros(2)
        is_scale = _MIN_GRADES <= len(self._grades) <= _MAX_GRADES and not np.isnan(self._grades).any()
        self._is_ordinal = is_scale and model.task.is_single_label

    def add(self, prediction: Prediction, true: LabelLists) -> None:
        # Rows are many, and their distinct sets of labels few.
        ids = {labels: index for index, labels in enumerate(dict.fromkeys(map(tuple, true)))}
        truths, truth_of_row = list(ids), np.fromiter(map(ids.__getitem__, map(tuple, true)), np.int64, len(true))

        def are_correct(decisions: Decisions, parents: str | None) -> np.ndarray:
            labels = self.answerer.labels
            codes, inverse = np.unique(
                truth_of_row[decisions.rows] * len(labels) + decisions.indices, return_inverse=True
            )
            pairs = (divmod(code, len(labels)) for code in codes.tolist())
            return np.array([_is_correct(truths[truth], labels[label], parents) for truth, label in pairs], bool)[
                inverse
            ]

        predicted = prediction.decisions
        if len(prediction.empty_rows):
            has_text = ~np.isin(predicted.rows, prediction.empty_rows)
            predicted = Decisions(*(column[has_text] for column in predicted))
        correct = are_correct(predicted, None)
        self._count(truths, truth_of_row, predicted, correct)
        if self._is_ordinal:
            true_grades = np.array([_grade(labels[0]) if len(labels) == 1 else np.nan for labels in truths])
            errors = abs(true_grades[truth_of_row[predicted.rows]] - self._grades[predicted.indices])
            self._grade_errors += np.nansum(errors), np.isfinite(errors).sum()
        self.empty_rows += len(prediction.empty_rows)
        bins = (predicted.confidences * _BINS).astype(int).clip(max=_BINS - 1)
        self._bins += [np.bincount(bins, values, _BINS) for values in (None, predicted.confidences, correct)]
        answered = self.answerer.decisions(prediction)
        n_rows = np.count_nonzero(np.bincount(answered.rows))
        self._answered += int(n_rows), len(answered.rows), int(are_correct(answered, self._parents).sum())

    def _count(self, truths: LabelLists, truth_of_row: np.ndarray, predicted: Decisions, correct: np.ndarray) -> None:
        counts, sizes = self._counts, np.array([len(set(labels)) for labels in truths])[truth_of_row]
        n_predicted, n_correct = (np.bincount(predicted.rows, weights, len(sizes)) for weights in (None, correct))
        counts.rows += len(sizes)
        counts.exact_matches += int(((n_predicted == sizes) & (n_correct == sizes)).sum())
        for labels, rows in zip(truths, np.bincount(truth_of_row).tolist(), strict=True):
            counts.true.update(dict.fromkeys(labels, rows))
        for counter, indices in (counts.predicted, predicted.indices), (counts.correct, predicted.indices[correct]):
            counter.update(dict(zip(self.answerer.labels, np.bincount(indices).tolist(), strict=False)))
        if len(counts.true) > 2 * MAX_CLASSES:
            examples = first_few(reversed(counts.true), 3)
            raise DataError(f"There are over {MAX_CLASSES:,} unknown labels, such as {examples}. Check --label.")

    @cached_property
    def result(self) -> metrics.Evaluation:
        return self._counts.evaluation()

    @cached_property
    def unseen(self) -> Counter[Any]:
        known = set(self._task.classes.tolist())
        return Counter({label: rows for label, rows in self._counts.true.items() if label not in known})

    def reliability(self) -> list[tuple[float, float, int]]:
        """Return, for each bin of confidences that has predictions, their mean, their accuracy and their number."""
        return [(total / count, right / count, int(count)) for count, total, right in self._bins.T.tolist() if count]

    def calibration_error(self) -> float:
        counts, totals, correct = self._bins
        return float(abs(totals - correct).sum() / max(1, counts.sum()))

    def automation(self) -> Automation:
        rows, labels, correct = self._answered.tolist()
        threshold = None if self.answerer.shortfall else self.answerer.threshold
        return Automation(threshold, rows / self.result.rows, correct / max(1, labels))

    def figures(self) -> dict[str, Any]:
        figures = {name: getattr(self.result, name) for name in ("rows", "accuracy", "macro_f1", "micro_f1")}
        figures |= {"calibration_error": self.calibration_error(), **self.automation()._asdict()}
        if self._grade_errors[1]:
            figures["mae"] = float(self._grade_errors[0] / self._grade_errors[1])
        return figures | {"unseen_labels": {str(label): count for label, count in self.unseen.items()}}


def _is_correct(true: Sequence[Any], label: Any, parents: str | None) -> bool:
    """A parent is right if the true label is under it."""
    return label in true or bool(parents and str(true[0]).startswith(f"{label}{parents}"))


def tally_for(model: Model, **abstention: Any) -> Tally:
    return LabelTally(model, **abstention) if model.task.has_labels else RegressionTally(model)
