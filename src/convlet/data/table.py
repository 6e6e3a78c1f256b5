"""What every reader returns, and what it may be told beforehand."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

SAMPLE_ROWS = 2000
ABSENT: Any = type("Absent", (), {"__repr__": lambda self: "ABSENT"})()  # A key that a JSON row does not have.

# The line on which a row starts, and its cells, one for each column.
Row = tuple[int, list[Any]]


@dataclass(frozen=True)
class Trained:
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
class Wanted:
    """What the caller needs from a file, and knows about it.

    Attributes:
        labelled: whether there must be a label column.
        texts, labels, separator: what the user named.
        entities: whether to look for marked entities, where no model says so.
        trained: the model that the file is for, if there is one yet.
    """

    labelled: bool
    texts: Sequence[str] = ()
    labels: Sequence[str] = ()
    separator: str | None = None
    trained: Trained | None = None
    entities: bool = True

    @property
    def classes(self) -> Collection[str]:
        return self.trained.classes if self.trained else ()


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
