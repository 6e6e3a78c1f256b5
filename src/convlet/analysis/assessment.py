"""A model's answers on labelled rows, all kept, for what running counts cannot give."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from convlet import metrics
from convlet.analysis.tally import tally_for
from convlet.model import Model
from convlet.tasks import LabelLists, Relation

_RESAMPLES, _MAX_RESAMPLED = 200, 20_000


class Assessment:
    """`true` has a list for each row: of its labels, which need not be among the classes, or of its one score.

    Attributes:
        predicted: the model's answers in the same form. An empty text gets no label.
    """

    def __init__(
        self, model: Model, rows: Sequence[Any], true: LabelLists, n_jobs: int | None, **abstention: Any
    ) -> None:
        self.model, self.rows, self.true, self.n_jobs = model, list(rows), true, n_jobs
        self.tally = tally_for(model, **abstention)
        self.prediction = self.tally.answerer.run(self.rows, n_jobs, bags=True)
        self.tally.add(self.prediction, true)
        self.predicted = model.task.label_lists(self.prediction.logits)
        for row in self.prediction.empty_rows.tolist() if model.task.has_labels else ():
            self.predicted[row] = []

    def metric(self, rows: Sequence[int] | None = None) -> float:
        """Return the task's primary metric on these rows, or on all."""
        if rows is None:
            return self.model.task.metric(self.true, self.predicted)
        return self.model.task.metric([self.true[row] for row in rows], [self.predicted[row] for row in rows])

    def interval(self) -> tuple[float, float]:
        """Return a 95% interval for the metric: Wilson's for accuracy, and otherwise by the bootstrap."""
        from scipy.stats import binomtest

        value, count, random = self.metric(), len(self.true), np.random.default_rng(0)
        if self.model.task.metric_name == "accuracy":
            return binomtest(round(value * count), count).proportion_ci(method="wilson")
        size = min(count, _MAX_RESAMPLED)
        values = [self.metric(random.integers(count, size=size).tolist()) for _ in range(_RESAMPLES)]
        low, high = value + (np.quantile(values, (0.025, 0.975)) - np.median(values)) * (size / count) ** 0.5
        return float(low), min(1, float(high))

    def ranked_decisions(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each predicted label's row and whether it is right, the most confident first."""
        rows, indices, confidences = self.prediction.decisions
        labels = self.model.task.classes[indices].tolist()
        correct = np.array([label in self.true[row] for row, label in zip(rows.tolist(), labels, strict=True)], bool)
        order = np.argsort(-confidences, kind="stable")
        return rows[order], correct[order]

    @cached_property
    def fact_curve(self) -> metrics.Curve:
        """For relations, the precision and recall of the bags' facts in the order of their probabilities."""
        task, bags = self.model.task, self.prediction.bags
        assert isinstance(task, Relation)
        assert bags
        labels = [row[0] for row in self.true]
        return metrics.held_out_curve(bags.rankings, task.classes.tolist(), bags.of_rows, labels, task.negative_label)

    def figures(self) -> dict[str, Any]:
        if not isinstance(task := self.model.task, Relation):
            return self.tally.figures()
        curve = self.fact_curve
        ranking = {"auc": curve.auc, "best_f1": curve.best_f1, "precision_at": curve.precision_at()}
        return self.tally.figures() | {"semeval_f1": task.semeval_f1(self.true, self.predicted)} | ranking
