"""Finding a column that gives the label away, as the team that a ticket was sent to does."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from convlet.metrics import spearman
from convlet.text.records import Records
from convlet.training.dataset import Dataset

_SAMPLED_ROWS, _MIN_ROWS, _ROWS_PER_VALUE = 5000, 20, 5
_ERRORS_LEFT = 0.1  # Of those that the commonest label makes.
_MIN_CORRELATION = 0.98


def determines(cells: Sequence[Hashable], labels: Sequence[Hashable]) -> bool:
    """Return whether the other rows with the same cell nearly always tell a row's label."""
    by_cell = defaultdict[Hashable, Counter[Hashable]](Counter)
    for cell, label in zip(cells, labels, strict=True):
        by_cell[cell][label] += 1
    n_right = sum(top for counts in by_cell.values() if (top := max(counts.values())) > 1)
    n_hard = len(labels) - max(Counter(labels).values(), default=0)
    has_groups = len(by_cell) <= len(labels) / _ROWS_PER_VALUE  # Copies of rows agree in every column.
    return has_groups and n_hard >= _MIN_ROWS / 2 and len(labels) - n_right <= _ERRORS_LEFT * n_hard


def _orders(numbers: np.ndarray, labels: list[Any], are_scores: bool) -> bool:
    """Return whether sorting the rows by the numbers also sorts them by their labels."""
    rows = np.argsort(numbers, kind="stable")[: np.isfinite(numbers).sum()]
    if len(rows) < max(_MIN_ROWS, len(labels) / 2):
        return False
    if are_scores:
        return abs(spearman(numbers[rows], np.ravel(labels)[rows])) > _MIN_CORRELATION
    # Equal numbers are one cell, and otherwise each run of rows with one label is.
    is_new = [labels[a] != labels[b] and numbers[a] != numbers[b] for a, b in pairwise(rows)]
    n_runs, n_labels = sum(is_new) + 1, len(set(labels))
    return n_runs <= 2 * n_labels <= len(rows) / _ROWS_PER_VALUE and determines(
        np.cumsum([0, *is_new]).tolist(), [labels[row] for row in rows]
    )


def revealing_columns(dataset: Dataset) -> Iterator[str]:
    """Yield a warning on each column of categories or numbers that is enough to tell the label."""
    schema, step = dataset.inputs.schema, 1 + dataset.n_train // _SAMPLED_ROWS
    if not schema:
        return
    assert isinstance(dataset.rows, Records)
    records, rows = dataset.rows[: dataset.n_train : step], np.arange(0, dataset.n_train, step)
    labels = list(map(tuple, dataset.task.labels_of(dataset.targets.select(rows))))
    for index, (name, kind, _, decimal_comma) in enumerate(schema.columns):
        if index == schema.main and kind == "text":  # It is there to tell the label.
            continue
        is_leak = determines([cell.strip().casefold() for cell in records.texts(name)], labels)
        if is_leak or (
            kind == "number" and _orders(records.numbers(name, decimal_comma), labels, not dataset.task.has_labels)
        ):
            yield (
                f"The column {name!r} gives the label away: it alone tells nearly every row's. If it is filled in only "
                "once the label is known, leave it out, or the score is too high and the model will fail on new rows."
            )
