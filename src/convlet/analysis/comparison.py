"""Two models on the same rows: how far they differ, and whether that is more than noise."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import batched
from statistics import NormalDist
from typing import Any

import numpy as np

from convlet.data.table import to_text
from convlet.metrics import evaluate
from convlet.model import Model
from convlet.tasks import LabelLists

CONFIDENCE = 0.95
_SHOWN_CHANGES, _BATCH_ROWS = 10, 10_000
_NOTABLE_CHANGE = 0.05  # Of the range of the answers, for a predicted number to count as changed.


def _are_same(labels: Sequence[Any], others: Sequence[Any]) -> bool:
    return labels == others or set(labels) == set(others)


def _terms(metric: str, true: LabelLists, predicted: LabelLists) -> np.ndarray:
    """Return each row's part in the numerator and the denominator of a metric, shape (2, rows)."""
    if metric == "RMSE":
        return np.stack([(np.ravel(true) - np.ravel(predicted)) ** 2, np.ones(len(true))])
    if metric == "accuracy":
        return np.stack([np.fromiter(map(_are_same, true, predicted), float, len(true)), np.ones(len(true))])
    pairs = ((set(truth), set(answer)) for truth, answer in zip(true, predicted, strict=True))
    return np.array([(2 * len(truth & answer), len(truth) + len(answer)) for truth, answer in pairs], float).T


def _with_influences(metric: str, terms: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the metric, and how far each row moves it to first order (the delta method)."""
    ratio = terms[0].sum() / max(terms[1].sum(), 1)
    influences = (terms[0] - ratio * terms[1]) / max(terms[1].sum(), 1)
    return (ratio**0.5, influences / max(2 * ratio**0.5, 1e-30)) if metric == "RMSE" else (ratio, influences)


def paired_difference(metric: str, true: LabelLists, old: LabelLists, new: LabelLists) -> dict[str, Any]:
    """Return both scores, their difference with its interval, and a verdict.

    The rows on which the two agree add no noise, so the interval is far narrower than either score's own.
    """
    (before, by_row_before), (after, by_row_after) = (
        _with_influences(metric, _terms(metric, true, each)) for each in (old, new)
    )
    variance = ((by_row_after - by_row_before) ** 2).sum()
    if metric != "RMSE":  # As if one more row had gone each way. Otherwise a few changes would seem certain.
        variance += 2 / len(true) ** 2
    margin = NormalDist().inv_cdf((1 + CONFIDENCE) / 2) * variance**0.5
    difference, gain = after - before, (before - after if metric == "RMSE" else after - before)
    return {
        "metric": metric,
        "old": float(before),
        "new": float(after),
        "difference": float(difference),
        "interval": [float(difference - margin), float(difference + margin)],
        "verdict": "tie" if abs(difference) <= margin else "better" if gain > 0 else "worse",
    }


def _class_changes(true: LabelLists, old: LabelLists, new: LabelLists) -> list[dict[str, Any]]:
    """Return each class whose F1 has changed, from the greatest gain to the greatest loss."""
    scores = zip(evaluate(true, old).classes, evaluate(true, new).classes, strict=True)
    changes = [{"label": a.label, "rows": a.rows, "old_f1": a.f1, "new_f1": b.f1} for a, b in scores if a.f1 != b.f1]
    return sorted(changes, key=lambda change: change["old_f1"] - change["new_f1"])


def metric_for(old: Model, new: Model) -> str:
    if not new.task.has_labels:
        return "RMSE"
    return "micro-F1" if old.task.is_multi_label or new.task.is_multi_label else "accuracy"


def answers_of(model: Model, inputs: Sequence[Any], n_jobs: int | None) -> list[list[Any]]:
    """Return each row's labels as they are spelled, so that 1 and "1" agree. A row with no text has none."""
    present = [row for row, each in enumerate(inputs) if each is not None]
    batch_size = max(len(present), 1) if model.network.recipe.bags else _BATCH_ROWS
    answers = [list[Any]() for _ in inputs]
    for rows in batched(present, batch_size, strict=False):
        prediction = model.run([inputs[row] for row in rows], n_jobs)
        for row, labels in zip(rows, model.task.label_lists(prediction.logits), strict=True):
            answers[row] = list(map(to_text, labels)) if model.task.has_labels else labels
        for position in prediction.empty_rows.tolist():
            answers[rows[position]] = []
    return answers


@dataclass(frozen=True)
class Comparison:
    """Two models' answers. A regressor's is a list of one number, and `true` has None for an unlabelled row."""

    metric: str
    old: LabelLists
    new: LabelLists
    true: Sequence[Any]

    @cached_property
    def changed_rows(self) -> list[int]:
        pairs = enumerate(zip(self.old, self.new, strict=True))
        if self.metric != "RMSE":
            return [row for row, (old, new) in pairs if not _are_same(old, new)]
        notable = _NOTABLE_CHANGE * np.ptp([score for scores in self.new for score in scores] or [0])
        return [row for row, (old, new) in pairs if old and new and abs(old[0] - new[0]) > notable]

    def effect(self, row: int) -> str | None:
        """Return what a changed row gained or lost, if it is labelled."""
        old, new, true = self.old[row], self.new[row], self.true[row]
        if true is None:
            return None
        if self.metric == "RMSE":
            return "closer" if abs(new[0] - true[0]) < abs(old[0] - true[0]) else "further"
        if _are_same(new, true):
            return "fixed"
        return "broken" if _are_same(old, true) else "still wrong"

    def _scores(self) -> dict[str, Any]:
        rows = [row for row, labels in enumerate(self.true) if labels is not None]
        if self.metric == "RMSE":
            rows = [row for row in rows if self.old[row] and self.new[row]]
        if not rows:
            return {}
        true, old, new = ([column[row] for row in rows] for column in (self.true, self.old, self.new))
        scores = {"labelled": len(rows), **paired_difference(self.metric, true, old, new)}
        if self.metric == "RMSE":
            return scores
        effects, classes = Counter(map(self.effect, self.changed_rows)), _class_changes(true, old, new)
        return scores | {"fixed": effects["fixed"], "broken": effects["broken"], "classes": classes}

    def _commonest_changes(self) -> list[dict[str, Any]]:
        counts = Counter((tuple(sorted(self.old[row])), tuple(sorted(self.new[row]))) for row in self.changed_rows)
        commonest = counts.most_common(_SHOWN_CHANGES)
        return [{"old": list(old), "new": list(new), "rows": rows} for (old, new), rows in commonest]

    def figures(self) -> dict[str, Any]:
        """Return what `convlet compare --json` prints."""
        figures = {"rows": len(self.new), "changed": len(self.changed_rows), **self._scores()}
        return figures if self.metric == "RMSE" else figures | {"changes": self._commonest_changes()}
