"""Reading the sheet that holds the data of an Excel or OpenDocument workbook, with each cell as it is displayed."""

import os
import zipfile
from itertools import islice
from typing import IO
from xml.parsers.expat import ExpatError

from convlet.data.read.archives import open_archive
from convlet.data.read.column_sample import ColumnSample
from convlet.data.read.grid import table_from_grid
from convlet.data.read.header import TITLE_ROWS
from convlet.data.read.names import TEXT_NAMES, normalise_name
from convlet.data.read.source import MAX_EXPANSION, DataSource
from convlet.data.read.spreadsheets.ods import ods_sheets
from convlet.data.read.spreadsheets.sheet import Sheet, SheetFilter
from convlet.data.read.spreadsheets.xls import xls_sheets
from convlet.data.read.spreadsheets.xlsx import xlsx_sheets
from convlet.data.read.unsupported import unsupported_error
from convlet.data.table import ReadOptions, Table, empty_file_error, group_into_blocks, to_text
from convlet.errors import DataError
from convlet.support.messages import first_few

XLS_SIGNATURE = b"\xd0\xcf\x11\xe0"
_OTHER_DOCUMENTS = {
    "word/document.xml": "a Word document",
    "ppt/presentation.xml": "a PowerPoint presentation",
    "xl/workbook.bin": "a binary workbook (xlsb)",
}
_SAMPLED_ROWS = 100


def _sheets(source: DataSource, stream: IO[bytes], sheet_filter: SheetFilter) -> list[Sheet]:
    too_large = DataError(f"{source.name} unpacks to over {MAX_EXPANSION} times its size. Save the sheet as CSV.")
    if source.start(len(XLS_SIGNATURE)) == XLS_SIGNATURE:
        if stream.seek(0, os.SEEK_END) > source.max_unpacked_bytes:
            raise too_large
        stream.seek(0)
        return xls_sheets(source, stream.read(), sheet_filter)
    with zipfile.ZipFile(stream) as archive:
        parts = archive.namelist()
        if format := next((format for part, format in _OTHER_DOCUMENTS.items() if part in parts), None):
            raise unsupported_error(source.name, format)
        if sum(entry.file_size for entry in archive.filelist) > source.max_unpacked_bytes:
            raise too_large
        return (xlsx_sheets if "[Content_Types].xml" in parts else ods_sheets)(source, archive, sheet_filter)


def _holds_data(sheet: Sheet, options: ReadOptions) -> bool:
    """Return whether the sheet has a column of texts, by name or as prose beside other columns. Notes have none."""
    rows = [cells for _, cells in islice(sheet.rows(), _SAMPLED_ROWS)]
    names = set().union(*TEXT_NAMES)
    names.update(normalise_name(name) for name in options.texts if not name.isdecimal())
    if any(normalise_name(to_text(cell)[:100]) in names for cells in rows[:-1][:TITLE_ROWS] for cell in cells):
        return True
    columns = [column for cells in zip(*rows, strict=True) if len((column := ColumnSample(cells)).cells) > 1]
    return len(columns) > 1 and any(column.is_prose for column in columns)


def read_workbook(source: DataSource, options: ReadOptions) -> Table:
    names = []

    def sheet_filter(name: str, is_visible: bool) -> bool:
        names.append(name)
        return normalise_name(name) == normalise_name(options.sheet) if options.sheet else is_visible

    with open_archive(source) as stream:
        try:
            sheets = [sheet for sheet in _sheets(source, stream, sheet_filter) if sheet.height]
        except DataError:
            raise
        except (ValueError, LookupError, ExpatError) as error:
            remedy = "Save it again without any password, or as CSV"
            raise DataError(f"Cannot read the workbook {source.name} ({error}). {remedy}.") from None
    if not sheets and not options.sheet:
        raise empty_file_error(source.name)
    chosen = [sheet for sheet in sheets if sheet.name == options.sheet or len(sheets) == 1]
    chosen = chosen or [sheet for sheet in sheets if _holds_data(sheet, options)] or sheets
    if len(chosen) != 1:
        problem = "it is not clear which sheet to read" if chosen else f"no sheet {options.sheet!r} has any rows"
        listed = first_few([sheet.name for sheet in chosen] or names, 50)
        raise DataError(f"{source.name}: {problem}. Choose with --sheet NAME. The sheets: {listed}.")
    [sheet] = chosen
    table = table_from_grid(
        source.name, f"the sheet {sheet.name!r} of a workbook", group_into_blocks(sheet.rows()), options, "row"
    )
    table.typed_labels = False
    if others := [other.name for other in sheets if other is not sheet]:
        table.notes.append(f"Sheets left out: {first_few(others)}.")
    return table
