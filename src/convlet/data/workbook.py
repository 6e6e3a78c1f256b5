"""Excel and OpenDocument workbooks."""

from collections.abc import Iterator
from typing import Any

from convlet.data.columns import header_names, plain
from convlet.data.header import table_of_grid
from convlet.data.source import Source
from convlet.data.table import Row, Table, Wanted, blocks_of
from convlet.errors import DataError


def _rows(sheet: Any) -> Iterator[Row]:
    """A cell that is merged downwards counts in each of its rows."""
    top, left = sheet.start
    ends = {start: end[0] for start, end in sheet.merged_cell_ranges or () if end[0] > start[0]}
    columns, running = {column for _, column in ends}, dict[int, tuple[int, Any]]()
    for row, found in enumerate(sheet.iter_rows()):
        # Every number is stored as a float.
        cells = [
            int(cell) if type(cell) is float and cell.is_integer() and abs(cell) < 1e15 else cell for cell in found
        ]
        for column in columns & set(range(left, left + len(cells))) if ends else ():
            if (row, column) in ends:
                running[column] = ends[row, column], cells[column - left]
            elif row <= running.get(column, (-1,))[0]:
                cells[column - left] = running[column][1]
        if row >= top:
            yield row + 1, cells


def read_workbook(source: Source, wanted: Wanted) -> Table:
    import python_calamine as calamine

    tables: dict[str, Table] = {}
    try:
        with source.open() as stream:
            book = calamine.CalamineWorkbook.from_filelike(stream)
        sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == calamine.SheetTypeEnum.WorkSheet]
        for about in sheets:
            is_shown = about.visible == calamine.SheetVisibleEnum.Visible
            if (plain(wanted.sheet) == plain(about.name) if wanted.sheet else is_shown) and (
                sheet := book.get_sheet_by_name(about.name, load_merged_cells=True)
            ).height:
                format = f"the sheet {about.name!r} of a workbook"
                tables[about.name] = table_of_grid(source.name, format, blocks_of(_rows(sheet)), wanted, "row")
    except calamine.PasswordError:
        raise DataError(f"{source.name} is protected by a password. Save a copy without one.") from None
    except calamine.CalamineError as error:
        raise DataError(f"Cannot read the workbook {source.name} ({error}). Save it again, or as CSV.") from None
    if not tables and not wanted.sheet:
        raise DataError(f"{source.name} is empty. Give a file with at least one text.")
    names = header_names(wanted)
    familiar = {name: len(names.intersection(map(plain, table.columns))) for name, table in tables.items()}
    best = [name for name, count in familiar.items() if count == max(familiar.values())]
    if len(best) != 1:
        fault = "it is not clear which sheet holds the texts" if best else f"no sheet {wanted.sheet!r} has any rows"
        listed = ", ".join(repr(sheet.name) for sheet in sheets)
        raise DataError(f"{source.name}: {fault}. Choose with --sheet NAME. The sheets: {listed}.")
    tables[best[0]].typed_labels = False
    return tables[best[0]]
