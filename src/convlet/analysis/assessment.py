"""A model's answers on labelled rows, all kept, for what running counts cannot give."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from convlet import metrics
from convlet.analysis.tally import Tally, predicted_lists
from convlet.model import Model
from convlet.tasks import MultiLabel, Regression
from convlet.tasks.abstention import decisions

_RESAMPLES, _MOST_RESAMPLED = 200, 20_000


class Assessment:
    """`true` has a list for each row: of its labels, which need not be among the classes, or of its one score."""

    def __init__(
        self,
        model: Model,
        rows: Sequence[Any],
        true: Sequence[Sequence[Any]],
        n_jobs: int | None,
        precision: float | None = None,
        parents: str | None = None,
        threshold: float | None = None,
    ) -> None:
        self.model, self.rows, self.true, self.n_jobs = model, list(rows), true, n_jobs
        self.scores, self.classes = model.scores(self.rows, n_jobs), model.task.classes.tolist()
        self.predicted, self.is_regression = predicted_lists(model, self.scores), isinstance(model.task, Regression)
        self.negative = None if model.negative is None else self.classes[model.negative]
        self.tally = Tally(model, precision, parents, threshold)
        self.tally.add(self.rows, true, self.scores)

    def _semeval_f1(self, true: Sequence[Sequence[Any]], predicted: Sequence[Sequence[Any]]) -> float:
        return metrics.semeval_f1([row[0] for row in true], [row[0] for row in predicted], self.negative)

    def _scorer(self) -> tuple[str, Callable[..., float]]:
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

    @cached_property
    def facts(self) -> metrics.Curve:
        """For relations: the ranking of each bag's facts."""
        bags, verdicts = self.model.verdicts(self.rows, self.n_jobs)
        return metrics.held_out_curve(
            verdicts.rankings, self.classes, bags, [row[0] for row in self.true], self.negative
        )

    def figures(self) -> dict[str, Any]:
        if self.model.inputs.kind != "relation":
            return self.tally.figures()
        ranking = {"auc": self.facts.auc, "best_f1": self.facts.best_f1, "precision_at": self.facts.precision_at()}
        return self.tally.figures() | {"semeval_f1": self._semeval_f1(self.true, self.predicted)} | ranking
