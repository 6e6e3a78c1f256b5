"""Excel and OpenDocument workbooks: each cell as the spreadsheet shows it, from the one sheet that holds the data."""

import os
import zipfile
from collections.abc import Callable
from itertools import islice
from typing import IO
from xml.parsers.expat import ExpatError

from convlet.data.read.archives import opened
from convlet.data.read.contents import Column
from convlet.data.read.foreign import refusal
from convlet.data.read.grid import table_of_grid
from convlet.data.read.header import TITLE_ROWS
from convlet.data.read.names import TEXT_NAMES, plain
from convlet.data.read.source import MAX_EXPANSION, Source
from convlet.data.read.spreadsheets.ods import ods_sheets
from convlet.data.read.spreadsheets.sheet import Sheet
from convlet.data.read.spreadsheets.xls import xls_sheets
from convlet.data.read.spreadsheets.xlsx import xlsx_sheets
from convlet.data.table import ReadOptions, Table, blocks_of, spelled
from convlet.errors import DataError
from convlet.support.messages import first_few

OLD_WORKBOOK = b"\xd0\xcf\x11\xe0"
_OTHER_DOCUMENTS = {
    "word/document.xml": "a Word document",
    "ppt/presentation.xml": "a PowerPoint presentation",
    "xl/workbook.bin": "a binary workbook (xlsb)",
}
_SAMPLED_ROWS = 100


def _sheets(source: Source, stream: IO[bytes], is_wanted: Callable[[str, bool], bool]) -> list[Sheet]:
    too_large = DataError(f"{source.name} unpacks to over {MAX_EXPANSION} times its size. Save the sheet as CSV.")
    if source.start(len(OLD_WORKBOOK)) == OLD_WORKBOOK:
        if stream.seek(0, os.SEEK_END) > source.most_unpacked:
            raise too_large
        stream.seek(0)
        return xls_sheets(source, stream.read(), is_wanted)
    with zipfile.ZipFile(stream) as archive:
        parts = archive.namelist()
        if kind := next((kind for part, kind in _OTHER_DOCUMENTS.items() if part in parts), None):
            raise refusal(source.name, kind)
        if sum(entry.file_size for entry in archive.filelist) > source.most_unpacked:
            raise too_large
        return (xlsx_sheets if "[Content_Types].xml" in parts else ods_sheets)(source, archive, is_wanted)


def _holds_data(sheet: Sheet, wanted: ReadOptions) -> bool:
    """Whether the sheet has a column of texts, by its name or by being prose beside other columns. Notes have not."""
    rows, names = [cells for _, cells in islice(sheet.rows(), _SAMPLED_ROWS)], set().union(*TEXT_NAMES)
    names.update(plain(name) for name in wanted.texts if not name.isdecimal())
    if any(plain(spelled(cell)[:100]) in names for cells in rows[:-1][:TITLE_ROWS] for cell in cells):
        return True
    columns = [column for cells in zip(*rows, strict=True) if len((column := Column(cells)).cells) > 1]
    return len(columns) > 1 and any(column.is_prose for column in columns)


def read_workbook(source: Source, wanted: ReadOptions) -> Table:
    names = []

    def is_wanted(name: str, is_visible: bool) -> bool:
        names.append(name)
        return plain(name) == plain(wanted.sheet) if wanted.sheet else is_visible

    with opened(source) as stream:
        try:
            sheets = [sheet for sheet in _sheets(source, stream, is_wanted) if sheet.height]
        except DataError:
            raise
        except (ValueError, LookupError, ExpatError) as error:
            remedy = "Save it again without any password, or as CSV"
            raise DataError(f"Cannot read the workbook {source.name} ({error}). {remedy}.") from None
    if not sheets and not wanted.sheet:
        raise DataError(f"{source.name} is empty. Give a file with at least one text.")
    chosen = [sheet for sheet in sheets if sheet.name == wanted.sheet or len(sheets) == 1]
    chosen = chosen or [sheet for sheet in sheets if _holds_data(sheet, wanted)] or sheets
    if len(chosen) != 1:
        fault = "it is not clear which sheet to read" if chosen else f"no sheet {wanted.sheet!r} has any rows"
        listed = first_few([sheet.name for sheet in chosen] or names, 50)
        raise DataError(f"{source.name}: {fault}. Choose with --sheet NAME. The sheets: {listed}.")
    [sheet] = chosen
    table = table_of_grid(
        source.name, f"the sheet {sheet.name!r} of a workbook", blocks_of(sheet.rows()), wanted, "row"
    )
    table.typed_labels = False
    if others := [other.name for other in sheets if other is not sheet]:
        table.notes.append(f"Sheets left out: {first_few(others)}.")
    return table
