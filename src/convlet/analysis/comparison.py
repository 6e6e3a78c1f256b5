"""Two models on the same rows: how far they differ, and whether that is more than noise."""

from collections import Counter
from collections.abc import Sequence
from statistics import NormalDist
from typing import Any

import numpy as np

from convlet.metrics import evaluate
from convlet.tasks import LabelLists

CONFIDENCE = 0.95
_SHOWN_CHANGES = 10


def _terms(metric: str, true: LabelLists, predicted: LabelLists) -> np.ndarray:
    """Return each row's part in the numerator and the denominator of a metric, shape (2, rows)."""
    if metric == "RMSE":
        return np.stack([(np.ravel(true) - np.ravel(predicted)) ** 2, np.ones(len(true))])
    pairs = [(set(truth), set(answer)) for truth, answer in zip(true, predicted, strict=True)]
    if metric == "accuracy":
        return np.array([(truth == answer, 1) for truth, answer in pairs], float).T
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


def class_changes(true: LabelLists, old: LabelLists, new: LabelLists) -> list[dict[str, Any]]:
    """Return each class whose F1 has changed, from the greatest gain to the greatest loss."""
    scores = zip(evaluate(true, old).classes, evaluate(true, new).classes, strict=True)
    changes = [{"label": a.label, "rows": a.rows, "old_f1": a.f1, "new_f1": b.f1} for a, b in scores if a.f1 != b.f1]
    return sorted(changes, key=lambda change: change["old_f1"] - change["new_f1"])


def commonest_changes(old: LabelLists, new: LabelLists, rows: Sequence[int]) -> list[dict[str, Any]]:
    counts = Counter((tuple(sorted(old[row], key=str)), tuple(sorted(new[row], key=str))) for row in rows)
    return [{"old": list(a), "new": list(b), "rows": count} for (a, b), count in counts.most_common(_SHOWN_CHANGES)]
