"""Telling from the training rows which columns of a record hold text, categories and numbers."""

import math
from collections import Counter

import numpy as np

from convlet.data.read.column_sample import ColumnSample
from convlet.text.numbers import has_decimal_commas, is_placeholder, parse_number
from convlet.text.record_schema import MAX_BINS, Column, RecordSchema
from convlet.text.records import Records

_SAMPLED_ROWS = 20_000
_NUMERIC_FRACTION = 0.95  # The other cells are then faults to report, and no reason to make a category of each number.
_ROWS_PER_VALUE, _ROWS_PER_BIN, _MIN_BINS = 5, 30, 4
_MAX_CATEGORY_WORDS = 6


def _roundest_between(low: float, high: float) -> float:
    """Return a number with few digits in (low, high], so that a model holds no more of a cell than it needs."""
    digits = -math.floor(math.log10(high / 2 - low / 2 or high - low))
    candidates = (round(low / 2 + high / 2, places) for places in range(digits - 2, digits + 1))
    return next((value for value in candidates if low < value <= high), high)


def bin_edges(numbers: np.ndarray) -> tuple[float, ...]:
    """Cut at quantiles or, where there are few distinct values, between all of them."""
    values, counts = np.unique(numbers[np.isfinite(numbers)], return_counts=True)
    total, cuts = counts.sum(), np.arange(len(values) - 1)
    if len(values) > min(MAX_BINS, max(_MIN_BINS, total / _ROWS_PER_VALUE)):
        n_bins = np.clip(total // _ROWS_PER_BIN, _MIN_BINS, MAX_BINS)
        cuts = np.unique(counts.cumsum().searchsorted(total * np.arange(1, n_bins) / n_bins).clip(max=len(values) - 2))
    return tuple(_roundest_between(*values[cut : cut + 2].tolist()) for cut in cuts)


def _is_number(cell: str) -> bool:
    is_code = cell[0] == "0" and cell[1:2].isdigit()  # As 007 is.
    return not is_code and parse_number(cell) is not None


def _column(records: Records, name: str, cells: ColumnSample) -> Column:
    numeric = Counter[bool]()
    for cell, count in cells.counts.items():
        numeric[_is_number(cell)] += count * (not is_placeholder(cell))
    if numeric[True] > _NUMERIC_FRACTION * numeric.total():
        decimal_comma = has_decimal_commas(cells.counts)
        return Column(name, "number", bin_edges(records.numbers(name, decimal_comma)), decimal_comma)
    return Column(name, "category" if cells.repeats and max(cells.word_counts) <= _MAX_CATEGORY_WORDS else "text")


def infer_schema(records: Records) -> RecordSchema:
    sample = records[:: 1 + len(records) // _SAMPLED_ROWS]
    samples = [ColumnSample(sample.texts(name)) for name in records.columns]
    columns = tuple(_column(records, name, cells) for name, cells in zip(records.columns, samples, strict=True))
    sizes = {
        index: (column.kind == "text" and bool(cells.cells), sum(map(len, cells.cells)))
        for index, (column, cells) in enumerate(zip(columns, samples, strict=True))
        if column.kind != "number"
    }
    return RecordSchema(columns, max(sizes, key=sizes.__getitem__, default=None))
