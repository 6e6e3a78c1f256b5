"""Which row of a grid is its header, if any is.

A row is judged against the columns under it, cell by cell. A row that reads like data is never taken for the header or
skipped as a title. Where the evidence is thin, the user is asked.
"""

from collections import Counter
from collections.abc import Iterable, Sequence

from convlet.data.read.contents import Column, has_digit, is_numeric, is_placeholder, word_count
from convlet.data.read.names import UNMISTAKABLE_NAMES, is_familiar, plain
from convlet.data.table import ReadOptions, Row, is_blank, spelled
from convlet.errors import DataError
from convlet.support.messages import first_few

TITLE_ROWS = 20
NO_HEADER = 0
_JUDGED_COLUMNS = 100
_ENOUGH_EVIDENCE = 2
_SENTENCE_ENDS = tuple(".!?。！？")


def usual_width(sample: Iterable[Row]) -> int:
    widths = Counter(len(cells) for _, cells in sample if not all(map(is_blank, cells)))
    return max(widths, key=lambda width: (widths[width], width > 1, -width), default=1)


def is_short(cell: str) -> bool:
    """Whether the cell could be a name rather than a sentence."""
    return word_count(cell) <= 2 and not cell.endswith(_SENTENCE_ENDS)


def _length_evidence(cell: str, column: Column) -> int:
    """In a column of prose, a name is shorter than most of the cells and a text is as long as some."""

    def share_up_to(words: float) -> float:
        return sum(count <= words for count in column.word_counts) / len(column.word_counts)

    if is_short(cell):
        return int(share_up_to(2) < 0.25)
    words = word_count(cell)
    return -int(words >= 5 or cell.endswith(_SENTENCE_ENDS) or share_up_to(words + 1) >= 0.1)


def _is_written_differently(cell: str, column: Column) -> bool:
    """Whether the cell differs from every value in its first letter's case, in having digits, or much in length."""
    return (
        all(value[0].isupper() != cell[0].isupper() for value in column.counts)
        or (has_digit(cell) and not any(map(has_digit, column.counts)))
        or word_count(cell) > max(column.word_counts) + 2
    )


def _evidence(cell: str, column: Column) -> int:
    """Positive if the cell reads like the column's name, and negative if it reads like one of its values."""
    if not cell or is_placeholder(cell):
        return 0
    if cell in column.counts:
        return -2
    if column.is_numeric:
        return -2 if is_numeric(cell) else 2
    if column.holds_ids:
        return -1 if has_digit(cell) and not is_familiar(cell) else 2
    # Among labels that all repeat, a value of its own stands out, and no more so for being a familiar word.
    is_categorical = column.repeats and column.singletons <= len(column.cells) / 20
    if column.is_prose:
        return (is_familiar(cell) or (is_categorical and is_short(cell))) + _length_evidence(cell, column)
    return 1 + _is_written_differently(cell, column) if is_categorical else is_familiar(cell)


def _holds(cells: Sequence[str], names: Sequence[str]) -> bool:
    return bool(names) and set(map(plain, names)) <= set(map(plain, cells))


class _Grid:
    """The first rows that are not blank, as text."""

    def __init__(self, sample: Sequence[Row]) -> None:
        rows = ((number, [spelled(cell).strip() for cell in cells[:_JUDGED_COLUMNS]]) for number, cells in sample)
        self.rows = {number: cells for number, cells in rows if any(cells)}
        used = (column + 1 for cells in self.rows.values() for column, cell in enumerate(cells) if cell)
        self.width = min(usual_width(self.rows.items()), max(used, default=1))

    def _under(self, number: int, without: int | None = None) -> Iterable[list[str]]:
        """The rows of full width under this one, but for copies of it: joined files repeat their header."""
        own = self.rows[number]
        rows = (cells for at, cells in self.rows.items() if at > number and at != without)
        return (cells for cells in rows if cells != own and len(cells) >= self.width)

    def filled(self, number: int) -> int:
        return sum(map(bool, self.rows[number]))

    def spans_table(self, number: int) -> bool:
        """Whether the row has the table's shape. A title fills one cell, but pandas leaves its index unnamed."""
        cells, first_under = self.rows[number], next(iter(self._under(number)), [""])
        filled = self.filled(number) + (not cells[0] and first_under[0].isdigit())
        return len(cells) >= self.width and filled >= min(2, self.width)

    def new_values(self, number: int, cells: Iterable[str]) -> set[str]:
        """Those of the row's `cells` that do not come back in their own columns."""
        own, wanted = self.rows[number], set(cells)
        under = list(self._under(number)) if wanted else []
        return {
            cell
            for column, cell in enumerate(own)
            if cell in wanted and not any(column < len(row) and row[column] == cell for row in under)
        }

    def names_columns(self, number: int, names: Sequence[str]) -> bool:
        """Whether the row has all these names, and not merely as values of its columns."""
        cells = self.rows[number]
        return _holds(cells, names) and bool(self.new_values(number, (c for c in cells if _holds(names, [c]))))

    def has_familiar_names(self, number: int) -> bool:
        """Whether the row's words alone make it a header. That takes two, unless one is all that the row has."""
        names = [cell for cell in self.rows[number] if cell]
        if names == list(map(str, range(self.width))) and self.width > 1:  # pandas's names for unnamed columns.
            return bool(self.new_values(number, names))
        unmistakable = [name for name in names if plain(name) in UNMISTAKABLE_NAMES]
        familiar = list(filter(is_familiar, names)) if all(map(is_short, names)) else []
        if len(names) == 1:
            return bool(familiar) and self.spans_table(number)
        if unmistakable and familiar == names:
            return True
        return len(self.new_values(number, unmistakable + familiar)) > 1

    def evidence(self, number: int, without: int | None = None) -> int:
        """Positive for a header, and negative for data. The row `without` is left out of the columns."""
        cells, under = self.rows[number], list(self._under(number, without))
        total = sum(_evidence(cells[column], Column(row[column] for row in under)) for column in range(self.width))
        unmistakable = [cell for cell in cells if plain(cell) in UNMISTAKABLE_NAMES]
        has_index = not cells[0] and [row[0] for row in under[:2]] == ["0", "1"]
        return total + has_index + bool(all(map(is_short, cells)) and self.new_values(number, unmistakable))


def _ambiguity(name: str, unit: str, grid: _Grid, *numbers: int) -> DataError:
    shown = (f"{unit} {at} ({first_few([cell[:30] for cell in grid.rows[at] if cell], 3)})" for at in numbers)
    flags = " or ".join(f"--header {number}" for number in numbers)
    return DataError(
        f"{name}: it is not clear whether the header is {' or '.join(shown)}. If so, add {flags}"
        f"{', which skips what is above it' * (numbers[-1] > 1)}. If all rows are data, add --header none."
    )


def _readings(grid: _Grid, wanted: ReadOptions) -> tuple[list[int], bool]:
    """The rows that could be the header, and whether it is certain that the first of them is."""
    first_rows = list(grid.rows)[:TITLE_ROWS]
    familiar = next(filter(grid.has_familiar_names, first_rows), None)
    if wanted.is_table:  # Names of entities stand out from their columns as a header would.
        return [familiar] if familiar else [], True
    if familiar and grid.width == grid.filled(familiar) == 1 and familiar != first_rows[0]:
        # In one column a title has the shape of a text, and a familiar word further down is a text itself.
        is_set_apart = familiar - 1 not in grid.rows or plain(grid.rows[familiar][0]) in UNMISTAKABLE_NAMES
        if is_set_apart and familiar in first_rows[:4]:
            return [familiar], False
        familiar = None

    named = [column for column in (*wanted.texts, *wanted.labels) if not column.isdecimal()]
    evidence: dict[int, int] = {}  # For the rows of the table's shape, down to the first that reads like data.
    for number in first_rows:
        if number == familiar or (grid.spans_table(number) and grid.names_columns(number, named)):
            return [number], True
        if grid.spans_table(number):
            evidence[number] = grid.evidence(number, without=familiar)
            if evidence[number] <= 0:
                break

    # Names that the user gave, now or in training, answer a question that would otherwise be asked.
    known = named or (wanted.trained.texts if wanted.trained else ())
    if not (candidates := [number for number in evidence if evidence[number] > 0]):
        undecided = [at for at in evidence if not evidence[at] and all(map(is_short, grid.rows[at]))]
        return [familiar] if familiar else [at for at in undecided if _holds(grid.rows[at], known)], False
    # A line such as "Prepared by, Ann" stands out as a header does, but leaves columns without a name.
    strong = [number for number in candidates if evidence[number] >= _ENOUGH_EVIDENCE] or candidates[:1]
    header = max(strong, key=grid.filled)
    rivals = [at for at in candidates if (at in strong or at < header) and grid.filled(at) >= grid.filled(header)]
    is_under_texts = any(len(grid.rows[at]) >= grid.width and grid.evidence(at) < 0 for at in first_rows if at < header)
    is_clear = evidence[header] >= _ENOUGH_EVIDENCE or _holds(grid.rows[header], known)
    return rivals, is_clear and len(rivals) == 1 and not is_under_texts


def find_header(name: str, unit: str, sample: Sequence[Row], wanted: ReadOptions) -> int:
    """The header's number, or `NO_HEADER`. `unit` is what the rows' numbers count."""
    grid = _Grid(sample)
    if wanted.header is not None:
        if wanted.header != NO_HEADER and wanted.header not in grid.rows:
            raise DataError(f"{name}: {unit} {wanted.header} is blank or not near the start. Check --header.")
        return wanted.header
    numbers, is_certain = _readings(grid, wanted)
    if numbers and not is_certain:
        raise _ambiguity(name, unit, grid, *numbers[:3])
    return numbers[0] if numbers else NO_HEADER
