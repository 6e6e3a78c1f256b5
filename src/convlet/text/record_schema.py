"""A model reads a record as one text, so records need nothing of their own from the networks.

The main column comes first, as it is. Each other column of text or categories follows a marker token of its own, and
a number is the tokens of its bins. Those tokens are private-use characters, which every alphabet keeps apart.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from convlet.support.arrays import require
from convlet.text.arrow import joined_columns
from convlet.text.ngram_terms import FIRST_BIN, FIRST_MARKER
from convlet.text.records import MAX_COLUMNS, Records
from convlet.text.strings import EncodedTexts

ColumnKind = Literal["text", "category", "number"]
MAX_BINS, _COARSE_BINS, _CODES_PER_COLUMN = 32, 4, 64
_RESERVED = re.compile(f"[{chr(FIRST_MARKER)}-\U0010ffff]")
_MIN_ARROW_ROWS = 200


class Column(NamedTuple):
    """One column of a record.

    Attributes:
        edges: for numbers, the rising values at which each bin but the first starts.
        decimal_comma: for numbers, whether a cell such as 1,250 has a decimal comma.
    """

    name: str
    kind: ColumnKind
    edges: tuple[float, ...] = ()
    decimal_comma: bool = False


def _bin_tokens(index: int, column: Column) -> list[str]:
    """Return the text of each bin, and then that of a blank cell. Neighbouring bins share a coarse token as well."""
    first, count = FIRST_BIN + _CODES_PER_COLUMN * index, len(column.edges) + 1
    coarse = (
        f"{chr(first + MAX_BINS + fine * _COARSE_BINS // count)} " * (count > _COARSE_BINS) for fine in range(count)
    )
    return [*(shared + chr(first + fine) for fine, shared in enumerate(coarse)), ""]


@dataclass(frozen=True)
class RecordSchema:
    """The columns that a model reads. `main` is the index of the one with most text, unless all hold numbers."""

    columns: tuple[Column, ...]
    main: int | None

    @staticmethod
    def from_json(stored: dict[str, Any]) -> "RecordSchema":
        columns = tuple(Column(**each | {"edges": tuple(map(float, each["edges"]))}) for each in stored["columns"])
        names, main = {column.name for column in columns}, stored["main"]
        is_valid = all(type(name) is str for name in names) and 0 < len(names) == len(columns) <= MAX_COLUMNS
        for _, kind, edges, _ in columns:
            is_valid &= kind in ("text", "category", "number") and len(edges) < MAX_BINS and all(np.diff(edges) > 0)
        is_valid &= main is None or (type(main) is int and 0 <= main < len(columns) and columns[main].kind != "number")
        require(is_valid, "its columns are not valid")
        return RecordSchema(columns, main)

    def to_json(self) -> dict[str, Any]:
        columns = [column._asdict() | {"edges": list(column.edges)} for column in self.columns]
        return {"columns": columns, "main": self.main}

    def __str__(self) -> str:
        return ", ".join(f"{column.name!r} ({column.kind})" for column in self.columns)

    @cached_property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @cached_property
    def order(self) -> list[int]:
        """The indices of the columns, in their order in a record's text."""
        return sorted(range(len(self.columns)), key=lambda index: index != self.main)

    @cached_property
    def prefixes(self) -> list[str]:
        """What comes before each column's cell, unless that is blank."""
        is_marked = (index != self.main and column.kind != "number" for index, column in enumerate(self.columns))
        return [f"{chr(FIRST_MARKER + index)} " * marked for index, marked in enumerate(is_marked)]

    @cached_property
    def _bins(self) -> dict[str, np.ndarray]:
        numbered = (each for each in enumerate(self.columns) if each[1].kind == "number")
        return {column.name: np.array(_bin_tokens(index, column), object) for index, column in numbered}

    def with_numbers(self, records: Records) -> Records:
        """Return the records with their columns of numbers parsed."""
        numeric = (column for column in self.columns if column.kind == "number")
        return records.with_columns({name: records.numbers(name, commas) for name, _, _, commas in numeric})

    def _binned(self, records: Records, column: Column) -> list[str]:
        numbers = records.numbers(column.name, column.decimal_comma)
        bins = np.where(np.isnan(numbers), -1, np.searchsorted(column.edges, numbers, "right"))
        return self._bins[column.name][bins].tolist()

    def parts(self, records: Records) -> list[list[str]]:
        """Return each column's part in each record's text, in the columns' `order`."""

        def part(column: Column, prefix: str) -> list[str]:
            if column.kind == "number":
                return self._binned(records, column)
            try:
                cells = list(map(str.strip, records.columns[column.name]))
            except TypeError:
                cells = list(map(str.strip, records.texts(column.name)))
            return [cell and prefix + cell for cell in cells] if prefix else cells

        return [part(self.columns[index], self.prefixes[index]) for index in self.order]

    def texts(self, records: Records) -> Sequence[str]:
        """Return each record as one text: its `parts` with spaces between them."""
        cells = records.columns[self.names[self.order[0]]]
        if isinstance(cells, EncodedTexts) and len(cells) >= _MIN_ARROW_ROWS:
            with suppress(UnicodeEncodeError):  # Arrow cannot hold a lone surrogate.
                columns = [self._cells(records, self.columns[index]) for index in self.order]
                return joined_columns(columns, [self.prefixes[index] for index in self.order])
        return list(map(" ".join, zip(*self.parts(records), strict=True)))

    def _cells(self, records: Records, column: Column) -> Sequence[str]:
        if column.kind == "number":
            return self._binned(records, column)
        cells = records.columns[column.name]
        return cells if isinstance(cells, EncodedTexts) else records.texts(column.name)

    @cached_property
    def _descriptions(self) -> dict[str, str]:
        descriptions = {}
        for index, (name, kind, edges, _) in enumerate(self.columns):
            descriptions[chr(FIRST_MARKER + index)] = f"| {name}:"
            ranges = [f"under {edges[0]:g}", *(f"from {edge:g}" for edge in edges)] if edges else ["given"]
            for tokens, values in zip(self._bins[name] if kind == "number" else (), ranges, strict=False):
                descriptions[tokens[-1]] = f"| {name}: {values}"
        return descriptions

    def readable(self, text: str) -> str:
        """Return a record's text, or a part of it, for a person or another model to read.

        The main column goes last, since a teacher reads only so far.
        """
        start = match.start() if (match := _RESERVED.search(text)) else len(text)
        others = _RESERVED.sub(lambda token: self._descriptions.get(token[0], ""), text[start:]).strip("| ")
        return " | ".join(filter(None, (" ".join(others.split()), text[:start].strip())))
