"""CSV and TSV: the separator and the quoting."""

import re
from collections.abc import Iterator
from itertools import chain

from convlet.data import cells
from convlet.data.columns import header_names, plain
from convlet.data.header import TITLE_ROWS, table_of_grid
from convlet.data.source import Source
from convlet.data.table import MAX_ROW_LENGTH, Table, Wanted, check_width
from convlet.errors import DataError

_SEPARATORS = ",;\t|"
_NO_SEPARATOR = chr(cells.NO_BYTE)
_SNIFFED_CHARACTERS = 20_000
_EXCEL_HINT = re.compile(r'"?sep=([\t -~])"?\s*', re.IGNORECASE)
_SEPARATOR_NAMES = {",": "CSV", "\t": "TSV", ";": "CSV with semicolons", "|": "CSV with bars", _NO_SEPARATOR: "CSV"}


def header_separator(lines: list[str], wanted: Wanted) -> str | None:
    """The separator that an Excel hint or a header of familiar names gives away."""
    if hint := _EXCEL_HINT.fullmatch(lines[0]):
        return hint[1]
    names = header_names(wanted)
    best = None
    for line in lines[:TITLE_ROWS]:
        for separator in _SEPARATORS:
            found = [plain(cell.strip().strip('"')) for cell in line[:_SNIFFED_CHARACTERS].split(separator)]
            if len(found) > 1 and (familiar := len(names.intersection(found))):
                best = max(best or (0, ""), (familiar, separator), key=lambda found: found[0])
        if best and (best[0] > 1 or line is lines[0]):
            return best[1]
    return None


def has_lone_header(lines: list[str], wanted: Wanted) -> bool:
    return plain(lines[0].strip().strip('"')) in header_names(wanted)


def sniff_separator(lines: list[str]) -> str | None:
    import clevercsv  # Slow to import, and most files have a header that makes it needless.

    sample = []
    room = _SNIFFED_CHARACTERS
    for line in lines:
        sample.append(line.replace("\0", ""))
        if (room := room - len(line)) < 0:
            break
    dialect = clevercsv.Sniffer().sniff("".join(sample)[: 5 * _SNIFFED_CHARACTERS], delimiters=_SEPARATORS)
    return dialect.delimiter or None if dialect else None


def _records(source: Source, separator: str, quoted: bool) -> Iterator[cells.SplitBlock]:
    # People who type a table put a space after each comma. In any other file, a cell's spaces are its own.
    spaced = separator not in ("\t", _NO_SEPARATOR) and all(
        f"{separator} " in line for line in source.first_lines[:TITLE_ROWS] if separator in line
    )
    marks = ord(separator), cells.QUOTE if quoted else cells.NO_BYTE
    # A quoted cell may run on into the next block, so its row waits in `data` until that is twice as long.
    data, tried, line = b"", 0, 1
    for more in chain(source.blocks(), [""]):
        if line == 1 and not data and _EXCEL_HINT.fullmatch(hint := source.first_lines[0]):
            more, line = more.replace(hint, "", 1) or "\n", 2
        data += more.encode("utf-8", "backslashreplace")
        if not data or (more and len(data) < 2 * tried):
            continue
        block, line, data, is_faulty = cells.split(data, *marks, spaced, line)
        if is_faulty or (data and not more):
            raise DataError(
                f"{source.name}, line {line}: a quoted cell is not closed properly. "
                'Put quotes round the whole cell, and double each quote inside it: "a ""5"" star".'
            )
        if (tried := len(data)) >= MAX_ROW_LENGTH and len(data.decode()) >= MAX_ROW_LENGTH:
            raise DataError(
                f"{source.name}, line {line}: the row is over {MAX_ROW_LENGTH:,} characters long. "
                "Split it, or close any quote that it leaves open."
            )
        check_width(source.name, block.greatest_width)
        yield block


def _tabs_are_quoted(source: Source) -> bool:
    """Spreadsheets quote cells in TSV, and most other programs mean quotes literally. Only the whole file can tell."""
    try:
        for block in _records(source, "\t", quoted=True):
            # Lines that each have all their tabs are rows that two literal quotes have run together.
            found = block.cells if b"\t" in block.cells.data else ()
            if any("\t" in cell and ("\n" in cell or "\r" in cell) for cell in found):
                return False
    except DataError:
        return False
    return True


def read_delimited(source: Source, separator: str | None, wanted: Wanted) -> Table:
    """Without a separator, the file is one column."""
    separator = separator or _NO_SEPARATOR
    quoted = separator != "\t" or (any('"' in block for block in source.blocks()) and _tabs_are_quoted(source))
    name = _SEPARATOR_NAMES.get(separator, "CSV")
    return table_of_grid(source.name, name, _records(source, separator, quoted), wanted, separator=separator)
