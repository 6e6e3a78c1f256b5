"""The table that every reader returns, and the options that it takes."""

import json
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any, Literal, NamedTuple

from convlet.errors import DataError
from convlet.support.messages import first_few
from convlet.text.record_schema import RecordSchema
from convlet.text.strings import MAX_TEXT_LENGTH

MAX_ROW_LENGTH = 2 * MAX_TEXT_LENGTH
MAX_COLUMNS = 16_384
SAMPLE_ROWS, SAMPLE_CHARACTERS = 2000, 4_000_000
BLOCK_CHARACTERS = 2**19


Row = tuple[int, list[Any]]  # A row's number, such as that of the line on which it starts, and its cells.
Columns = Sequence[Iterable[Any]]  # The cells of a batch of rows, column by column.
Split = Literal["train", "dev", "test"]


class _Absent:
    def __repr__(self) -> str:
        return "ABSENT"


ABSENT: Any = _Absent()  # The cell for a key that a JSON row does not have.


class FormattedCell(str):
    """A spreadsheet's cell as it is shown, with the value behind it: a number, a boolean, or None for an error.

    `number_format` is Excel's code for showing a number so, or the id of a built-in one.
    """

    value: float | bool | None
    number_format: str | int

    @staticmethod
    def of(text: str, value: float | bool | None, number_format: str | int = 0) -> "FormattedCell":
        cell = FormattedCell(text)
        cell.value, cell.number_format = value, number_format
        return cell


def typed_value(cell: Any) -> Any:
    """Return the cell for a format that has types: a spreadsheet's TRUE is a boolean, and its 007 is text."""
    if type(cell) is not FormattedCell:
        return cell
    return cell.value if type(cell.value) is bool else str(cell)


def input_value(cell: Any) -> Any:
    """Return the cell as a text or a label. A spreadsheet's error, such as #N/A, counts as blank."""
    return "" if type(cell) is FormattedCell and cell.value is None else typed_value(cell)


class Block:
    """A batch of consecutive rows and their numbers. A Python call per row would cost as much as predicting it."""

    def __init__(self, numbers: list[int], rows: list[list[Any]]) -> None:
        self.numbers, self.rows = numbers, rows

    def __iter__(self) -> Iterator[Row]:
        return zip(self.numbers, self.rows, strict=True)

    def has_width(self, width: int) -> bool:
        return set(map(len, self.rows)) <= {width}

    def columns(self) -> list[Any]:
        return list(zip(*self.rows, strict=True))

    def repeated_headers(self, header: list[str]) -> set[int]:
        """Return the numbers of the rows that equal the header. All rows must have its width, of at least two."""
        return {number for number, cells in self if cells[-1] == header[-1] and is_header(cells, header)}


def is_header(cells: list[Any], header: list[str]) -> bool:
    """Return whether the cells equal the header, apart from the byte order mark of an appended file."""
    return cells[1:] == header[1:] and to_text(cells[0]).removeprefix("\ufeff") == header[0]


@dataclass(frozen=True)
class ModelSchema:
    """The labels and columns that a model was trained on.

    Attributes:
        classes: its labels, as they would be written in a file.
        kind: "text", "pair" or "relation".
        is_multi_label: whether its task is multi-label.
        texts, labels: the names of the columns.
        separator: the separator between the labels in a cell.
        record: its columns, if it reads records.
    """

    classes: Collection[str] = ()
    kind: str = "text"
    is_multi_label: bool = False
    texts: Sequence[str] = ()
    labels: Sequence[str] = ()
    separator: str | None = None
    record: RecordSchema | None = None


@dataclass(frozen=True)
class ReadOptions:
    """The options for reading a data file.

    Attributes:
        labelled: whether there must be a label column.
        texts, labels: the columns that the user chose, by name or by number from 1.
        separator: the separator between the labels in a cell, if the user gave it.
        schema: the schema of the model that the file is for, if there is one yet.
        entities: whether to look for marked entities when there is no schema.
        split: the split to read from a folder that holds several.
        sheet: the sheet of a workbook or the list of a JSON document, if the user chose one.
        requires_columns: whether the file must be a table, and cannot be lines of bare text.
        header: the number of the header's line or row, if the user gave it. 0 means that there is none.
        record: the columns of a record that the user chose, like `texts`.
        regresses: whether the labels are known to be scores.
        may_be_labelled: whether to read any labels that there are, though `labelled` is false.
        described: the labels that are known before there is a model.
    """

    labelled: bool
    texts: Sequence[str] = ()
    labels: Sequence[str] = ()
    separator: str | None = None
    schema: ModelSchema | None = None
    entities: bool = True
    split: Split = "train"
    sheet: str | None = None
    requires_columns: bool = False
    header: int | None = None
    record: Sequence[str] = ()
    regresses: bool = False
    may_be_labelled: bool = False
    described: Collection[str] = ()

    @property
    def classes(self) -> Collection[str]:
        return self.schema.classes if self.schema else self.described

    @property
    def column_names(self) -> list[str]:
        """The columns that the user chose by name rather than by number."""
        return [name for name in (*self.texts, *self.record, *self.labels) if not name.isdecimal()]

    @property
    def wanted_names(self) -> list[str]:
        """The names of the columns that the user chose, or that the model was trained on."""
        known = (*self.schema.texts, *self.schema.labels) if self.schema else ()
        return list(dict.fromkeys([*self.column_names, *known]))


class Roles(NamedTuple):
    """The names of the columns that a tool's export has its texts and labels in, and of those that hold neither."""

    texts: Collection[str] = ()
    labels: Collection[str] = ()
    bookkeeping: Collection[str] = ()


@dataclass
class Table:
    """A stream of rows under named columns. `blocks` can be read once, and `sample` holds its first rows.

    Attributes:
        location: gives a row's location for messages, such as "line 7", from its number.
        types: the columns' Arrow types, if the file states them.
        typed_labels: whether the file's writer meant 1 and "1" to differ.
        roles: what the file's format says of its columns.
    """

    format: str
    columns: list[str]
    blocks: Iterator[Block]
    has_header: bool = True
    notes: list[str] = field(default_factory=list)
    location: Callable[[int], str] = "line {}".format
    types: Sequence[Any] = ()
    typed_labels: bool = True
    encoding: str | None = None
    roles: Roles = field(default_factory=Roles)

    def __post_init__(self) -> None:
        first, self.blocks = peek(block for block in self.blocks if block.numbers)
        self.sample = [cells for _, cells in first]

    @property
    def rows(self) -> Iterator[Row]:
        return chain.from_iterable(self.blocks)

    def materialise(self) -> list[Row]:
        """Return all rows, and keep them in memory so that `blocks` can be read once more."""
        kept = list(self.blocks)
        self.blocks = iter(kept)
        return list(chain.from_iterable(kept))

    def locations(self, numbers: Sequence[int], limit: int = 5) -> str:
        """Return the locations of the first few rows, for a message."""
        return first_few(numbers, limit, self.location)


def _row_size(cells: Iterable[Any]) -> int:
    """Estimate the size of the cells, in characters."""
    return sum(len(cell) + 1 if type(cell) is str else _cell_size(cell) for cell in cells)


def _cell_size(cell: Any) -> int:
    if type(cell) in (list, tuple, dict):
        return 8 + _row_size(cell.values() if type(cell) is dict else cell)
    return len(cell) if type(cell) is bytes else 8


def group_into_blocks(rows: Iterable[Row]) -> Iterator[Block]:
    block, characters = Block([], []), 0
    for number, cells in rows:
        block.numbers.append(number)
        block.rows.append(cells)
        if (characters := characters + _row_size(cells) + 8) > BLOCK_CHARACTERS:
            yield block
            block, characters = Block([], []), 0
    yield block


def peek(blocks: Iterator[Block]) -> tuple[list[Row], Iterator[Block]]:
    """Return a sample of the first rows, and an iterator that still yields every block."""
    consumed: list[Block] = []
    sample: list[Row] = []
    characters = 0
    for block in blocks:
        consumed.append(block)
        sample += islice(block, SAMPLE_ROWS - len(sample))
        if len(sample) == SAMPLE_ROWS:
            break
        characters += sum(map(_row_size, block.rows))
        if characters > SAMPLE_CHARACTERS:
            break
    return sample, chain(consumed, blocks)


def check_width(name: str, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise DataError(
            f"{name} has over {MAX_COLUMNS:,} columns. Give each text a row of its own, or drop some columns."
        )


def empty_file_error(name: str) -> DataError:
    return DataError(f"{name} is empty. Give a file with at least one text.")


def is_blank(cell: Any) -> bool:
    # NaN is how pandas writes a missing value to JSON.
    return not cell.strip() if isinstance(cell, str) else cell is None or cell is ABSENT or cell != cell


def to_text(value: Any) -> str:
    """Return a label or a cell as it is written in a text file."""
    if isinstance(value, str):
        return value
    if type(value) is int:
        return str(value)
    if isinstance(value, list | dict):
        return to_json(value)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return "" if is_blank(value) else str(value)


to_json = json.JSONEncoder(ensure_ascii=False, default=to_text).encode
