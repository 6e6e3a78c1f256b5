"""A sheet's cells, whatever file they came from."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

from convlet.data.read.source import DataSource
from convlet.data.read.spreadsheets.number_formats import format_number
from convlet.data.table import MAX_COLUMNS, FormattedCell, Row, check_width
from convlet.errors import DataError
from convlet.support.spool import ObjectSpool

MAX_ROWS, MAX_CELLS = 1_048_576, 100_000_000
_PAGE_CELLS = 20_000

SheetFilter = Callable[[str, bool], bool]  # Whether to read a sheet, given its name and whether it is visible.
SparseRow = tuple[int, dict[int, Any]]  # A row's number from 1, and its cells by their columns from 0.


def boolean_cell(value: bool) -> FormattedCell:
    return FormattedCell.of(str(value).upper(), value)


def error_cell(name: str) -> FormattedCell:
    return FormattedCell.of(name, None)


class Sheet:
    """A sparse grid of cells in a temporary file, so that a cell in a far corner costs nothing.

    A number is added as a tuple with its format, which is applied only if the sheet is read.
    A file gives its merged cells last, and its width only by its widest row. So all rows are added before any is read.
    """

    def __init__(self, source: DataSource, name: str, uses_1904_dates: bool = False) -> None:
        self.name = name
        self.height = 0  # The number of rows that are not empty.
        self._source = source
        self._uses_1904_dates = uses_1904_dates
        self._left, self._right = MAX_COLUMNS, -1
        self._last_row = 0
        self._max_cells = min(MAX_CELLS, source.max_unpacked_bytes)
        self._merges = defaultdict[int, dict[int, int]](dict)  # For each first row and column, the last row.
        self._full_pages = ObjectSpool[list[SparseRow]]()
        self._page: list[SparseRow] = []
        self._page_cells = 0

    def add(self, number: int, cells: dict[int, Any]) -> None:
        if not cells:
            return
        if not self._last_row < number <= MAX_ROWS:
            raise ValueError(f"row {number} is out of order, or past the end of a sheet")
        if min(cells) < self._left or max(cells) > self._right:
            self._left, self._right = min(self._left, *cells), max(self._right, *cells)
            check_width(self._source.name, self._right + 1)
        self.height, self._last_row = self.height + 1, number
        if self.height * (self._right - self._left + 1) > self._max_cells:
            raise DataError(
                f"{self._source.name}: the sheet {self.name!r} has over {self._max_cells:,} cells, as it reaches "
                f"column {self._right + 1:,} and row {number:,}. Delete any stray cells, or save it as CSV."
            )
        self._page.append((number, cells))
        self._page_cells += len(cells)
        if self._page_cells > _PAGE_CELLS:
            self._full_pages.append(self._page)
            self._page, self._page_cells = [], 0

    def merge_down(self, first_row: int, column: int, last_row: int) -> None:
        if last_row > first_row:
            self._merges[first_row][column] = last_row

    def rows(self) -> Iterator[Row]:
        """Yield dense rows, repeating a merged cell in each of its rows. Empty rows count only in a single column."""
        width = self._right - self._left + 1
        previous = 0
        merged: dict[int, tuple[int, Any]] = {}  # For each column with an open merge, its last row and its cell.
        for number, cells in chain(chain.from_iterable(self._full_pages), self._page):
            if previous and width == 1:
                yield from ((empty, [""]) for empty in range(previous + 1, number))
            row, previous = [""] * width, number
            if merged:
                merged = {column: merge for column, merge in merged.items() if merge[0] >= number}
                cells = cells | {column: cell for column, (_, cell) in merged.items()}
            for column, last_row in self._merges[number].items() if number in self._merges else ():
                if column in cells:
                    merged[column] = last_row, cells[column]
            for column, cell in cells.items():
                if type(cell) is tuple:
                    cell = format_number(cell[0], cell[1], self._uses_1904_dates)
                row[column - self._left] = cell
            yield number, row
