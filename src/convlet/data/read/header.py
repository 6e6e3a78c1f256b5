"""Finding the header row of a grid, if it has one.

A row is compared with the columns under it, cell by cell. A row that reads like data is never taken for the header or
skipped as a title. Where the evidence is thin, the user is asked.
"""

from collections import Counter
from collections.abc import Iterable, Sequence

from convlet.data.read.column_sample import ColumnSample, has_digit, is_numeric, word_count
from convlet.data.read.names import UNAMBIGUOUS_NAMES, is_common_name, normalise_name
from convlet.data.table import ReadOptions, Row, is_blank, to_text
from convlet.errors import DataError
from convlet.support.messages import first_few
from convlet.text.numbers import is_placeholder

TITLE_ROWS = 20
NO_HEADER = 0
_MAX_COMPARED_COLUMNS = 100
_ENOUGH_EVIDENCE = 2
_SENTENCE_ENDS = tuple(".!?。！？")


def commonest_width(sample: Iterable[Row]) -> int:
    widths = Counter(len(cells) for _, cells in sample if not all(map(is_blank, cells)))
    return max(widths, key=lambda width: (widths[width], width > 1, -width), default=1)


def is_short(cell: str) -> bool:
    """Return whether the cell could be a name rather than a sentence."""
    return word_count(cell) <= 2 and not cell.endswith(_SENTENCE_ENDS)


def _length_evidence(cell: str, column: ColumnSample) -> int:
    """Score a cell by its length: in a column of prose, a name is shorter than most cells and a text is not."""

    def fraction_up_to(words: float) -> float:
        return sum(count <= words for count in column.word_counts) / len(column.word_counts)

    if is_short(cell):
        return int(fraction_up_to(2) < 0.25)
    words = word_count(cell)
    return -int(words >= 5 or cell.endswith(_SENTENCE_ENDS) or fraction_up_to(words + 1) >= 0.1)


def _is_written_differently(cell: str, column: ColumnSample) -> bool:
    """Return whether the cell differs from every value in its first letter's case, in digits, or much in length."""
    return (
        all(value[0].isupper() != cell[0].isupper() for value in column.counts)
        or (has_digit(cell) and not any(map(has_digit, column.counts)))
        or word_count(cell) > max(column.word_counts) + 2
    )


def _evidence(cell: str, column: ColumnSample) -> int:
    """Return a score that is positive if the cell reads like the column's name, and negative for a value."""
    if not cell or is_placeholder(cell):
        return 0
    if cell in column.counts:
        return -2
    if column.is_numeric:
        return -2 if is_numeric(cell) else 2
    if column.holds_ids:
        return -1 if has_digit(cell) and not is_common_name(cell) else 2
    # Among labels that all repeat, a unique value stands out, whether or not it is a common name.
    is_categorical = column.repeats and column.singletons <= len(column.cells) / 20
    if column.is_prose:
        return (is_common_name(cell) or (is_categorical and is_short(cell))) + _length_evidence(cell, column)
    return 1 + _is_written_differently(cell, column) if is_categorical else is_common_name(cell)


def _contains_names(cells: Sequence[str], names: Sequence[str]) -> bool:
    return bool(names) and set(map(normalise_name, names)) <= set(map(normalise_name, cells))


class _Grid:
    """The first rows of a file that are not blank, as text, by their numbers."""

    def __init__(self, sample: Sequence[Row]) -> None:
        rows = ((number, [to_text(cell).strip() for cell in cells[:_MAX_COMPARED_COLUMNS]]) for number, cells in sample)
        self.rows = {number: cells for number, cells in rows if any(cells)}
        used = (column + 1 for cells in self.rows.values() for column, cell in enumerate(cells) if cell)
        self.width = min(commonest_width(self.rows.items()), max(used, default=1))

    def _rows_below(self, number: int, without: int | None = None) -> Iterable[list[str]]:
        """Return the rows of full width under this one, except the copies of it that concatenated files have."""
        row_cells = self.rows[number]
        rows = (cells for other, cells in self.rows.items() if other > number and other != without)
        return (cells for cells in rows if cells != row_cells and len(cells) >= self.width)

    def count_filled(self, number: int) -> int:
        return sum(map(bool, self.rows[number]))

    def spans_table(self, number: int) -> bool:
        """Return whether the row has the table's shape. A title fills one cell, but pandas leaves its index unnamed."""
        cells, first_below = self.rows[number], next(iter(self._rows_below(number)), [""])
        filled = self.count_filled(number) + (not cells[0] and first_below[0].isdigit())
        return len(cells) >= self.width and filled >= min(2, self.width)

    def new_values(self, number: int, cells: Iterable[str]) -> set[str]:
        """Return those of the row's `cells` that do not occur again in their columns."""
        row_cells, candidates = self.rows[number], set(cells)
        below = list(self._rows_below(number)) if candidates else []
        return {
            cell
            for column, cell in enumerate(row_cells)
            if cell in candidates and not any(column < len(row) and row[column] == cell for row in below)
        }

    def names_columns(self, number: int, names: Sequence[str]) -> bool:
        """Return whether the row has all these names, and not merely as values of its columns."""
        cells = self.rows[number]
        matching = (cell for cell in cells if _contains_names(names, [cell]))
        return _contains_names(cells, names) and bool(self.new_values(number, matching))

    def has_common_names(self, number: int) -> bool:
        """Return whether the row's words alone make it a header. That takes two, unless the row has only one."""
        names = [cell for cell in self.rows[number] if cell]
        if names == list(map(str, range(self.width))) and self.width > 1:  # pandas's names for unnamed columns.
            return bool(self.new_values(number, names))
        unambiguous = [name for name in names if normalise_name(name) in UNAMBIGUOUS_NAMES]
        common = list(filter(is_common_name, names)) if all(map(is_short, names)) else []
        if len(names) == 1:
            return bool(common) and self.spans_table(number)
        if unambiguous and common == names:
            return True
        return len(self.new_values(number, unambiguous + common)) > 1

    def evidence(self, number: int, without: int | None = None) -> int:
        """Return a score that is positive for a header and negative for data, ignoring the row `without`."""
        cells, below = self.rows[number], list(self._rows_below(number, without))
        columns = (ColumnSample(row[column] for row in below) for column in range(self.width))
        total = sum(_evidence(cells[index], column) for index, column in enumerate(columns))
        unambiguous = [cell for cell in cells if normalise_name(cell) in UNAMBIGUOUS_NAMES]
        has_index = not cells[0] and [row[0] for row in below[:2]] == ["0", "1"]
        return total + has_index + bool(all(map(is_short, cells)) and self.new_values(number, unambiguous))


def _ambiguity_error(name: str, unit: str, grid: _Grid, *numbers: int) -> DataError:
    described = (
        f"{unit} {number} ({first_few([cell[:30] for cell in grid.rows[number] if cell], 3)})" for number in numbers
    )
    flags = " or ".join(f"--header {number}" for number in numbers)
    return DataError(
        f"{name}: it is not clear whether the header is {' or '.join(described)}. If so, add {flags}"
        f"{', which skips what is above it' * (numbers[-1] > 1)}. If all rows are data, add --header none."
    )


def _header_candidates(grid: _Grid, options: ReadOptions) -> tuple[list[int], bool]:
    """Return the rows that could be the header, and whether it is certain that the first of them is."""
    first_rows = list(grid.rows)[:TITLE_ROWS]
    named_row = next(filter(grid.has_common_names, first_rows), None)
    if options.requires_columns:  # Names of entities stand out from their columns as a header would.
        return [named_row] if named_row else [], True
    if named_row and grid.width == grid.count_filled(named_row) == 1 and named_row != first_rows[0]:
        # In one column a title has the shape of a text, and a common name further down is a text itself.
        is_set_apart = named_row - 1 not in grid.rows or normalise_name(grid.rows[named_row][0]) in UNAMBIGUOUS_NAMES
        if is_set_apart and named_row in first_rows[:4]:
            return [named_row], False
        named_row = None

    chosen_names = options.column_names
    evidence: dict[int, int] = {}  # For the rows of the table's shape, down to the first that reads like data.
    for number in first_rows:
        if number == named_row or (grid.spans_table(number) and grid.names_columns(number, chosen_names)):
            return [number], True
        if grid.spans_table(number):
            evidence[number] = grid.evidence(number, without=named_row)
            if evidence[number] <= 0:
                break

    # Names that the user gave, now or in training, answer a question that would otherwise be asked.
    known_names = chosen_names or (options.schema.texts if options.schema else ())
    if not (candidates := [number for number in evidence if evidence[number] > 0]):
        if named_row:
            return [named_row], False
        undecided = [row for row in evidence if not evidence[row] and all(map(is_short, grid.rows[row]))]
        return [row for row in undecided if _contains_names(grid.rows[row], known_names)], False
    # A line such as "Prepared by, Ann" stands out as a header does, but leaves columns without a name.
    strong = [number for number in candidates if evidence[number] >= _ENOUGH_EVIDENCE] or candidates[:1]
    header = max(strong, key=grid.count_filled)
    filled = grid.count_filled(header)
    rivals = [row for row in candidates if (row in strong or row < header) and grid.count_filled(row) >= filled]
    above = [row for row in first_rows if row < header]
    is_under_texts = any(len(grid.rows[row]) >= grid.width and grid.evidence(row) < 0 for row in above)
    is_clear = evidence[header] >= _ENOUGH_EVIDENCE or _contains_names(grid.rows[header], known_names)
    return rivals, is_clear and len(rivals) == 1 and not is_under_texts


def find_header(name: str, unit: str, sample: Sequence[Row], options: ReadOptions) -> int:
    """Return the header's number, or `NO_HEADER`. `unit` is what the rows' numbers count, such as "line"."""
    grid = _Grid(sample)
    if options.header is not None:
        if options.header != NO_HEADER and options.header not in grid.rows:
            raise DataError(f"{name}: {unit} {options.header} is blank or not near the start. Check --header.")
        return options.header
    numbers, is_certain = _header_candidates(grid, options)
    if numbers and not is_certain:
        raise _ambiguity_error(name, unit, grid, *numbers[:3])
    return numbers[0] if numbers else NO_HEADER
