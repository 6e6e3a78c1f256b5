"""The page that shows where a model can be trusted."""

from collections import defaultdict
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from convlet.analysis.assessment import Assessment
from convlet.analysis.charts import Chart, Series
from convlet.analysis.pages import render, write_page
from convlet.analysis.tally import LabelTally
from convlet.explaining import Explanation, explain
from convlet.explaining.explanation import sides_of
from convlet.metrics import format_metric
from convlet.model.record import TrainingRecord
from convlet.text.duplicates import duplicate_key

_WORST_CLASSES, _CONFUSIONS, _EXAMPLES, _SHOWN_REPEATS = 10, 10, 3, 20
_SHOWN_CHARACTERS, _CONTEXT = 600, 60
_CURVE_POINTS = 200


class Report:
    """One HTML page that needs no other file. A notebook shows it."""

    def __init__(self, html: str) -> None:
        self.html = html

    def save(self, path: str | PathLike[str]) -> None:
        write_page(Path(path).expanduser(), self.html)

    def _repr_html_(self) -> str:
        from html import escape

        return f'<iframe sandbox srcdoc="{escape(self.html)}" style="width: 100%; height: 700px; border: 0"></iframe>'


def _excerpt(explanation: Explanation) -> list[tuple[str, float]]:
    """A long text shows only what is round its strongest phrases."""
    if len(explanation.text) <= _SHOWN_CHARACTERS:
        return list(explanation.parts())
    parts = Explanation(explanation.notable(4), explanation.text).parts()
    return [
        (f"{part[:_CONTEXT]} … {part[-_CONTEXT:]}" if len(part) > 3 * _CONTEXT else part, weight)
        for part, weight in parts
    ]


def _examples(assessment: Assessment, rows: list[int], label: Any = None) -> list[dict[str, Any]]:
    explained = explain(assessment.model, [assessment.rows[row] for row in rows], label, n_jobs=assessment.n_jobs)
    return [
        {"row": row, "sides": [(side.caption, _excerpt(side)) for side in sides_of(explanation)]}
        for row, explanation in zip(rows, explained, strict=True)
    ]


def _confusions(assessment: Assessment) -> list[dict[str, Any]]:
    """With several labels, a confusion is a label that was missed together with one that was given wrongly."""
    if not assessment.model.task.has_labels:
        worst = np.argsort(-abs(np.ravel(assessment.true) - np.ravel(assessment.predicted)))[:_CONFUSIONS].tolist()
        return [
            {
                "true": f"{assessment.true[row][0]:g}",
                "predicted": f"{assessment.predicted[row][0]:.4g}",
                "rows": 1,
                "examples": _examples(assessment, [row]),
            }
            for row in worst
        ]
    pairs = defaultdict(list)
    for row in np.argsort(
        -assessment.model.task.probabilities(assessment.prediction.logits).max(axis=1), kind="stable"
    ).tolist():
        true, predicted = assessment.true[row], assessment.predicted[row]
        for missed in [label for label in true if label not in predicted] or [None]:
            for wrong in [label for label in predicted if label not in true] or [None]:
                pairs[missed, wrong].append(row)
    pairs.pop((None, None), None)
    return [
        {
            "true": missed,
            "predicted": wrong,
            "rows": len(rows),
            "examples": _examples(
                assessment,
                rows[:_EXAMPLES],
                missed if wrong is None and missed in assessment.model.task.class_indices() else wrong,
            ),
        }
        for (missed, wrong), rows in sorted(pairs.items(), key=lambda pair: -len(pair[1]))[:_CONFUSIONS]
    ]


def _confidence_charts(assessment: Assessment, tally: LabelTally) -> dict[str, Any]:
    (rows, correct), automation, precision = assessment.ranked_decisions(), tally.automation(), tally.answerer.precision
    is_first = np.isin(np.arange(len(rows)), np.unique(rows, return_index=True)[1])
    curve = 100 * np.stack(
        [is_first.cumsum() / len(assessment.rows), correct.cumsum() / np.arange(1, len(rows) + 1)], axis=1
    )
    curve = curve[
        np.unique(np.linspace(len(rows) / 50, len(rows) - 1, min(len(rows), _CURVE_POINTS)).astype(int))
    ].tolist()
    chosen = [(100 * automation.automated, 100 * automation.precision)] if automation.automated else []
    target = Series("guide", [(0, 100 * precision), (100, 100 * precision)] if precision else [])
    min_rows = tally.result.rows / 1000  # A stray row or two would draw a spike.
    bins = [(100 * mean, 100 * accuracy) for mean, accuracy, rows in tally.reliability() if rows >= min_rows]
    return {
        "asked": precision,
        "shortfall": tally.answerer.shortfall,
        "automation": automation,
        "error": tally.calibration_error(),
        "calibration": Chart(
            "confidence, %",
            "right, %",
            [Series("guide", [(0, 0), (100, 100)]), Series("line", bins), Series("marks", bins)],
        ),
        "trade_off": Chart(
            "rows automated, %", "precision, %", [target, Series("line", curve), Series("marks", chosen)]
        ),
    }


def _learning_curve(record: TrainingRecord) -> Chart | None:
    points = [(epoch, 100 * value) for epoch, (value, _) in enumerate(record.learning_curve, 1)]
    series = [Series("line", points), Series("marks", points if len(points) < 60 else [])]
    score = record.validation_score
    return Chart("epoch", f"held-out {score.metric}, %", series) if len(points) > 1 and score else None


def report_of(
    assessment: Assessment,
    name: str,
    locate: Any = "row {}".format,
    train: Sequence[Any] | None = None,
) -> Report:
    """`locate` names a row, given its index. `train` is the rows that the model learnt from."""
    metric, repeats = assessment.model.task.metric_name, dict[str, Any]()
    if train is not None:
        known = set(map(duplicate_key, train))
        is_known = np.array([duplicate_key(row) in known for row in assessment.rows])
        rest = np.flatnonzero(~is_known).tolist()
        repeats = {
            "count": int(is_known.sum()),
            "without": format_metric(metric, assessment.metric(rest)) if rest else None,
        }
        repeats["examples"] = _examples(assessment, np.flatnonzero(is_known)[:_SHOWN_REPEATS].tolist())
    tally = assessment.tally if isinstance(assessment.tally, LabelTally) else None
    ranked = sorted(tally.result.classes, key=lambda score: (score.f1, -score.rows)) if tally else []
    page = render(
        "report.html",
        name=name,
        assessment=assessment,
        locate=locate,
        # For relations, `evaluate` has both this and the plain macro-F1.
        metric=f"SemEval's {metric}" if metric == "macro-F1" else metric,
        scores=[format_metric(metric, each) for each in (assessment.metric(), *assessment.interval())],
        figures=assessment.tally.figures(),
        repeats=repeats,
        worst=ranked[:_WORST_CLASSES],
        others=ranked[_WORST_CLASSES:],
        confusions=_confusions(assessment),
        confidence=tally and _confidence_charts(assessment, tally),
        learning=_learning_curve(assessment.model.record),
    )
    return Report(page)
