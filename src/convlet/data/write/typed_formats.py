"""Writers for Parquet and Excel workbooks. Both need to see all rows first, and spool them to a temporary file."""

import datetime
import io
import math
import tempfile
import traceback
from collections.abc import Sequence
from contextlib import redirect_stderr
from decimal import Decimal
from functools import cache
from itertools import chain
from typing import IO, Any

from convlet.data.read.spreadsheets.number_formats import general_number
from convlet.data.read.spreadsheets.sheet import MAX_ROWS
from convlet.data.table import ABSENT, MAX_COLUMNS, Columns, FormattedCell, to_text, typed_value
from convlet.errors import DataError
from convlet.support.messages import counted
from convlet.support.spool import ObjectSpool

MAX_CELL_LENGTH = 32_767
_ROW_GROUP_BYTES = 2**25
_DATE_FORMATS = {
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.date: "yyyy-mm-dd",
    datetime.time: "hh:mm:ss",
    datetime.timedelta: "[h]:mm:ss",
}


def _text(cell: Any) -> str:
    """Return the cell as valid Unicode. A lone surrogate, which JSON input can hold, becomes its JSON escape."""
    return to_text(cell).encode(errors="backslashreplace").decode()


class _SpoolingWriter:
    def __init__(self, stream: IO[bytes], names: list[str]) -> None:
        self._stream = stream
        self._names = list(map(_text, names))
        self._batches = ObjectSpool[list[list[Any]]]()

    def prepare(self, columns: Columns) -> list[list[Any]]:
        return [[None if cell is ABSENT else cell for cell in column] for column in columns]

    def write(self, prepared: Any) -> None:
        self._batches.append(prepared)


class ParquetWriter(_SpoolingWriter):
    """A writer of Parquet. The first columns have the Arrow `types`, and the others' types are inferred."""

    def __init__(self, stream: IO[bytes], names: list[str], types: Sequence[Any]) -> None:
        import pyarrow.parquet

        super().__init__(stream, names)
        self._arrow, self._types = pyarrow, types
        self._conversion_errors = pyarrow.ArrowException, OverflowError, UnicodeError

    def prepare(self, columns: Columns) -> list[list[Any]]:
        return [[None if cell is ABSENT else typed_value(cell) for cell in column] for column in columns]

    def _common_type(self, batch_types: list[Any]) -> Any:
        """Return the type that fits every batch of a column, or else the string type."""
        arrow = self._arrow
        try:
            schemas = [arrow.schema([("", dtype)]) for dtype in {arrow.null(), *batch_types}]
            dtype = arrow.unify_schemas(schemas, promote_options="permissive").types[0]
        except self._conversion_errors:
            return arrow.string()
        # Objects need not share their keys, so they are kept as JSON.
        return arrow.string() if "struct" in str(dtype) or dtype == arrow.null() else dtype

    def _infer_type(self, cells: Sequence[Any]) -> Any:
        python_types = set(map(type, cells))
        try:
            # Arrow would take true for 1.0.
            is_text = str in python_types or (bool in python_types and len(python_types - {type(None)}) > 1)
            return self._arrow.string() if is_text else self._arrow.array(cells).type
        except self._conversion_errors:
            return self._arrow.string()

    def _to_array(self, cells: Sequence[Any], dtype: Any) -> Any:
        try:
            if dtype != self._arrow.string() or set(map(type, cells)) <= {str, type(None)}:
                return self._arrow.array(cells, dtype)
        except self._conversion_errors:
            pass
        return self._arrow.array([None if cell is None else _text(cell) for cell in cells], "string").cast(dtype)

    def finish(self) -> list[str]:
        arrow = self._arrow
        n_known = len(self._types)
        batch_types = [list(map(self._infer_type, columns[n_known:])) for columns in self._batches]
        n_inferred = len(self._names) - n_known
        inferred = (self._common_type([types[column] for types in batch_types]) for column in range(n_inferred))
        schema = arrow.schema(zip(self._names, [*self._types, *inferred], strict=True))
        row_group = []
        with arrow.parquet.ParquetWriter(self._stream, schema) as writer:
            for count, columns in enumerate(self._batches, 1):
                row_group.append(arrow.record_batch(list(map(self._to_array, columns, schema.types)), schema))
                if count == len(self._batches) or sum(batch.nbytes for batch in row_group) > _ROW_GROUP_BYTES:
                    writer.write_table(arrow.Table.from_batches(row_group))
                    row_group.clear()
        return []


class _FullPrecisionFloat(float):
    """A float that is formatted with all its digits. xlsxwriter asks for 16, and a float may need 17."""

    def __format__(self, _: str) -> str:
        return repr(float(self))


def _is_exact_in_excel(cell: Any) -> bool:
    """Return whether the cell is a number that survives Excel's 15 digits, which a long id does not."""
    if type(cell) is float:
        return math.isfinite(cell) and general_number(cell) == cell
    return type(cell) in (int, Decimal) and len(str(cell)) <= 15


class WorkbookWriter(_SpoolingWriter):
    """A writer of an xlsx workbook with one sheet."""

    _rows = 1  # The header is one.

    def write(self, prepared: Any) -> None:
        self._rows += len(prepared[0])
        if self._rows > MAX_ROWS or len(prepared) > MAX_COLUMNS:
            raise DataError(
                f"A sheet holds at most {MAX_ROWS - 1:,} rows under its header, and {MAX_COLUMNS:,} columns. "
                "Write these to a .csv or .parquet file."
            )
        super().write(prepared)

    def _fill_sheet(self, book: Any) -> list[int]:
        """Add the sheet to the workbook, and return the row number of each cell that had to be truncated."""
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        style = cache(lambda number_format: book.add_format({"num_format": number_format}))
        rows = (row for columns in self._batches for row in zip(*columns, strict=True))
        truncated = []
        for row, cells in enumerate(chain([self._names], rows)):
            # An empty row, or an empty first column, would be lost without one explicit cell.
            if all(cell is None or cell == "" for cell in (cells if row else cells[:1])):
                sheet.write_string(row, 0, "")
            for column, cell in enumerate(cells):
                cell_type = type(cell)
                if type(value := typed_value(cell)) is bool:
                    sheet.write_boolean(row, column, value)
                elif cell_type is FormattedCell and cell.value is not None:
                    sheet.write_number(row, column, _FullPrecisionFloat(cell.value), style(cell.number_format))
                elif _is_exact_in_excel(cell):
                    sheet.write_number(row, column, _FullPrecisionFloat(cell))
                elif cell_type in _DATE_FORMATS and getattr(cell, "year", 1901) > 1900:
                    sheet.write_datetime(row, column, cell, style(_DATE_FORMATS[cell_type]))
                elif (text := _text(cell)) and sheet.write_string(row, column, text):
                    truncated.append(row + 1)
        return truncated

    def finish(self) -> list[str]:
        import xlsxwriter

        with tempfile.TemporaryDirectory(prefix="convlet-") as temp_dir:
            options = {"constant_memory": True, "tmpdir": temp_dir, "remove_timezone": True, "use_zip64": True}
            book = xlsxwriter.Workbook(self._stream, options)
            truncated = self._fill_sheet(book)
            try:
                book.close()
            except xlsxwriter.exceptions.FileCreateError as error:
                # xlsxwriter leaves its archive open, whose finaliser would fail too and print a traceback.
                with redirect_stderr(io.StringIO()):
                    traceback.clear_frames(error.args[0].__traceback__)
                raise error.args[0] from None
        if not truncated:
            return []
        return [
            f"Warning: {counted(len(truncated), 'cell')} had to be truncated at Excel's {MAX_CELL_LENGTH:,} "
            f"characters, the first in row {truncated[0]}. A .csv or .parquet file keeps them whole."
        ]
