"""Reading CSV and TSV, and detecting their separator and quoting."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from convlet.data import cells
from convlet.data.formulas import is_escaped, needs_escape
from convlet.data.read.grid import table_from_grid
from convlet.data.read.header import TITLE_ROWS, is_short
from convlet.data.read.names import is_common_name, normalise_name
from convlet.data.read.source import DataSource
from convlet.data.table import MAX_ROW_LENGTH, ReadOptions, Table, check_width
from convlet.errors import DataError

_SEPARATORS = ",;\t|"
_NO_SEPARATOR = chr(cells.NO_BYTE)
_SNIFFED_CHARACTERS = 20_000
_EXCEL_HINT = re.compile(r'"?sep=([\t -~])"?\s*', re.IGNORECASE)
_QUOTED = re.compile(r'"[^"]*"')
_FORMAT_NAMES = {"\t": "TSV", ";": "CSV with semicolons", "|": "CSV with bars"}


def _is_column_name(cell: str, options: ReadOptions) -> bool:
    return is_common_name(cell) or normalise_name(cell) in map(normalise_name, options.column_names)


def header_separator(lines: list[str], options: ReadOptions) -> str | None:
    """Return the separator that an Excel hint or a header of common names reveals."""
    if hint := _EXCEL_HINT.fullmatch(lines[0]):
        return hint[1]

    def evidence(line: str, separator: str) -> int:
        """Count the column names. A single one counts only in a first line that has no sentence."""
        parts = [part.strip().strip('"') for part in line[-_SNIFFED_CHARACTERS:].split(separator)]
        names = sum(_is_column_name(part, options) for part in parts)
        return names if names > 1 or (line is lines[0] and len(parts) > 1 and all(map(is_short, parts))) else 0

    for line in lines[:TITLE_ROWS]:
        counts = {separator: evidence(line, separator) for separator in _SEPARATORS}
        if any(counts.values()):
            return max(counts, key=counts.__getitem__)
    return None


def has_lone_header(lines: list[str], options: ReadOptions) -> bool:
    """Return whether the first line is the name of a single column."""
    return _is_column_name(lines[0].strip().strip('"'), options)


def sniff_separator(lines: list[str]) -> str | None:
    import clevercsv  # Slow to import, and most files have a header that makes it needless.

    sample = []
    remaining = _SNIFFED_CHARACTERS
    for line in lines:
        sample.append(line.replace("\0", ""))
        if (remaining := remaining - len(line)) < 0:
            break
    dialect = clevercsv.Sniffer().sniff("".join(sample)[: 5 * _SNIFFED_CHARACTERS], delimiters=_SEPARATORS)
    return dialect.delimiter or None if dialect else None


def _has_space_after_separators(lines: list[str], separator: str) -> bool:
    """Detect a typed table, with a space after each comma. In any other file, spaces belong to the cell."""
    unquoted = [line.rstrip() for line in _QUOTED.sub('""', "".join(lines)).splitlines() if separator in line]
    if separator == "\t" or not unquoted or re.search(rf"{re.escape(separator)}[^ ]", unquoted[0]):
        return False
    return all(f"{separator} " in f"{line} " for line in unquoted)


def _parse_blocks(source: DataSource, separator: str, quoted: bool) -> Iterator[cells.SpanBlock]:
    skip_spaces = _has_space_after_separators(source.first_lines[:TITLE_ROWS], separator)
    quote = cells.QUOTE if quoted else cells.NO_BYTE
    # A quoted cell may run on into the next block, so its row waits in `data` until that is twice as long.
    data, pending_size, line = b"", 0, 1
    for chunk in chain(source.blocks(), [""]):
        if line == 1 and not data and _EXCEL_HINT.fullmatch(hint := source.first_lines[0]):
            chunk, line = chunk.replace(hint, "", 1) or "\n", 2
        data += chunk.encode("utf-8", "backslashreplace")
        if not data or (chunk and len(data) < 2 * pending_size):
            continue
        block, line, data, is_malformed = cells.parse_rows(data, ord(separator), quote, skip_spaces, line)
        if is_malformed or (data and not chunk):
            raise DataError(
                f"{source.name}, line {line}: a quoted cell is not closed properly. "
                'Put quotes round the whole cell, and double each quote inside it: "a ""5"" star".'
            )
        if (pending_size := len(data)) >= MAX_ROW_LENGTH and len(data.decode()) >= MAX_ROW_LENGTH:
            raise DataError(
                f"{source.name}, line {line}: the row is over {MAX_ROW_LENGTH:,} characters long. "
                "Split it, or close any quote that it leaves open."
            )
        check_width(source.name, block.max_width)
        yield block


def _tabs_are_quoted(source: DataSource) -> bool:
    """Return whether a TSV file uses quoting, as spreadsheets do, or literal quotes. This reads the whole file."""

    def count_ragged(quoted: bool) -> tuple[int, bool]:
        """Return the number of rows that lack the commonest width, and whether any cell holds a line break."""
        widths, has_line_breaks = Counter[int](), False
        for block in _parse_blocks(source, "\t", quoted):
            widths.update(block.widths().tolist())
            has_line_breaks |= block.has_line_breaks
        return widths.total() - max(widths.values(), default=0), has_line_breaks

    try:
        ragged_if_quoted, has_line_breaks = count_ragged(quoted=True)
    except DataError:
        return False
    if not (ragged_if_quoted or has_line_breaks):
        return True
    if (ragged_if_literal := count_ragged(quoted=False)[0]) != ragged_if_quoted:
        return ragged_if_quoted < ragged_if_literal
    # Lines that each have all their tabs are rows that two literal quotes have run together, unless more are quoted.
    return not has_line_breaks or any('"\t"' in block for block in source.blocks())


def _unescape_formulas(blocks: Iterator[cells.SpanBlock]) -> Iterator[cells.SpanBlock]:
    """Remove the apostrophes that escape formulas, unless the file starts with a formula that is not escaped."""
    if (first := next(blocks, None)) is None:
        return
    spans = first.cells.data, first.cells.starts, first.cells.ends
    uses_escapes = needs_escape(*spans).sum() == is_escaped(*spans).sum()
    for block in chain([first], blocks):
        if uses_escapes and (escaped := is_escaped(block.cells.data, block.cells.starts, block.cells.ends)).any():
            block.cells = replace(block.cells, starts=block.cells.starts + escaped)
        yield block


def read_delimited(source: DataSource, separator: str | None, options: ReadOptions) -> Table:
    """Read CSV or TSV. Without a separator, the file is one column."""
    separator = separator or _NO_SEPARATOR
    quoted = separator != "\t" or (any('"' in block for block in source.blocks()) and _tabs_are_quoted(source))
    blocks = _unescape_formulas(_parse_blocks(source, separator, quoted))
    return table_from_grid(source.name, _FORMAT_NAMES.get(separator, "CSV"), blocks, options, separator=separator)
