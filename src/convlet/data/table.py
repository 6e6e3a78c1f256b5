"""What every reader returns, and what it may be told beforehand."""

import json
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any, Literal

from convlet.errors import DataError
from convlet.support.messages import first_few
from convlet.text.strings import MAX_TEXT_LENGTH

MAX_ROW_LENGTH = 2 * MAX_TEXT_LENGTH
MAX_COLUMNS = 16_384
SAMPLE_ROWS, SAMPLE_CHARACTERS = 2000, 4_000_000
BLOCK_CHARACTERS = 2**19
ABSENT: Any = type("Absent", (), {"__repr__": lambda self: "ABSENT"})()  # A key that a JSON row does not have.

Row = tuple[int, list[Any]]  # A row's number, such as that of the line on which it starts, and its cells.
Columns = Sequence[Iterable[Any]]  # Some rows' cells, column by column.
Split = Literal["train", "dev", "test"]


class Displayed(str):
    """A spreadsheet's cell as it is shown, with the value behind it: a number, a boolean, or None for an error.

    `number_format` is Excel's code for showing a number so, or the id of a built-in one.
    """

    value: float | bool | None
    number_format: str | int

    @staticmethod
    def of(text: str, value: float | bool | None, number_format: str | int = 0) -> "Displayed":
        cell = Displayed(text)
        cell.value, cell.number_format = value, number_format
        return cell


def typed(cell: Any) -> Any:
    """The cell for a format that has types: a spreadsheet's TRUE is a boolean, and its 007 is text."""
    if type(cell) is not Displayed:
        return cell
    return cell.value if type(cell.value) is bool else str(cell)


def content(cell: Any) -> Any:
    """The cell as a text or a label. A spreadsheet's error, such as #N/A, is neither."""
    return "" if type(cell) is Displayed and cell.value is None else typed(cell)


class Block:
    """Some rows in turn, with their numbers. A Python call for each row would cost as much as predicting it."""

    def __init__(self, numbers: list[int], rows: list[list[Any]]) -> None:
        self.numbers, self.rows = numbers, rows

    def __iter__(self) -> Iterator[Row]:
        return zip(self.numbers, self.rows, strict=True)

    def has_width(self, width: int) -> bool:
        return set(map(len, self.rows)) <= {width}

    def columns(self) -> list[Any]:
        return list(zip(*self.rows, strict=True))

    def rows_equal_to(self, header: list[str]) -> set[int]:
        """The numbers of the rows that repeat the header. All rows have its width, which is at least two."""
        return {number for number, cells in self if cells[-1] == header[-1] and is_header(cells, header)}


def is_header(cells: list[Any], header: list[str]) -> bool:
    """A file that was appended to another may have brought its byte order mark."""
    return cells[1:] == header[1:] and spelled(cells[0]).removeprefix("\ufeff") == header[0]


@dataclass(frozen=True)
class ModelSchema:
    """What a model was trained on.

    Attributes:
        classes: its labels, as they would be spelled in a file.
        texts, labels: the names of the columns.
        separator: what stood between the labels in a cell.
    """

    classes: Collection[str] = ()
    kind: str = "text"
    several_labels: bool = False
    texts: Sequence[str] = ()
    labels: Sequence[str] = ()
    separator: str | None = None


@dataclass(frozen=True)
class ReadOptions:
    """What the caller needs from a file, and knows about it.

    Attributes:
        labelled: whether there must be a label column.
        texts, labels, separator, sheet: what the user named.
        entities: whether to look for marked entities, where no model says so.
        trained: the model that the file is for, if there is one yet.
        is_table: whether it must have columns, so that lines of bare text are out of the question.
        split: which to take, from a folder that holds a data set's splits.
        header: the number of the header's line or row, if the user gave it. 0 means that there is none.
    """

    labelled: bool
    texts: Sequence[str] = ()
    labels: Sequence[str] = ()
    separator: str | None = None
    trained: ModelSchema | None = None
    entities: bool = True
    split: Split = "train"
    sheet: str | None = None
    is_table: bool = False
    header: int | None = None

    @property
    def classes(self) -> Collection[str]:
        return self.trained.classes if self.trained else ()


@dataclass
class Table:
    """`blocks` can be read once. `sample` repeats the first of their rows.

    Attributes:
        place: what to call a row, given its number.
        types: the columns' Arrow types, if the file states them.
        typed_labels: whether the file's writer meant 1 and "1" to differ.
    """

    format: str
    columns: list[str]
    blocks: Iterator[Block]
    has_header: bool = True
    notes: list[str] = field(default_factory=list)
    place: Callable[[int], str] = "line {}".format
    types: Sequence[Any] = ()
    typed_labels: bool = True
    encoding: str | None = None

    def __post_init__(self) -> None:
        first, self.blocks = peek(block for block in self.blocks if block.numbers)
        self.sample = [cells for _, cells in first]

    @property
    def rows(self) -> Iterator[Row]:
        return chain.from_iterable(self.blocks)

    def keep(self) -> list[Row]:
        """All rows, which can then be read once more."""
        kept = list(self.blocks)
        self.blocks = iter(kept)
        return list(chain.from_iterable(kept))

    def places(self, numbers: Sequence[int], most: int = 5) -> str:
        return first_few(numbers, most, self.place)


def _characters(cells: Iterable[Any]) -> int:
    return sum(len(cell) + 1 if type(cell) is str else _size(cell) for cell in cells)


def _size(cell: Any) -> int:
    if type(cell) in (list, tuple, dict):
        return 8 + _characters(cell.values() if type(cell) is dict else cell)
    return len(cell) if type(cell) is bytes else 8


def blocks_of(rows: Iterable[Row]) -> Iterator[Block]:
    block, characters = Block([], []), 0
    for number, cells in rows:
        block.numbers.append(number)
        block.rows.append(cells)
        if (characters := characters + _characters(cells) + 8) > BLOCK_CHARACTERS:
            yield block
            block, characters = Block([], []), 0
    yield block


def peek(blocks: Iterator[Block]) -> tuple[list[Row], Iterator[Block]]:
    """The first rows, and all the blocks again."""
    taken, first, characters = [], list[Row](), 0
    for block in blocks:
        taken.append(block)
        first += islice(block, SAMPLE_ROWS - len(first))
        if (
            len(first) == SAMPLE_ROWS
            or (characters := characters + sum(map(_characters, block.rows))) > SAMPLE_CHARACTERS
        ):
            break
    return first, chain(taken, blocks)


def check_width(name: str, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise DataError(
            f"{name} has over {MAX_COLUMNS:,} columns. Give each text a row of its own, or drop some columns."
        )


def is_blank(cell: Any) -> bool:
    # NaN is how pandas writes a missing value to JSON.
    return not cell.strip() if isinstance(cell, str) else cell is None or cell is ABSENT or cell != cell


def spelled(value: Any) -> str:
    """A label or a cell as a text file shows it."""
    if isinstance(value, str):
        return value
    if isinstance(value, list | dict):
        return as_json(value)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return "" if is_blank(value) else str(value)


as_json = json.JSONEncoder(ensure_ascii=False, default=spelled).encode
