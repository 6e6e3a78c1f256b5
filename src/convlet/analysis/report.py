"""The page that shows where a model can be trusted."""

from collections import defaultdict
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from convlet.analysis.assessment import Assessment
from convlet.analysis.charts import Chart, Series
from convlet.analysis.pages import render, write_page
from convlet.data.checks import as_read
from convlet.explaining import Explanation, explain
from convlet.metrics.headline import shown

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


def _examples(found: Assessment, rows: list[int], label: Any = None) -> list[dict[str, Any]]:
    explained = explain(found.model, [found.rows[row] for row in rows], label, n_jobs=found.n_jobs)
    sides = (own if isinstance(own, tuple) else [own] for own in explained)
    return [{"row": row, "sides": list(map(_excerpt, own))} for row, own in zip(rows, sides, strict=True)]


def _confusions(found: Assessment) -> list[dict[str, Any]]:
    """With several labels, a confusion is a label that was missed together with one that was given wrongly."""
    if found.is_regression:
        worst = np.argsort(-abs(np.ravel(found.true) - np.ravel(found.predicted)))[:_CONFUSIONS].tolist()
        return [
            {
                "true": f"{found.true[row][0]:g}",
                "given": f"{found.predicted[row][0]:.3g}",
                "rows": 1,
                "examples": _examples(found, [row]),
            }
            for row in worst
        ]
    pairs = defaultdict(list)
    for row in np.argsort(-found.model.task.probabilities(found.scores).max(axis=1), kind="stable").tolist():
        true, given = found.true[row], found.predicted[row]
        for missed in [label for label in true if label not in given] or [None]:
            for wrong in [label for label in given if label not in true] or [None]:
                pairs[missed, wrong].append(row)
    pairs.pop((None, None), None)
    return [
        {
            "true": missed,
            "given": wrong,
            "rows": len(rows),
            "examples": _examples(
                found, rows[:_EXAMPLES], missed if wrong is None and missed in found.classes else wrong
            ),
        }
        for (missed, wrong), rows in sorted(pairs.items(), key=lambda pair: -len(pair[1]))[:_CONFUSIONS]
    ]


def _confidence_charts(found: Assessment) -> dict[str, Any]:
    (rows, _, right), automation, precision = found.decisions, found.tally.automation(), found.tally.precision
    is_first = np.isin(np.arange(len(rows)), np.unique(rows, return_index=True)[1])
    curve = 100 * np.stack([is_first.cumsum() / len(found.rows), right.cumsum() / np.arange(1, len(rows) + 1)], axis=1)
    curve = curve[
        np.unique(np.linspace(len(rows) / 50, len(rows) - 1, min(len(rows), _CURVE_POINTS)).astype(int))
    ].tolist()
    chosen = [(100 * automation.automated, 100 * automation.precision)] if automation.automated else []
    target = Series("guide", [(0, 100 * precision), (100, 100 * precision)] if precision else [])
    fewest = found.tally.result.rows / 1000  # A stray row or two would draw a spike.
    bins = [(100 * mean, 100 * share) for mean, share, rows in found.tally.reliability() if rows >= fewest]
    return {
        "asked": precision,
        "shortfall": found.tally.shortfall,
        "automation": automation,
        "error": found.tally.calibration_error(),
        "calibration": Chart(
            "confidence, %",
            "right, %",
            [Series("guide", [(0, 0), (100, 100)]), Series("line", bins), Series("marks", bins)],
        ),
        "trade_off": Chart(
            "rows automated, %", "precision, %", [target, Series("line", curve), Series("marks", chosen)]
        ),
    }


def _learning_curve(record: dict[str, Any]) -> Chart | None:
    points = [(epoch, 100 * value) for epoch, (value, _) in enumerate(record.get("curve", ()), 1)]
    series = [Series("line", points), Series("marks", points if len(points) < 60 else [])]
    return Chart("epoch", f"held-out {record['held_out']['metric']}, %", series) if points else None


def report_of(
    found: Assessment,
    name: str,
    places: Any = "row {}".format,
    train: list[Any] | None = None,
) -> Report:
    """`places` names a row, given its place in `found.rows`. `train` is the rows that the model learnt from."""
    (metric, value), repeats = found.headline(), dict[str, Any]()
    if train is not None:
        known = set(map(as_read, train))
        is_known = np.array([as_read(row) in known for row in found.rows])
        rest = np.flatnonzero(~is_known).tolist()
        repeats = {"count": int(is_known.sum()), "without": shown(*found.headline(rest)) if rest else None}
        repeats["examples"] = _examples(found, np.flatnonzero(is_known)[:_SHOWN_REPEATS].tolist())
    ranked = [] if found.is_regression else sorted(found.tally.result.classes, key=lambda own: (own.f1, -own.rows))
    page = render(
        "report.html",
        name=name,
        found=found,
        places=places,
        metric=metric,
        scores=[shown(metric, each) for each in (value, *found.interval())],
        repeats=repeats,
        worst=ranked[:_WORST_CLASSES],
        others=ranked[_WORST_CLASSES:],
        confusions=_confusions(found),
        confidence=None if found.is_regression else _confidence_charts(found),
        learning=_learning_curve(found.model.header["training"]),
    )
    return Report(page)
