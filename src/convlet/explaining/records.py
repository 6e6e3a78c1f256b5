"""From the spans of a record's one text to those of its cells."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from convlet.explaining.explanation import Explanation, RecordExplanation
from convlet.explaining.phrases import joined
from convlet.model.prediction import WeightedSpans
from convlet.support.arrays import offsets_of
from convlet.text.record_schema import RecordSchema
from convlet.text.record_texts import RecordTexts
from convlet.text.records import Records
from convlet.text.strings import lengths_of


def spans_by_cell(
    weighted: WeightedSpans, schema: RecordSchema, records: Records, texts: RecordTexts
) -> tuple[WeightedSpans, list[str]]:
    """Return the spans within each cell, and the cells: row by row, in the schema's `order`.

    A category or a number is one span. The weight of a column's marker goes to the first word after it.
    """
    width, columns = len(schema.order), [schema.columns[index] for index in schema.order]
    cells = list(chain.from_iterable(zip(*(records.texts(column.name) for column in columns), strict=True)))
    starts = offsets_of(lengths_of(list(texts.cells)) + 1)
    spans = weighted.spans + starts[width * weighted.texts, None]
    cell = (starts - 1).searchsorted(spans[:, 0], "right") - 1  # A marker stands just before its cell.
    spans -= starts[cell, None]

    is_whole = np.array([column.kind != "text" for column in columns])[cell % width]
    follows = (np.diff(cell, prepend=-1) == 0) & (is_whole | (np.append(0, spans[:-1, 0]) < 0))
    indents = lengths_of(cells) - lengths_of(list(map(str.lstrip, cells)))
    bounds = np.stack([indents, np.maximum(indents, lengths_of(list(map(str.rstrip, cells))))], axis=1)[cell]
    spans = np.where(is_whole[:, None], bounds, spans.clip(bounds[:, :1], bounds[:, 1:]))
    return joined(WeightedSpans(spans, weighted.weights, cell.searchsorted(np.arange(len(cells) + 1))), follows), cells


def by_record(cells: Sequence[Explanation], schema: RecordSchema) -> list[RecordExplanation]:
    """Gather the explanations of the cells of `spans_by_cell`."""
    width, positions, records = len(schema.order), np.argsort(schema.order).tolist(), []
    for start in range(0, len(cells), width):
        record = RecordExplanation((name, cells[start + at]) for name, at in zip(schema.names, positions, strict=True))
        strongest = max((abs(span.weight) for cell in record.values() for span in cell), default=0)
        for name, cell in record.items():
            cell.column, cell.strongest = name, strongest
        records.append(record)
    return records
