"""Cells as spans of UTF-8 bytes, and the kernels that take them from delimited text and put them back.

`csv` spends four times as long on a row as a model does, and holds the GIL throughout. These follow its strict rules.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from convlet.data.table import Block, is_header, spelled
from convlet.kernels.jit import kernel
from convlet.support.arrays import offsets_of
from convlet.text.strings import Joined

NO_BYTE = 0xFF  # UTF-8 never has it.
QUOTE = ord('"')
_CR, _LF, _TAB, _SPACE, _APOSTROPHE = b"\r\n\t '"


@kernel
def _gather(data: np.ndarray, starts: np.ndarray, ends: np.ndarray, out: np.ndarray, offsets: np.ndarray) -> None:
    """Put the cells end to end. `offsets` counts characters."""
    size = np.uint64(0)
    for cell in range(len(starts)):
        start, length, characters = np.uint64(starts[cell]), np.uint64(ends[cell] - starts[cell]), np.int32(0)
        for at in range(length):
            out[size + at] = data[start + at]
            characters = np.int32(characters + (data[start + at] & 0xC0 != 0x80))
        size += length
        offsets[cell + 1] = offsets[cell] + characters


@dataclass(frozen=True)
class Cells:
    """Cell i is spelled `data[starts[i]:ends[i]]`. Its value is `values[i]` or, without those, that text."""

    data: bytes
    starts: np.ndarray
    ends: np.ndarray
    values: np.ndarray | None = None

    @staticmethod
    def of(values: Iterable[Any]) -> "Cells":
        values = np.fromiter(values, object)
        # A lone surrogate, which JSON input can hold, comes out as its JSON escape.
        parts = [spelled(value).encode("utf-8", "backslashreplace") for value in values]
        offsets = offsets_of(np.fromiter(map(len, parts), np.int64, len(parts)))
        return Cells(b"".join(parts), offsets[:-1], offsets[1:], values)

    def take(self, places: Any) -> "Cells":
        return Cells(
            self.data, self.starts[places], self.ends[places], None if self.values is None else self.values[places]
        )

    def joined(self) -> Joined:
        out, offsets = np.empty(int((self.ends - self.starts).sum()), np.uint8), np.zeros(len(self) + 1, np.int64)
        _gather(np.frombuffer(self.data, np.uint8), self.starts.copy(), self.ends.copy(), out, offsets)
        return Joined(str(out.data, "utf-8"), offsets)

    def __len__(self) -> int:
        return len(self.starts)

    def __iter__(self) -> Iterator[Any]:
        if self.values is not None:
            return iter(self.values)
        data = self.data
        return iter(
            [data[start:end].decode() for start, end in zip(self.starts.tolist(), self.ends.tolist(), strict=True)]
        )


class SplitBlock(Block):
    """Row i has the cells from `offsets[i]` to `offsets[i + 1]`. Strings are made only of those that are asked for."""

    def __init__(self, numbers: list[int], cells: Cells, offsets: np.ndarray) -> None:
        self.numbers, self.cells, self._offsets = numbers, cells, offsets

    @cached_property
    def rows(self) -> list[list[Any]]:  # type: ignore[override]
        cells = list(self.cells)
        return [cells[start:end] for start, end in pairwise(self._offsets.tolist())]

    @property
    def greatest_width(self) -> int:
        return int(np.diff(self._offsets).max(initial=0))

    def has_width(self, width: int) -> bool:
        return bool((np.diff(self._offsets) == width).all())

    def columns(self) -> list[Any]:
        width = int(self._offsets[1])
        return [self.cells.take(slice(column, None, width)) for column in range(width)]

    def rows_equal_to(self, header: list[str]) -> set[int]:
        # Comparing a column's lengths and bytes at once leaves next to no row to make strings of.
        width, data, rows = len(header), np.frombuffer(self.cells.data, np.uint8), np.arange(len(self.numbers))
        for column in width - 1, 1:
            name, cells = np.frombuffer(header[column].encode(), np.uint8), self.cells.take(rows * width + column)
            fits = cells.ends - cells.starts == len(name)
            rows = rows[fits][(data[cells.starts[fits, None] + np.arange(len(name))] == name).all(axis=1)]
        found = ((row, list(self.cells.take(slice(row * width, (row + 1) * width)))) for row in rows.tolist())
        return {self.numbers[row] for row, cells in found if is_header(cells, header)}

    @property
    def spans_lines(self) -> bool:
        """Whether any cell holds a line break."""
        return b"\n" in self.cells.data or b"\r" in self.cells.data

    def widths(self) -> np.ndarray:
        """The number of cells in each row that is not an empty line."""
        widths, sizes = np.diff(self._offsets), self.cells.ends - self.cells.starts
        return widths[(widths > 1) | (sizes[self._offsets[:-1]] > 0)]


@kernel
def _split(
    data: np.ndarray,
    separator: int,
    quote: int,
    spaced: bool,
    out: np.ndarray,
    cell_ends: np.ndarray,
    row_ends: np.ndarray,
    lines: np.ndarray,
) -> tuple[int, np.int64, np.int64]:
    """`data` ends with a line's end. Return the number of whole rows, where they end, and where the reading stopped."""
    at = size = np.uint64(0)
    one, end = np.uint64(1), np.uint64(len(data))
    rows = cells = line = cell_ends[0] = row_ends[0] = lines[0] = 0
    done = at
    while at < end:
        while spaced and data[at] == _SPACE:
            at += one
        if data[at] == quote:
            at += one
            while at < end and (data[at] != quote or data[at + one] == quote):
                out[size] = data[at]
                line += data[at] == _LF or (data[at] == _CR and (at + one == end or data[at + one] != _LF))
                at += one + np.uint64(data[at] == quote)
                size += one
            if at == end:
                break
            at += one
        else:
            while data[at] != separator and data[at] != _LF and data[at] != _CR:
                out[size] = data[at]
                at, size = at + one, size + one
        cells += 1
        cell_ends[cells] = size
        if data[at] == _LF or data[at] == _CR:
            at += one + np.uint64(data[at] == _CR and at + one < end and data[at + one] == _LF)
            rows, line, done = rows + 1, line + 1, at
            row_ends[rows], lines[rows] = cells, line
        elif data[at] == separator:
            at += one
        else:
            break
    return rows, np.int64(done), np.int64(at)


def split(data: bytes, separator: int, quote: int, spaced: bool, line: int) -> tuple[SplitBlock, int, bytes, bool]:
    """The whole rows of `data`, which starts on `line`. Then the next line's number, the bytes that are left, and
    whether those are faulty and not just unfinished. With `spaced`, the spaces before a cell are dropped."""
    data = data if data.endswith((b"\n", b"\r")) else data + b"\n"
    out, (cell_ends, row_ends, lines) = np.empty(len(data), np.uint8), np.empty((3, len(data) + 1), np.int32)
    spaced = spaced and separator != _SPACE
    rows, done, stop = _split(np.frombuffer(data, np.uint8), separator, quote, spaced, out, cell_ends, row_ends, lines)
    ends = cell_ends[: row_ends[rows] + 1].astype(np.int64)
    cells = Cells(out[: ends[-1]].tobytes(), ends[:-1], ends[1:])
    block = SplitBlock((lines[:rows].astype(np.int64) + line).tolist(), cells, row_ends[: rows + 1].copy())
    return block, line + int(lines[rows]), data[done:], bool(stop < len(data))


@kernel
def _join(
    data: np.ndarray, starts: np.ndarray, ends: np.ndarray, guarded: np.ndarray, separator: np.uint8, out: np.ndarray
) -> np.int64:
    size, one = np.uint64(0), np.uint64(1)
    for row in range(starts.shape[1]):
        # In TSV, the cells after a line break are all quoted, which tells such a row from lines with literal quotes.
        quotes_rest = False
        for column in range(len(starts)):
            first, is_special = size, quotes_rest
            start, end = np.uint64(starts[column, row]), np.uint64(ends[column, row])
            out[size] = _APOSTROPHE
            size += np.uint64(guarded[column, row])
            for at in range(end - start):
                byte = out[size + at] = data[start + at]
                is_special |= (byte == separator) | (byte == QUOTE) | (byte == _LF) | (byte == _CR)
            size += end - start
            if is_special:
                out[first], out[first + one] = QUOTE, _APOSTROPHE
                size = first + one + np.uint64(guarded[column, row])
                for at in range(start, end):
                    out[size] = out[size + one] = data[at]
                    quotes_rest |= (separator == _TAB) & ((data[at] == _LF) | (data[at] == _CR))
                    size += one + np.uint64(data[at] == QUOTE)
                out[size] = QUOTE
                size += one
            out[size] = separator
            size += one
        out[size - one] = _LF  # Not CRLF, so that `cut` and `sort` see no CR.
    return np.int64(size)


def join(data: bytes, starts: np.ndarray, ends: np.ndarray, guarded: np.ndarray, separator: str) -> memoryview:
    """The rows of some cells, whose arrays have the shape (columns, rows). A `guarded` cell gets an apostrophe."""
    out = np.empty(2 * int((ends - starts).sum()) + 4 * starts.size, np.uint8)
    return out[: _join(np.frombuffer(data, np.uint8), starts, ends, guarded, np.uint8(ord(separator)), out)].data
