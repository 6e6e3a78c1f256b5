"""Writing rows as CSV, TSV or JSON, as they come."""

from collections.abc import Iterable
from typing import IO, Any

import numpy as np

from convlet.data.cells import Cells, join
from convlet.data.formulas import needs_guard
from convlet.data.table import ABSENT, Columns, as_json, typed
from convlet.support.arrays import offsets_of
from convlet.support.messages import counted


class DelimitedWriter:
    """A cell that a spreadsheet would run as a formula gets a leading apostrophe, unless `raw_cells`."""

    def __init__(self, stream: IO[bytes], separator: str, names: list[str] | None, raw_cells: bool) -> None:
        self._stream, self._separator, self._raw_cells, self._guarded = stream, separator, raw_cells, 0
        if names:
            self.put(self.prepare([[name] for name in names]))

    def prepare(self, columns: Columns) -> tuple[memoryview, int]:
        cells = [column if isinstance(column, Cells) else Cells.of(column) for column in columns]
        parts = {id(column.data): column.data for column in cells}  # The columns of one file share theirs.
        firsts = dict(zip(parts, offsets_of(np.array([*map(len, parts.values())])), strict=False))
        data, shifts = b"".join([*parts.values(), b" "]), np.array([[firsts[id(column.data)]] for column in cells])
        starts, ends = np.stack([c.starts for c in cells]) + shifts, np.stack([c.ends for c in cells]) + shifts
        guarded = np.zeros(starts.shape, bool) if self._raw_cells else needs_guard(data, starts, ends)
        return join(data, starts, ends, guarded, self._separator), int(guarded.sum())

    def put(self, prepared: Any) -> None:
        self._stream.write(prepared[0])
        self._guarded += prepared[1]

    def finish(self) -> list[str]:
        note = (
            f"Put ' before {counted(self._guarded, 'cell')} that a spreadsheet would run. --raw-cells turns that off."
        )
        return [note] if self._guarded else []


def _members(key: str, cells: Iterable[Any]) -> list[str]:
    """An absent cell gives an empty string."""

    def written(cell: Any) -> Any:
        if type(cell) in (int, float) and cell - cell == 0:  # The encoder takes longer to start than to write one.
            return cell
        return as_json(typed(cell) if cell == cell else None)  # JSON has no NaN.

    return ["" if cell is ABSENT else f"{key}: {written(cell)}" for cell in cells]


class JsonWriter:
    """JSON lines or, with `as_list`, one list of objects."""

    def __init__(self, stream: IO[bytes], names: list[str], as_list: bool) -> None:
        self._stream, self._names, self._as_list, self._is_empty = stream, names, as_list, True
        stream.write(b"[\n" * as_list)

    def prepare(self, columns: Columns) -> bytes:
        members = (_members(as_json(name), column) for name, column in zip(self._names, columns, strict=True))
        objects = [f"{{{', '.join(filter(None, row))}}}" for row in zip(*members, strict=True)]
        return ("," * self._as_list + "\n").join(objects).encode("utf-8", "backslashreplace")

    def put(self, prepared: Any) -> None:
        if prepared:
            self._stream.write(b",\n" * (not self._is_empty) + prepared if self._as_list else prepared + b"\n")
            self._is_empty = False

    def finish(self) -> list[str]:
        self._stream.write(b"\n]\n" * self._as_list)
        return []
