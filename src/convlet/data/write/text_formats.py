"""Streaming writers for CSV, TSV and JSON.

Every writer has three steps: `prepare` converts a batch on any thread, `write` takes the results in order, and `finish`
completes the file and returns notes for the user.
"""

from collections.abc import Iterable
from itertools import accumulate
from typing import IO, Any

import numpy as np

from convlet.data.cells import Cells, format_rows
from convlet.data.formulas import needs_escape
from convlet.data.table import ABSENT, Columns, to_json, typed_value
from convlet.support.messages import counted


class DelimitedWriter:
    """A writer of CSV or TSV. Unless `raw_cells` is set, it escapes cells that a spreadsheet would run as formulas."""

    def __init__(self, stream: IO[bytes], separator: str, names: list[str] | None, raw_cells: bool) -> None:
        self._stream = stream
        self._separator = separator
        self._raw_cells = raw_cells
        self._escaped_count = 0
        if names:
            self.write(self.prepare([[name] for name in names]))

    def prepare(self, columns: Columns) -> tuple[memoryview, int]:
        """Return the rows as bytes, and the number of cells that were escaped."""
        cells = [column if isinstance(column, Cells) else Cells.of(column) for column in columns]
        # The kernel takes one buffer. The columns of an input file share theirs, which is copied only once.
        buffers = {id(column.data): column.data for column in cells}
        buffer_starts = dict(zip(buffers, accumulate(map(len, buffers.values()), initial=0), strict=False))
        data = b"".join([*buffers.values(), b" "])
        shifts = np.array([[buffer_starts[id(column.data)]] for column in cells])
        starts = np.stack([column.starts for column in cells]) + shifts
        ends = np.stack([column.ends for column in cells]) + shifts
        escaped = np.zeros(starts.shape, bool) if self._raw_cells else needs_escape(data, starts, ends)
        return format_rows(data, starts, ends, escaped, self._separator), int(escaped.sum())

    def write(self, prepared: Any) -> None:
        data, escaped_count = prepared
        self._stream.write(data)
        self._escaped_count += escaped_count

    def finish(self) -> list[str]:
        if not self._escaped_count:
            return []
        cells = counted(self._escaped_count, "cell")
        return [f"Put ' before {cells} that a spreadsheet would run. --raw-cells turns that off."]


def _members(key: str, cells: Iterable[Any]) -> list[str]:
    """Return `key: value` for each cell, or an empty string for an absent one."""

    def encode(cell: Any) -> Any:
        if type(cell) in (int, float) and cell - cell == 0:  # For a finite number, `str` is faster than the encoder.
            return cell
        return to_json(typed_value(cell) if cell == cell else None)  # JSON has no NaN.

    return ["" if cell is ABSENT else f"{key}: {encode(cell)}" for cell in cells]


class JsonWriter:
    """A writer of JSON lines or, with `as_list`, of one list of objects."""

    def __init__(self, stream: IO[bytes], names: list[str], as_list: bool) -> None:
        self._stream = stream
        self._names = names
        self._as_list = as_list
        self._is_empty = True
        stream.write(b"[\n" * as_list)

    def prepare(self, columns: Columns) -> bytes:
        members = (_members(to_json(name), column) for name, column in zip(self._names, columns, strict=True))
        objects = [f"{{{', '.join(filter(None, row))}}}" for row in zip(*members, strict=True)]
        return ("," * self._as_list + "\n").join(objects).encode("utf-8", "backslashreplace")

    def write(self, prepared: Any) -> None:
        if prepared:
            self._stream.write(b",\n" * (not self._is_empty) + prepared if self._as_list else prepared + b"\n")
            self._is_empty = False

    def finish(self) -> list[str]:
        self._stream.write(b"\n]\n" * self._as_list)
        return []
