"""A sheet's cells, whatever file they came from."""

import pickle
from collections import defaultdict
from collections.abc import Iterator
from tempfile import SpooledTemporaryFile
from typing import Any

from convlet.data.read.source import Source
from convlet.data.read.spreadsheets.number_formats import displayed
from convlet.data.table import MAX_COLUMNS, Displayed, Row, check_width
from convlet.errors import DataError

MAX_ROWS, MAX_CELLS = 1_048_576, 100_000_000
_PAGE_CELLS, _MEMORY_BYTES = 20_000, 2**22

SparseRow = tuple[int, dict[int, Any]]  # A row's number from 1, and its cells by their columns from 0.


def boolean(value: bool) -> Displayed:
    return Displayed.of(str(value).upper(), value)


def error(name: str) -> Displayed:
    return Displayed.of(name, None)


class Sheet:
    """Only the cells that hold something are kept, in a temporary file, so a far corner costs nothing.

    A number is added as a tuple with its format, which is applied only if the sheet is read.
    A file gives its merged cells last, and its width only by its widest row. So all rows are added before any is read.
    """

    def __init__(self, source: Source, name: str, counts_from_1904: bool = False) -> None:
        self.name, self.height, self._source, self._counts_from_1904 = name, 0, source, counts_from_1904
        self._left, self._right, self._last_row = MAX_COLUMNS, -1, 0
        self._most_cells = min(MAX_CELLS, source.most_unpacked)
        self._merges = defaultdict[int, dict[int, int]](dict)  # For each first row and column, the last row.
        self._pages = SpooledTemporaryFile(_MEMORY_BYTES)  # noqa: SIM115 - It lasts as long as the sheet.
        self._page_starts, self._page, self._page_cells = list[int](), list[SparseRow](), 0

    def add(self, number: int, cells: dict[int, Any]) -> None:
        if not cells:
            return
        if not self._last_row < number <= MAX_ROWS:
            raise ValueError(f"row {number} is out of order, or past the end of a sheet")
        if min(cells) < self._left or max(cells) > self._right:
            self._left, self._right = min(self._left, *cells), max(self._right, *cells)
            check_width(self._source.name, self._right + 1)
        self.height, self._last_row = self.height + 1, number
        if self.height * (self._right - self._left + 1) > self._most_cells:
            raise DataError(
                f"{self._source.name}: the sheet {self.name!r} has over {self._most_cells:,} cells, as it reaches "
                f"column {self._right + 1:,} and row {number:,}. Delete any stray cells, or save it as CSV."
            )
        self._page.append((number, cells))
        self._page_cells += len(cells)
        if self._page_cells > _PAGE_CELLS:
            self._page_starts.append(self._pages.tell())
            pickle.dump(self._page, self._pages)
            self._page, self._page_cells = [], 0

    def merge_down(self, first_row: int, column: int, last_row: int) -> None:
        if last_row > first_row:
            self._merges[first_row][column] = last_row

    def _sparse_rows(self) -> Iterator[SparseRow]:
        for start in self._page_starts:
            self._pages.seek(start)
            yield from pickle.load(self._pages)
        yield from self._page

    def rows(self) -> Iterator[Row]:
        """A cell that is merged downwards counts in each of its rows. An empty row is one only in a single column."""
        width, previous, merged = self._right - self._left + 1, 0, dict[int, tuple[int, Any]]()
        for number, cells in self._sparse_rows():
            if previous and width == 1:
                yield from ((empty, [""]) for empty in range(previous + 1, number))
            row, previous = [""] * width, number
            if merged:
                merged = {column: own for column, own in merged.items() if own[0] >= number}
                cells = cells | {column: cell for column, (_, cell) in merged.items()}
            for column, last_row in self._merges[number].items() if number in self._merges else ():
                if column in cells:
                    merged[column] = last_row, cells[column]
            for column, cell in cells.items():
                is_number = type(cell) is tuple
                row[column - self._left] = displayed(cell[0], cell[1], self._counts_from_1904) if is_number else cell
            yield number, row
