"""Records are rows with named columns. They may come as a data frame or as a list of dicts."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain, repeat
from operator import itemgetter
from typing import Any

import numpy as np

from convlet.errors import DataError
from convlet.support.messages import first_few
from convlet.text.arrow import as_texts
from convlet.text.numbers import is_placeholder, parse_number
from convlet.text.stored import stored
from convlet.text.strings import EncodedTexts, as_list

MAX_COLUMNS = 1000
CHUNK_ROWS = 50_000  # Records that may lie in a temporary file are read so many at a time.


def is_missing(cell: Any) -> bool:
    return cell is None or (not isinstance(cell, str) and str(cell) in ("nan", "<NA>", "NaT"))


def cell_text(cell: Any) -> str | None:
    """Return a cell as a CSV file would have it, or None if it has no such form. A list is its items in turn."""
    if isinstance(cell, str):
        return str.__str__(cell)
    if isinstance(cell, list | tuple | np.ndarray):
        items = [None if isinstance(item, list | tuple) else cell_text(item) for item in cell]
        return None if None in items else ", ".join(filter(None, items))
    if isinstance(cell, bytes | Mapping):
        return None
    if isinstance(cell, float | np.floating):  # pandas makes floats of integers that have a gap among them.
        return "" if math.isnan(cell) else str(cell).removesuffix(".0")
    return "" if is_missing(cell) else str(cell)


@dataclass(eq=False)
class Records(Sequence[dict[str, Any]]):
    """Records, stored by column.

    Attributes:
        locate: says where the row with an index is, for messages.
    """

    columns: dict[str, Sequence[Any]]
    locate: Callable[[int], str] = "The record at position {}".format

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __getitem__(self, index: Any) -> Any:
        cells = {name: column[index] for name, column in self.columns.items()}
        if not isinstance(index, slice):
            return cells
        return Records(cells, lambda row: self.locate(range(len(self))[index][row]))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return map(dict, map(zip, repeat(list(self.columns)), zip(*self.columns.values(), strict=True)))

    def _error(self, row: int, name: str, fault: str) -> DataError:
        return DataError(f"{self.locate(row)}: the column {name!r} {fault}.")

    def texts(self, name: str) -> list[str]:
        """Return a column's cells as strings. A missing value is empty."""
        cells: list[Any] = [cell if type(cell) is str else cell_text(cell) for cell in self.columns[name]]
        if None in cells:
            raise self._error(cells.index(None), name, "holds bytes or a nested value. Make it a string or a number")
        return cells

    def numbers(self, name: str, decimal_comma: bool) -> np.ndarray:
        """Return a column's cells as float64, with NaN for those that are blank."""
        column = self.columns[name]
        cells = list(column) if type(column) is EncodedTexts else column
        try:
            if (numbers := np.asarray(cells, np.float64)).ndim == 1:
                return numbers
        except (ValueError, TypeError, OverflowError):
            pass

        @cache
        def parsed(cell: str) -> float | None:
            return math.nan if not cell or is_placeholder(cell) else parse_number(cell, decimal_comma)

        values = list(map(parsed, texts := list(map(str.strip, self.texts(name)))))
        if None in values:
            row = values.index(None)
            raise self._error(row, name, f"holds numbers, but this is {texts[row][:40]!r}. Mend it or leave it blank")
        return np.array(values, np.float64)

    def followed_by(self, others: Sequence[dict[str, Any]]) -> "Records":
        """Return these records and some others, with every cell as a string."""
        parts = self, as_records(others, list(self.columns))
        chunks = [part[at : at + CHUNK_ROWS] for part in parts for at in range(0, len(part), CHUNK_ROWS)]
        return Records(
            {name: stored(chain.from_iterable(each.texts(name) for each in chunks)) for name in self.columns}
        )

    def with_columns(self, columns: dict[str, Any]) -> "Records":
        return replace(self, columns=self.columns | columns)


def _frame_names(rows: Any) -> list[Any] | None:
    """Return the column names of a table of pandas, polars or Arrow. For anything else, return None."""
    if len(getattr(rows, "shape", ())) != 2 or not hasattr(rows, "columns"):
        return None
    return list(getattr(rows, "column_names", rows.columns))


def _frame_cells(column: Any) -> Sequence[Any]:
    is_numeric = (
        str(getattr(column, "dtype", getattr(column, "type", ""))).lower().startswith(("int", "float", "double"))
    )
    return np.asarray(column) if is_numeric else as_texts(column, blank_nulls=True)  # type: ignore[return-value]


def are_records(rows: Any) -> bool:
    """Return whether the rows are dicts, or a data frame of several columns. They may not be an iterator."""
    if (names := _frame_names(rows)) is not None:
        return len(names) > 1
    is_flat = isinstance(rows, Sequence) or len(getattr(rows, "shape", ())) == 1
    return is_flat and isinstance(next(iter(rows), None), Mapping)


def _check_present(names: Sequence[str], present: Sequence[str]) -> None:
    if missing := [name for name in names if name not in present]:
        raise DataError(
            f"The records lack the column{'s' * (len(missing) > 1)} {first_few(missing, 10)}, which the model reads. "
            f"They have {first_few(present, 10) or 'none'}. Add what is missing, with blank cells if need be."
        )


def _of_dicts(rows: list[Any], names: Sequence[str] | None) -> Records:
    """A key that only some of the rows have is a blank cell in the others."""
    try:
        if names:  # Without rows too.
            return Records({name: list(map(itemgetter(name), rows)) for name in names})
    except (LookupError, TypeError):
        pass
    for position, row in enumerate(rows):
        if not isinstance(row, Mapping):
            columns = f" with the keys {first_few(names, 10)}" if names else ""
            raise DataError(
                f"The item at position {position} is of type {type(row).__name__}, and not a record. "
                f"Give a data frame, or a list of dicts{columns}."
            )
    keys = {str(key): key for key in dict.fromkeys(chain.from_iterable(rows))}
    _check_present(names := names or _checked_names(list(keys)), list(keys))
    return Records({name: [row.get(keys[name]) for row in rows] for name in names})


def _checked_names(names: list[str]) -> list[str]:
    if not 0 < len(names) <= MAX_COLUMNS:
        raise DataError(f"The records have {len(names):,} columns. Give them from 1 to {MAX_COLUMNS:,}.")
    return names


def as_records(rows: Any, names: Sequence[str] | None = None) -> Records:
    """Return these columns of a data frame or of some dicts, or else all of their columns."""
    if type(rows) is list:
        return _of_dicts(rows, names)
    if isinstance(rows, Records):
        _check_present(names := names or _checked_names(list(rows.columns)), list(rows.columns))
        return replace(rows, columns={name: rows.columns[name] for name in names})
    if isinstance(rows, Mapping):
        raise DataError("The records are one dict. Give a list of them, such as [record], or a data frame.")
    if (keys := _frame_names(rows)) is None:
        return _of_dicts(as_list(rows, "records"), names)
    present = list(map(str, keys))
    _check_present(names := names or _checked_names(present), present)
    if repeated := [name for name in names if present.count(name) > 1]:
        raise DataError(f"Several columns are called {repeated[0]!r}. Give each a name of its own.")
    return Records({name: _frame_cells(rows[keys[present.index(name)]]) for name in names})
