"""A model's answers on labelled rows, and the figures that they give."""

from collections import Counter
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from convlet import metrics
from convlet.runtime import Model
from convlet.runtime.answers import Answerer
from convlet.tasks import MultiLabel, Regression
from convlet.tasks.abstention import decisions

USUAL_PRECISION = 0.95
_BINS = 10
_RESAMPLES, _MOST_RESAMPLED = 200, 20_000


class Automation(NamedTuple):
    """At a threshold: the share of rows that get an answer, and the share of their labels that are right."""

    threshold: float
    automated: float
    precision: float


class Assessment:
    """`true` has a list for each row: of its labels, which need not be among the classes, or of its one score."""

    def __init__(self, model: Model, rows: list[Any], true: list[list[Any]], n_jobs: int | None) -> None:
        self.model, self.rows, self.true, self.n_jobs = model, rows, true, n_jobs
        self.scores, self.classes = model.scores(rows, n_jobs), model.task.classes.tolist()
        self.predicted, self.is_regression = model.task.label_lists(self.scores), isinstance(model.task, Regression)
        self.negative = None if model.negative is None else self.classes[model.negative]

    @cached_property
    def result(self) -> metrics.Evaluation:
        return metrics.evaluate(self.true, self.predicted)

    @cached_property
    def unseen(self) -> Counter[Any]:
        known = set(self.classes)
        return Counter(label for row in self.true for label in row if label not in known)

    def _semeval_f1(self, true: list[list[Any]], predicted: list[list[Any]]) -> float:
        return metrics.semeval_f1([row[0] for row in true], [row[0] for row in predicted], self.negative)

    def _scorer(self) -> tuple[str, Callable[[list[list[Any]], list[list[Any]]], float]]:
        if self.is_regression:
            return "Pearson's r", lambda *sides: metrics.pearson(*map(np.ravel, sides))
        if self.negative is not None:
            return "macro-F1", self._semeval_f1
        if isinstance(self.model.task, MultiLabel):
            return "micro-F1", lambda *sides: metrics.evaluate(*sides).micro_f1
        return "accuracy", lambda *sides: metrics.evaluate(*sides).accuracy

    def headline(self, rows: Any = None) -> tuple[str, float]:
        """The metric that suits the task, and its value on these rows or on all."""
        (metric, score), sides = self._scorer(), (self.true, self.predicted)
        return metric, score(*(sides if rows is None else ([side[row] for row in rows] for side in sides)))

    def interval(self) -> tuple[float, float]:
        """A 95% interval for the headline: Wilson's for accuracy, and otherwise by resampling the rows."""
        (metric, value), count, random = self.headline(), len(self.true), np.random.default_rng(0)
        if metric == "accuracy":
            shrink, room = 1 + 1.96**2 / count, 1.96 * (value * (1 - value) / count + (0.98 / count) ** 2) ** 0.5
            return (value + 1.92 / count - room) / shrink, min(1, (value + 1.92 / count + room) / shrink)
        size = min(count, _MOST_RESAMPLED)
        values = [self.headline(random.integers(count, size=size).tolist())[1] for _ in range(_RESAMPLES)]
        low, high = value + (np.quantile(values, (0.025, 0.975)) - np.median(values)) * (size / count) ** 0.5
        return float(low), min(1, float(high))

    @cached_property
    def decisions(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each predicted label, the surest first: its row, its confidence and whether it is right."""
        rows, places, confidences = decisions(self.model.task, self.scores)
        right = np.array(
            [self.classes[at] in self.true[row] for row, at in zip(rows.tolist(), places.tolist(), strict=True)], bool
        )
        order = np.argsort(-confidences, kind="stable")
        return rows[order], confidences[order], right[order]

    def reliability(self) -> list[tuple[float, float, int]]:
        """For each tenth of the confidences that has any predictions: their mean, the share right, and their number."""
        _, confidences, right = self.decisions
        bins = (confidences * _BINS).astype(int).clip(max=_BINS - 1)
        return [
            (confidences[bins == at].mean(), right[bins == at].mean(), int((bins == at).sum()))
            for at in np.unique(bins)
        ]

    def calibration_error(self) -> float:
        bins = self.reliability()
        return float(sum(abs(mean - right) * count for mean, right, count in bins) / max(1, len(self.decisions[0])))

    def automation(self, precision: float = USUAL_PRECISION, parents: str | None = None) -> Automation:
        """What `predict` gives with these options. A parent is right if the true label is under it."""
        answerer = Answerer(self.model, 1, precision, parents)
        answers, several = answerer.answers(self.rows, self.scores)[0], isinstance(self.model.task, MultiLabel)
        lists = answers if several else [[] if answer is None else [answer] for answer in answers]
        right = [
            label in true or bool(parents and str(true[0]).startswith(f"{label}{parents}"))
            for labels, true in zip(lists, self.true, strict=True)
            for label in labels
        ]
        return Automation(answerer.threshold or 0, sum(map(bool, lists)) / len(lists), sum(right) / max(1, len(right)))

    @cached_property
    def facts(self) -> metrics.Curve:
        """For relations: the ranking of each bag's facts."""
        bags, verdicts = self.model.verdicts(self.rows, self.n_jobs)
        return metrics.held_out_curve(
            verdicts.rankings, self.classes, bags, [row[0] for row in self.true], self.negative
        )

    def figures(self, precision: float = USUAL_PRECISION, parents: str | None = None) -> dict[str, Any]:
        if self.is_regression:
            true, predicted = np.ravel(self.true), np.ravel(self.predicted)
            correlations = {"pearson": metrics.pearson(true, predicted), "spearman": metrics.spearman(true, predicted)}
            return {"rows": len(true), **correlations, "mean_squared_error": float(np.mean((true - predicted) ** 2))}
        found = {name: getattr(self.result, name) for name in ("rows", "accuracy", "macro_f1", "micro_f1")}
        if self.model.inputs.kind == "relation":
            found["semeval_f1"] = self._semeval_f1(self.true, self.predicted)
            found |= {"auc": self.facts.auc, "best_f1": self.facts.best_f1, "precision_at": self.facts.precision_at()}
        found |= {"calibration_error": self.calibration_error(), **self.automation(precision, parents)._asdict()}
        return found | {"unseen_labels": {str(label): count for label, count in self.unseen.items()}}
