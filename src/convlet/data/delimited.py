"""CSV and TSV: the separator, the quoting and the header."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice

from convlet.data.columns import header_names, is_number, plain, repeats
from convlet.data.source import MAX_LINE_LENGTH, Source
from convlet.data.table import SAMPLE_ROWS, Row, Table, Wanted
from convlet.errors import DataError

_SEPARATORS = ",;\t|"
_NO_SEPARATOR = "\uffff"
_SNIFFED_CHARACTERS = 20_000
_TITLE_ROWS = 20
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)
_SEPARATOR_NAMES = {",": "CSV", "\t": "TSV", ";": "CSV with semicolons", "|": "CSV with bars", _NO_SEPARATOR: "CSV"}


def header_separator(lines: list[str], wanted: Wanted) -> str | None:
    """The separator that an Excel hint or a header of familiar names gives away."""
    if lines and (hint := _EXCEL_HINT.fullmatch(lines[0])):
        return hint[1]
    names = header_names(wanted)
    best = None
    for line in lines[:_TITLE_ROWS]:
        for separator in _SEPARATORS:
            cells = [plain(cell.strip().strip('"')) for cell in line.split(separator)]
            if len(cells) > 1 and (familiar := len(names.intersection(cells))):
                best = max(best or (0, ""), (familiar, separator), key=lambda found: found[0])
        if best and (best[0] > 1 or line is lines[0]):
            return best[1]
    return None


def has_lone_header(lines: list[str], wanted: Wanted) -> bool:
    return plain(next((line for line in lines if line.strip()), "").strip().strip('"')) in header_names(wanted)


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


def _records(source: Source, separator: str, quoted: bool) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_LENGTH))
    # People who type a table put a space after each comma. In any other file, a cell's spaces are its own.
    spaced = separator != "\t" and all(
        f"{separator} " in line for line in islice(source.lines(), _TITLE_ROWS) if separator in line
    )
    reader = csv.reader(
        source.lines(),
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=spaced,
        strict=True,
    )
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise DataError(
            f"{source.name}, line {line}: a quoted cell is not closed properly ({error}). "
            'Put quotes round the whole cell, and double each quote inside it: "a ""5"" star".'
        ) from None


def _tabs_are_quoted(source: Source) -> bool:
    """Spreadsheets quote cells in TSV, and most other programs mean quotes literally. Only the whole file can tell."""
    try:
        for _, cells in _records(source, "\t", quoted=True):
            # Lines that each have all their tabs are rows that two literal quotes have run together.
            if any("\t" in cell and ("\n" in cell or "\r" in cell) for cell in cells):
                return False
    except DataError:
        return False
    return True


def _find_header(sample: list[Row], wanted: Wanted) -> int | None:
    """The header's place in `sample`, if there is a header."""
    rows, width = [[cell.strip() for cell in cells] for _, cells in sample], _width(sample)
    names = header_names(wanted)
    candidates = []
    titles_only = True  # Whether the rows so far could all be titles and not data.
    for place, row in enumerate(rows[:_TITLE_ROWS]):
        filled = sum(map(bool, row))
        if not filled:
            continue
        below = [other for other in rows[place + 1 :] if len(other) >= width and any(other)]
        columns = [[other[column] for other in below] for column in range(width)] + [[]] * (len(row) - width)
        cells = [(name, column) for name, column in zip(row, columns, strict=False) if name not in wanted.classes]
        # "question" is a common column name, but a name that comes back in its own column is a label.
        familiar = sum(plain(name) in names and name not in column for name, column in cells)
        fits = len(row) >= width and (filled > 1 or width == 1)
        unlike = (
            fits
            and len(cells) == len(row) > 1
            and all(len(name) <= 40 and not is_number(name) for name in row)
            and any(_stands_out(*cell) for cell in cells)
        )
        evidence = familiar + unlike
        if evidence > 1 or (evidence and fits and titles_only):
            candidates.append((-evidence, place))
        titles_only &= not fits
        if evidence > 1 and familiar:
            break
    return min(candidates)[1] if candidates else None


def _stands_out(name: str, column: list[str]) -> bool:
    """Whether `name` is unlike the rest of its column: a word above numbers, or alone among labels that repeat."""
    counts = Counter(filter(None, column))
    if not name or not counts or name in counts:
        return False
    rare = sum(count == 1 for count in counts.values())
    return all(map(is_number, counts)) or (repeats(column) and rare <= counts.total() / 20)


def _width(sample: list[Row]) -> int:
    widths = Counter(len(cells) for _, cells in sample if any(cells))
    return max(widths, key=lambda width: (widths[width], width > 1, -width), default=1)


def read_delimited(source: Source, separator: str | None, wanted: Wanted) -> Table:
    """Without a separator, the file is one column."""
    separator = separator or _NO_SEPARATOR
    records = _records(source, separator, quoted=separator != "\t" or _tabs_are_quoted(source))
    sample = list(islice(records, SAMPLE_ROWS))
    if sample and _EXCEL_HINT.fullmatch(separator.join(sample[0][1])):
        del sample[0]
    place = _find_header(sample, wanted)
    notes = []
    if place is None:
        columns = [f"column_{number}" for number in range(1, _width(sample) + 1)]
    else:
        line, columns = sample[place]
        del sample[: place + 1]
        if line > 1:
            notes.append(f"The header is on line {line}; what is above it was skipped.")

    def fitted(rows: Iterator[Row]) -> Iterator[Row]:
        for line, cells in rows:
            if len(cells) == len(columns):
                yield line, cells
            elif not "".join(cells).strip():
                if len(columns) == 1:  # With several columns, a blank line is not a row.
                    yield line, [""]
            elif len(cells) > len(columns) and not "".join(cells[len(columns) :]).strip():
                yield line, cells[: len(columns)]
            else:
                remedy = (
                    f"Put quotes round a cell that holds {separator!r}" if len(cells) > len(columns) else "Add the rest"
                )
                raise DataError(
                    f"{source.name}, line {line}: expected {len(columns)} cells and found {len(cells)}. {remedy}."
                )

    first = list(fitted(iter(sample)))
    name = _SEPARATOR_NAMES.get(separator, "CSV")
    return Table(name, columns, [cells for _, cells in first], chain(first, fitted(records)), place is not None, notes)
