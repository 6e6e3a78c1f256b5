"""Cells as spans of UTF-8 bytes, and the kernels that parse and write delimited text.

The kernels follow the strict rules of `csv`, which takes four times as long on a row as a model does and holds the GIL.
`pyarrow.csv` is no substitute: it accepts an unclosed quote, counts rows instead of lines, and quotes every string.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from convlet.data.table import Block, is_header, to_text
from convlet.kernels.integer_simd import trailing_zeros, where_equal
from convlet.kernels.jit import kernel
from convlet.kernels.simd_memory import load_integers, store_unmasked
from convlet.support.arrays import offsets_of
from convlet.text.strings import EncodedTexts

NO_BYTE = 0xFF  # It never occurs in UTF-8, so as a separator or a quote it matches nothing.
QUOTE = ord('"')
_STEP = 32  # Bytes at a time.
_CR, _LF, _TAB, _SPACE, _APOSTROPHE = b"\r\n\t '"


def _texts_of(values: list[Any]) -> list[str]:
    """Most columns are all strings, integers or blank, and need no Python call for each cell."""
    types = set(map(type, values))
    if types <= {str, type(None)}:
        return [value or "" for value in values]
    return list(map(str if types == {int} else to_text, values))


@dataclass(frozen=True)
class Cells:
    """A sequence of cells, in which cell i has the text `data[starts[i]:ends[i]]`.

    `starts`, `ends` and `values` have the shape (n_cells,). Iterating gives `values`, or the texts if that is None.
    """

    data: bytes
    starts: np.ndarray
    ends: np.ndarray
    values: np.ndarray | None = None

    @staticmethod
    def of(values: Iterable[Any]) -> "Cells":
        values = np.fromiter(values, object)
        texts = _texts_of(values.tolist())
        if (joined := "".join(texts)).isascii():
            data, lengths = joined.encode(), map(len, texts)
        else:  # A lone surrogate, which JSON input can hold, comes out as its JSON escape.
            parts = [text.encode("utf-8", "backslashreplace") for text in texts]
            data, lengths = b"".join(parts), map(len, parts)
        offsets = offsets_of(np.fromiter(lengths, np.int64, len(texts)))
        return Cells(data, offsets[:-1], offsets[1:], values)

    def take(self, indices: Any) -> "Cells":
        values = None if self.values is None else self.values[indices]
        return Cells(self.data, self.starts[indices], self.ends[indices], values)

    def texts(self) -> EncodedTexts:
        return EncodedTexts(self.data, self.starts, self.ends)

    def __len__(self) -> int:
        return len(self.starts)

    def __iter__(self) -> Iterator[Any]:
        if self.values is not None:
            return iter(self.values)
        data = self.data
        spans = zip(self.starts.tolist(), self.ends.tolist(), strict=True)
        return iter([data[start:end].decode() for start, end in spans])


class SpanBlock(Block):
    """A block whose cells are decoded only on demand. Row i has the cells `offsets[i]:offsets[i + 1]`."""

    def __init__(self, numbers: list[int], cells: Cells, offsets: np.ndarray) -> None:
        self.numbers, self.cells, self._offsets = numbers, cells, offsets

    @cached_property
    def rows(self) -> list[list[Any]]:  # type: ignore[override]
        cells = list(self.cells)
        return [cells[start:end] for start, end in pairwise(self._offsets.tolist())]

    @property
    def max_width(self) -> int:
        return int(np.diff(self._offsets).max(initial=0))

    def has_width(self, width: int) -> bool:
        return bool((np.diff(self._offsets) == width).all())

    def columns(self) -> list[Any]:
        width = int(self._offsets[1])
        return [self.cells.take(slice(column, None, width)) for column in range(width)]

    def repeated_headers(self, header: list[str]) -> set[int]:
        # Filtering on the lengths and bytes of two columns leaves almost no row to decode.
        width = len(header)
        data = np.frombuffer(self.cells.data, np.uint8)
        rows = np.arange(len(self.numbers))
        for column in width - 1, 1:
            name = np.frombuffer(header[column].encode(), np.uint8)
            cells = self.cells.take(rows * width + column)
            same_length = cells.ends - cells.starts == len(name)
            same_bytes = data[cells.starts[same_length, None] + np.arange(len(name))] == name
            rows = rows[same_length][same_bytes.all(axis=1)]
        decoded = ((row, list(self.cells.take(slice(row * width, (row + 1) * width)))) for row in rows.tolist())
        return {self.numbers[row] for row, cells in decoded if is_header(cells, header)}

    @property
    def has_line_breaks(self) -> bool:
        return b"\n" in self.cells.data or b"\r" in self.cells.data

    def widths(self) -> np.ndarray:
        """Return the number of cells in each row that is not an empty line."""
        widths, sizes = np.diff(self._offsets), self.cells.ends - self.cells.starts
        return widths[(widths > 1) | (sizes[self._offsets[:-1]] > 0)]


@kernel
def _copy_plain(data: np.ndarray, start: Any, end: Any, separator: Any, quote: int, out: np.ndarray, size: Any) -> Any:
    """Copy bytes to `out[size:]` until a separator, a quote or a line break, and return their number.

    This may also stop near the end of `data`, and may write `_STEP` bytes more.
    """
    count = np.uint64(0)
    while start + count + np.uint64(_STEP) <= np.uint64(len(data)) and start + count < end:
        block = load_integers(data, (start + count,), _STEP)
        store_unmasked(out, (size + count,), block)
        stops = where_equal(block, separator) | where_equal(block, quote) | where_equal(block, _LF)
        stops |= where_equal(block, _CR)
        count += np.uint64(trailing_zeros(stops | np.uint64(1 << _STEP)))
        if stops:
            break
    return min(count, end - start)


@kernel
def _parse_rows(
    data: np.ndarray,
    separator: int,
    quote: int,
    skip_spaces: bool,
    out: np.ndarray,
    cell_ends: np.ndarray,
    row_ends: np.ndarray,
    lines: np.ndarray,
) -> tuple[int, np.int64, np.int64]:
    """Unquote the cells of `data`, which ends with a line break, into `out`.

    Cell i ends at `cell_ends[i + 1]`. Row i ends before cell `row_ends[i + 1]`, and has `lines[i]` lines above it.
    Return the number of complete rows, the offset in `data` at which they end, and the offset at which parsing stopped.
    """
    i = size = np.uint64(0)
    one, end = np.uint64(1), np.uint64(len(data))
    rows = cells = line = cell_ends[0] = row_ends[0] = lines[0] = 0
    consumed = i
    while i < end:
        while skip_spaces and data[i] == _SPACE:
            i += one
        if data[i] == quote:
            i += one
            while i < end and (data[i] != quote or data[i + one] == quote):
                count = _copy_plain(data, i, end, quote, quote, out, size)
                if count:
                    i, size = i + count, size + count
                    continue
                out[size] = data[i]
                line += data[i] == _LF or (data[i] == _CR and (i + one == end or data[i + one] != _LF))
                i += one + np.uint64(data[i] == quote)
                size += one
            if i == end:
                break
            i += one
        else:
            count = _copy_plain(data, i, end, separator, separator, out, size)
            i, size = i + count, size + count
            while data[i] != separator and data[i] != _LF and data[i] != _CR:
                out[size] = data[i]
                i, size = i + one, size + one
        cells += 1
        cell_ends[cells] = size
        if data[i] == _LF or data[i] == _CR:
            i += one + np.uint64(data[i] == _CR and i + one < end and data[i + one] == _LF)
            rows, line, consumed = rows + 1, line + 1, i
            row_ends[rows], lines[rows] = cells, line
        elif data[i] == separator:
            i += one
        else:
            break
    return rows, np.int64(consumed), np.int64(i)


def parse_rows(
    data: bytes, separator: int, quote: int, skip_spaces: bool, first_line: int
) -> tuple[SpanBlock, int, bytes, bool]:
    """Parse the complete rows of `data`. With `skip_spaces`, the spaces before a cell are dropped.

    Return the rows, the next line's number, the remaining bytes, and whether those are malformed or just incomplete.
    """
    data = data if data.endswith((b"\n", b"\r")) else data + b"\n"
    skip_spaces = skip_spaces and separator != _SPACE
    out = np.empty(len(data), np.uint8)
    cell_ends, row_ends, lines = np.empty((3, len(data) + 1), np.int32)
    rows, consumed, stop = _parse_rows(
        np.frombuffer(data, np.uint8), separator, quote, skip_spaces, out, cell_ends, row_ends, lines
    )
    ends = cell_ends[: row_ends[rows] + 1].astype(np.int64)
    cells = Cells(out[: ends[-1]].tobytes(), ends[:-1], ends[1:])
    block = SpanBlock((lines[:rows].astype(np.int64) + first_line).tolist(), cells, row_ends[: rows + 1].copy())
    return block, first_line + int(lines[rows]), data[consumed:], bool(stop < len(data))


@kernel
def _format_rows(
    data: np.ndarray, starts: np.ndarray, ends: np.ndarray, escaped: np.ndarray, separator: np.uint8, out: np.ndarray
) -> np.int64:
    size, one = np.uint64(0), np.uint64(1)
    for row in range(starts.shape[1]):
        # In TSV, the cells after a line break are all quoted, which tells such a row from lines with literal quotes.
        quotes_rest = False
        for column in range(len(starts)):
            cell_start, needs_quotes = size, quotes_rest
            start, end = np.uint64(starts[column, row]), np.uint64(ends[column, row])
            out[size] = _APOSTROPHE
            size += np.uint64(escaped[column, row])
            for i in range(_copy_plain(data, start, end, separator, QUOTE, out, size), end - start):
                byte = out[size + i] = data[start + i]
                needs_quotes |= (byte == separator) | (byte == QUOTE) | (byte == _LF) | (byte == _CR)
            size += end - start
            if needs_quotes:
                out[cell_start], out[cell_start + one] = QUOTE, _APOSTROPHE
                size = cell_start + one + np.uint64(escaped[column, row])
                for i in range(start, end):
                    out[size] = out[size + one] = data[i]
                    quotes_rest |= (separator == _TAB) & ((data[i] == _LF) | (data[i] == _CR))
                    size += one + np.uint64(data[i] == QUOTE)
                out[size] = QUOTE
                size += one
            out[size] = separator
            size += one
        out[size - one] = _LF  # Not CRLF, so that `cut` and `sort` see no CR.
    return np.int64(size)


def format_rows(data: bytes, starts: np.ndarray, ends: np.ndarray, escaped: np.ndarray, separator: str) -> memoryview:
    """Return the cells as delimited text, with an apostrophe before the `escaped` ones.

    `starts`, `ends` and `escaped` have the shape (n_columns, n_rows).
    """
    out = np.empty(2 * int((ends - starts).sum()) + 4 * starts.size + _STEP, np.uint8)
    size = _format_rows(np.frombuffer(data, np.uint8), starts, ends, escaped, np.uint8(ord(separator)), out)
    return out[:size].data
