"""A model reads a record as one text, so records need nothing of their own from the networks.

The main column comes first, as it is. Each other column of text or categories follows a marker token of its own, and
a number is the tokens of its bins. Those tokens are private-use characters.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, Literal, NamedTuple

import numpy as np

from convlet.support.arrays import offsets_of, require
from convlet.text.arrow import as_encoded
from convlet.text.ngram_terms import FIRST_BIN, FIRST_MARKER
from convlet.text.record_texts import RecordTexts, interleaved
from convlet.text.records import MAX_COLUMNS, Records
from convlet.text.strings import EncodedTexts

ColumnKind = Literal["text", "category", "number"]
MAX_BINS, _COARSE_BINS, _CODES_PER_COLUMN = 32, 4, 64
_RESERVED = re.compile(f"[{chr(FIRST_MARKER)}-\U0010ffff]")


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


class _Bins:
    """The tokens of a column of numbers. Neighbouring bins share a coarse token, beside their own."""

    def __init__(self, index: int, edges: Sequence[float]) -> None:
        first, count = FIRST_BIN + _CODES_PER_COLUMN * index, len(edges) + 1
        coarse = (
            chr(first + MAX_BINS + fine * _COARSE_BINS // count) * (count > _COARSE_BINS) for fine in range(count)
        )
        self.texts = np.array([*(shared + chr(first + fine) for fine, shared in enumerate(coarse)), ""], object)
        self._edges = np.append(edges, np.nan)  # NaN sorts last, so a blank cell gets the last of the texts.
        self._data, self._offsets = (
            "".join(self.texts).encode(),
            offsets_of(np.array([len(t.encode()) for t in self.texts])),
        )

    def of(self, numbers: np.ndarray, is_encoded: bool) -> Sequence[str]:
        bins = self._edges.searchsorted(numbers, "right")
        if is_encoded:
            return EncodedTexts(self._data, self._offsets[bins], self._offsets[bins + 1])
        return self.texts[bins].tolist()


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
    def markers(self) -> np.ndarray:
        """The code point before each cell of a record's text. It is a space for the main column and for numbers."""
        is_marked = [index != self.main and column.kind != "number" for index, column in enumerate(self.columns)]
        return np.where(is_marked, FIRST_MARKER + np.arange(len(is_marked)), ord(" "))[self.order].astype(np.uint32)

    @cached_property
    def _bins(self) -> dict[str, _Bins]:
        numbered = (each for each in enumerate(self.columns) if each[1].kind == "number")
        return {column.name: _Bins(index, column.edges) for index, column in numbered}

    @property
    def reserved(self) -> str:
        """The characters that the tokeniser has to keep as tokens of their own."""
        tokens = [*map(chr, self.markers.tolist()), *chain(*(bins.texts for bins in self._bins.values()))]
        return "".join(tokens).replace(" ", "")

    def with_numbers(self, records: Records) -> Records:
        """Return the records with their columns of numbers parsed."""
        numeric = (column for column in self.columns if column.kind == "number")
        return records.with_columns({name: records.numbers(name, commas) for name, _, _, commas in numeric})

    def _cells(self, records: Records, column: Column, is_encoded: bool) -> Sequence[str]:
        if column.kind == "number":
            return self._bins[column.name].of(records.numbers(column.name, column.decimal_comma), is_encoded)
        cells = records.columns[column.name]
        if is_encoded and type(cells) is EncodedTexts:
            return cells
        if type(cells) is not list or set(map(type, cells)) != {str}:
            cells = records.texts(column.name)
        return as_encoded(cells) if is_encoded else cells

    def texts(self, records: Records) -> RecordTexts:
        """Return each record as one text, with the cells in their `order`. Cells in UTF-8 are not decoded."""
        columns = [self.columns[index] for index in self.order]
        if type(first := records.columns[columns[0].name]) is EncodedTexts and len(first):
            with suppress(UnicodeEncodeError):
                return RecordTexts(interleaved([self._cells(records, each, True) for each in columns]), self.markers)
        return RecordTexts(interleaved([self._cells(records, each, False) for each in columns]), self.markers)

    @cached_property
    def _descriptions(self) -> dict[str, str]:
        descriptions = {}
        for index, (name, kind, edges, _) in enumerate(self.columns):
            descriptions[chr(FIRST_MARKER + index)] = f" | {name}: "
            ranges = [f"under {edges[0]:g}", *(f"from {edge:g}" for edge in edges)] if edges else ["given"]
            for tokens, values in zip(self._bins[name].texts if kind == "number" else (), ranges, strict=False):
                descriptions[tokens[-1]] = f" | {name}: {values} "
        return descriptions

    def readable(self, text: str) -> str:
        """Return a record's text, or a part of it, for a person or another model to read.

        The main column goes last, since a teacher reads only so far.
        """
        start = match.start() if (match := _RESERVED.search(text)) else len(text)
        others = _RESERVED.sub(lambda token: self._descriptions.get(token[0], ""), text[start:]).strip("| ")
        return " | ".join(filter(None, (" ".join(others.split()), text[:start].strip())))
