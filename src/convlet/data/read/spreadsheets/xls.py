"""Reading the binary workbooks of Excel 97 to 2003."""

import io
import math
from typing import Any

from convlet.data.read.source import DataSource
from convlet.data.read.spreadsheets.sheet import Sheet, SheetFilter, boolean_cell, error_cell

_SHORT_DATES = 14, 22  # xlrd gives these in the American style.


def xls_sheets(source: DataSource, data: bytes, sheet_filter: SheetFilter) -> list[Sheet]:
    import xlrd

    try:
        book = xlrd.open_workbook(file_contents=data, logfile=io.StringIO(), formatting_info=True, ragged_rows=True)
    except MemoryError:
        raise
    except Exception as error:  # xlrd meets a damaged file with errors of every kind.
        raise ValueError(error) from None

    def value(cell: Any) -> Any:
        if cell.ctype == xlrd.XL_CELL_BOOLEAN:
            return boolean_cell(bool(cell.value))
        if cell.ctype == xlrd.XL_CELL_ERROR:
            return error_cell(xlrd.error_text_from_code[cell.value])
        if cell.ctype == xlrd.XL_CELL_TEXT or not math.isfinite(cell.value):
            return str(cell.value)
        key = book.xf_list[cell.xf_index].format_key
        code = book.format_map[key].format_str if key in book.format_map and key not in _SHORT_DATES else None
        return float(cell.value), code or key

    sheets = []
    for worksheet in book.sheets():
        if sheet_filter(worksheet.name, not worksheet.visibility):
            sheets.append(sheet := Sheet(source, worksheet.name, bool(book.datemode)))
            for number, row in enumerate(worksheet.get_rows(), 1):
                sheet.add(number, {column: value(cell) for column, cell in enumerate(row) if cell.value != ""})
            for top, bottom, left, _ in worksheet.merged_cells:
                sheet.merge_down(top + 1, left, bottom)
    return sheets
