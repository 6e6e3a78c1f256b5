"""Writing rows as Parquet or as an Excel workbook. Both have to see all rows first, which wait in a scratch file."""

import datetime
import math
import pickle
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import cache
from itertools import chain
from pathlib import Path
from typing import IO, Any

from convlet.data.read.spreadsheets.number_formats import general
from convlet.data.read.spreadsheets.sheet import MAX_ROWS
from convlet.data.table import ABSENT, MAX_COLUMNS, Columns, Displayed, spelled, typed
from convlet.errors import DataError
from convlet.support.messages import counted

MAX_CELL_LENGTH = 32_767
_GROUP_BYTES = 2**25
_DATE_FORMATS = {
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.date: "yyyy-mm-dd",
    datetime.time: "hh:mm:ss",
    datetime.timedelta: "[h]:mm:ss",
}


def _text(cell: Any) -> str:
    """A lone surrogate, which JSON input can hold, comes out as its JSON escape."""
    return spelled(cell).encode(errors="backslashreplace").decode()


class _WaitingRows:
    def __init__(self, stream: IO[bytes], scratch: Path, names: list[str]) -> None:
        self._stream, self._scratch, self._names, self._batches = stream, scratch, list(map(_text, names)), 0

    def prepare(self, columns: Columns) -> list[list[Any]]:
        return [[None if cell is ABSENT else cell for cell in column] for column in columns]

    def put(self, prepared: Any) -> None:
        with (self._scratch / "rows").open("ab") as waiting:
            pickle.dump(prepared, waiting)
        self._batches += 1

    def _written(self) -> Iterator[list[list[Any]]]:
        with (self._scratch / "rows").open("a+b") as waiting:
            waiting.seek(0)
            yield from (pickle.load(waiting) for _ in range(self._batches))


class ParquetWriter(_WaitingRows):
    """The first columns have the Arrow `types`. Another has the type that fits all its cells, or else is text."""

    def __init__(self, stream: IO[bytes], scratch: Path, names: list[str], types: Sequence[Any]) -> None:
        import pyarrow.parquet

        super().__init__(stream, scratch, names)
        self._arrow, self._types = pyarrow, types
        self._faults = pyarrow.ArrowException, OverflowError, UnicodeError

    def prepare(self, columns: Columns) -> list[list[Any]]:
        return [[None if cell is ABSENT else typed(cell) for cell in column] for column in columns]

    def _type_of(self, batches: list[Any]) -> Any:
        arrow = self._arrow
        try:
            schemas = [arrow.schema([("", kind)]) for kind in {arrow.null(), *batches}]
            kind = arrow.unify_schemas(schemas, promote_options="permissive").types[0]
        except self._faults:
            return arrow.string()
        # Objects need not share their keys, so they are kept as JSON.
        return arrow.string() if "struct" in str(kind) or kind == arrow.null() else kind

    def _inferred(self, cells: Sequence[Any]) -> Any:
        kinds = set(map(type, cells))
        try:
            # Arrow would take true for 1.0.
            is_text = str in kinds or (bool in kinds and len(kinds - {type(None)}) > 1)
            return self._arrow.string() if is_text else self._arrow.array(cells).type
        except self._faults:
            return self._arrow.string()

    def _array(self, cells: Sequence[Any], kind: Any) -> Any:
        try:
            if kind != self._arrow.string() or set(map(type, cells)) <= {str, type(None)}:
                return self._arrow.array(cells, kind)
        except self._faults:
            pass
        return self._arrow.array([None if cell is None else _text(cell) for cell in cells], "string").cast(kind)

    def finish(self) -> list[str]:
        arrow, known = self._arrow, len(self._types)
        found = [list(map(self._inferred, columns[known:])) for columns in self._written()]
        others = (self._type_of([kinds[column] for kinds in found]) for column in range(len(self._names) - known))
        schema, group = arrow.schema(zip(self._names, [*self._types, *others], strict=True)), []
        with arrow.parquet.ParquetWriter(self._stream, schema) as writer:
            for count, columns in enumerate(self._written(), 1):
                group.append(arrow.record_batch(list(map(self._array, columns, schema.types)), schema))
                if count == self._batches or sum(batch.nbytes for batch in group) > _GROUP_BYTES:
                    writer.write_table(arrow.Table.from_batches(group))
                    group.clear()
        return []


class _AllDigits(float):
    """xlsxwriter formats a number with 16 digits, and a float may need 17."""

    def __format__(self, _: str) -> str:
        return repr(float(self))


def _is_shown_exactly(cell: Any) -> bool:
    """Whether the cell is a number that a sheet keeps. Excel has 15 digits, which would change a long id."""
    if type(cell) is float:
        return math.isfinite(cell) and general(cell) == cell
    return type(cell) in (int, Decimal) and len(str(cell)) <= 15


class WorkbookWriter(_WaitingRows):
    _rows = 1

    def put(self, prepared: Any) -> None:
        self._rows += len(prepared[0])
        if self._rows > MAX_ROWS or len(prepared) > MAX_COLUMNS:
            raise DataError(
                f"A sheet holds at most {MAX_ROWS - 1:,} rows under its header, and {MAX_COLUMNS:,} columns. "
                "Write these to a .csv or .parquet file."
            )
        super().put(prepared)

    def finish(self) -> list[str]:
        import xlsxwriter

        options = {"constant_memory": True, "tmpdir": self._scratch, "remove_timezone": True, "use_zip64": True}
        book, cut = xlsxwriter.Workbook(self._stream, options), []
        sheet, style = book.add_worksheet(), cache(lambda number_format: book.add_format({"num_format": number_format}))
        sheet.freeze_panes(1, 0)
        rows = (row for columns in self._written() for row in zip(*columns, strict=True))
        for row, cells in enumerate(chain([self._names], rows)):
            # With no cell at all in it, a row or the first column would not be one.
            if all(cell is None or cell == "" for cell in (cells if row else cells[:1])):
                sheet.write_string(row, 0, "")
            for column, cell in enumerate(cells):
                kind = type(cell)
                if type(value := typed(cell)) is bool:
                    sheet.write_boolean(row, column, value)
                elif kind is Displayed and cell.value is not None:
                    sheet.write_number(row, column, _AllDigits(cell.value), style(cell.number_format))
                elif _is_shown_exactly(cell):
                    sheet.write_number(row, column, _AllDigits(cell))
                elif kind in _DATE_FORMATS and getattr(cell, "year", 1901) > 1900:
                    sheet.write_datetime(row, column, cell, style(_DATE_FORMATS[kind]))
                elif (text := _text(cell)) and sheet.write_string(row, column, text):
                    cut.append(row + 1)
        try:
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None
        return [
            f"Warning: {counted(len(cut), 'cell')} had to be cut at Excel's {MAX_CELL_LENGTH:,} characters, "
            f"the first in row {row}. A .csv or .parquet file keeps them whole."
            for row in cut[:1]
        ]
