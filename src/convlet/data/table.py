"""What every reader returns, and what it may be told beforehand."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

SAMPLE_ROWS = 2000
ABSENT: Any = type("Absent", (), {"__repr__": lambda self: "ABSENT"})()  # A key that a JSON row does not have.

# The line on which a row starts, and its cells, one for each column.
Row = tuple[int, list[Any]]


@dataclass(frozen=True)
class Wanted:
    """What the caller needs from a file, and knows about it.

    Attributes:
        labelled: whether there must be a label column.
        text, label: columns that the user named.
        trained_text, trained_label: the columns that the model was trained on.
        classes: the model's labels, as they would be spelled in a file.
    """

    labelled: bool
    text: str | None = None
    label: str | None = None
    trained_text: str | None = None
    trained_label: str | None = None
    classes: Collection[str] = ()


@dataclass
class Table:
    """`rows` can be read once. `sample` repeats the first of them."""

    format: str
    columns: list[str]
    sample: list[list[Any]]
    rows: Iterator[Row]
    has_header: bool = True
    notes: list[str] = field(default_factory=list)


def is_blank(cell: Any) -> bool:
    # NaN is how pandas writes a missing value to JSON.
    return not cell.strip() if isinstance(cell, str) else cell is None or cell is ABSENT or cell != cell
