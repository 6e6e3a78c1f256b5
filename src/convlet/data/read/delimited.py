"""CSV and TSV: the separator and the quoting."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from convlet.data import cells
from convlet.data.formulas import has_guard, needs_guard
from convlet.data.read.grid import table_of_grid
from convlet.data.read.header import TITLE_ROWS, is_short
from convlet.data.read.names import is_familiar, plain
from convlet.data.read.source import Source
from convlet.data.table import MAX_ROW_LENGTH, ReadOptions, Table, check_width
from convlet.errors import DataError

_SEPARATORS = ",;\t|"
_NO_SEPARATOR = chr(cells.NO_BYTE)
_SNIFFED_CHARACTERS = 20_000
_EXCEL_HINT = re.compile(r'"?sep=([\t -~])"?\s*', re.IGNORECASE)
_QUOTED = re.compile(r'"[^"]*"')
_SEPARATOR_NAMES = {",": "CSV", "\t": "TSV", ";": "CSV with semicolons", "|": "CSV with bars", _NO_SEPARATOR: "CSV"}


def _is_name(cell: str, wanted: ReadOptions) -> bool:
    named = (plain(name) for name in (*wanted.texts, *wanted.labels) if not name.isdecimal())
    return is_familiar(cell) or plain(cell) in named


def header_separator(lines: list[str], wanted: ReadOptions) -> str | None:
    """The separator that an Excel hint or a header of familiar names gives away."""
    if hint := _EXCEL_HINT.fullmatch(lines[0]):
        return hint[1]

    def evidence(line: str, separator: str) -> int:
        """One familiar name counts only in a first line that has no sentence."""
        parts = [part.strip().strip('"') for part in line[-_SNIFFED_CHARACTERS:].split(separator)]
        names = sum(_is_name(part, wanted) for part in parts)
        return names if names > 1 or (line is lines[0] and len(parts) > 1 and all(map(is_short, parts))) else 0

    for line in lines[:TITLE_ROWS]:
        counts = {separator: evidence(line, separator) for separator in _SEPARATORS}
        if any(counts.values()):
            return max(counts, key=counts.__getitem__)
    return None


def has_lone_header(lines: list[str], wanted: ReadOptions) -> bool:
    return _is_name(lines[0].strip().strip('"'), wanted)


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


def _is_spaced(lines: list[str], separator: str) -> bool:
    """People who type a table put a space after each comma. In any other file, a cell's spaces are its own."""
    unquoted = [line.rstrip() for line in _QUOTED.sub('""', "".join(lines)).splitlines() if separator in line]
    if separator == "\t" or not unquoted or re.search(rf"{re.escape(separator)}[^ ]", unquoted[0]):
        return False
    return all(f"{separator} " in f"{line} " for line in unquoted)


def _records(source: Source, separator: str, quoted: bool) -> Iterator[cells.SplitBlock]:
    spaced = _is_spaced(source.first_lines[:TITLE_ROWS], separator)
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

    def misfits(quoted: bool) -> tuple[int, bool]:
        """The number of rows that lack the usual width, and whether any cell holds a line break."""
        widths, spans_lines = Counter[int](), False
        for block in _records(source, "\t", quoted):
            widths.update(block.widths().tolist())
            spans_lines |= block.spans_lines
        return widths.total() - max(widths.values(), default=0), spans_lines

    try:
        if_quoted, spans_lines = misfits(quoted=True)
    except DataError:
        return False
    if not (if_quoted or spans_lines):
        return True
    if (if_literal := misfits(quoted=False)[0]) != if_quoted:
        return if_quoted < if_literal
    # Lines that each have all their tabs are rows that two literal quotes have run together, unless more are quoted.
    return not spans_lines or any('"\t"' in block for block in source.blocks())


def _unguarded(blocks: Iterator[cells.SplitBlock]) -> Iterator[cells.SplitBlock]:
    """Take away the apostrophes that guard formulas. A file that starts with a bare formula has no such guards."""
    if (first := next(blocks, None)) is None:
        return
    spans = first.cells.data, first.cells.starts, first.cells.ends
    is_guarded = needs_guard(*spans).sum() == has_guard(*spans).sum()
    for block in chain([first], blocks):
        own = block.cells
        if is_guarded and (guards := has_guard(own.data, own.starts, own.ends)).any():
            block.cells = replace(own, starts=own.starts + guards)
        yield block


def read_delimited(source: Source, separator: str | None, wanted: ReadOptions) -> Table:
    """Without a separator, the file is one column."""
    separator = separator or _NO_SEPARATOR
    quoted = separator != "\t" or (any('"' in block for block in source.blocks()) and _tabs_are_quoted(source))
    name, blocks = _SEPARATOR_NAMES.get(separator, "CSV"), _unguarded(_records(source, separator, quoted))
    return table_of_grid(source.name, name, blocks, wanted, separator=separator)
