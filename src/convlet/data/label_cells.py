"""The ways in which a file's cells hold several labels, or a score."""

import ast
import math
import re
import unicodedata
from collections.abc import Collection
from typing import Any

from convlet.data.table import is_blank

NO_SEPARATOR = "none"
SEPARATORS = ",;|，；、"
_TICKS: dict[Any, bool] = {1: True, "true": True, "yes": True, "x": True, 0: False, "false": False, "no": False}
_DECIMAL_COMMA = re.compile(r"[-+]?\d+(,\d+)?")


def tick(cell: Any) -> bool | None:
    """Whether a cell of a 0/1 column is on, or None if it is neither on nor off."""
    if is_blank(cell):
        return False
    word = str(cell).strip().lower()
    return _TICKS[word] if word in _TICKS else _TICKS.get(score(word))


def score(cell: Any) -> float | None:
    """A finite number, which may have a decimal comma."""
    try:
        value = float(str(cell).replace(",", "."))
    except ValueError:
        return None
    return value if math.isfinite(value) else None


def written_lists(cells: Collection[str]) -> dict[str, list[Any]] | None:
    """What each cell holds, if all are lists as JSON or Python writes them."""
    if not all(cell.startswith("[") and cell.endswith("]") for cell in cells):
        return None
    try:
        # NumPy leaves out the commas, and Python would then run the strings together.
        lists = {cell: ast.literal_eval(re.sub(r"""(['"])\s+(['"])""", r"\1, \2", cell)) for cell in cells}
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        return None
    return lists if all(isinstance(value, list) for value in lists.values()) else None


def with_one_form_of_accents(labels: list[Any]) -> list[Any]:
    """An accent may be part of its letter or follow it. A label that occurs in both forms gets the first kind."""
    distinct = {label for label in set(labels) if isinstance(label, str)}
    ways = {label: whole for label in distinct if label != (whole := unicodedata.normalize("NFC", label)) in distinct}
    return [ways.get(label, label) for label in labels] if ways else labels


def split(cell: str, separator: str) -> list[str]:
    return [label for part in cell.split(separator) if (label := part.strip())]


def separator_of(cells: Collection[str]) -> str | None:
    """The separator of distinct cells that are lists of labels.

    Lists differ in length, and mix a few labels in many ways. The parts of "Billing, late" or "LOC|city" do not.
    """
    for separator in SEPARATORS:
        lists = {tuple(split(cell, separator)) for cell in cells}
        endings = {labels[-1] for labels in lists if len(labels) > 1}
        are_decimals = len(endings) == 1 and all(map(_DECIMAL_COMMA.fullmatch, cells))  # Such as 3,5 stars.
        if all(lists) and len(set(map(len, lists))) > 1 and len(set().union(*lists)) < len(lists) and not are_decimals:
            return separator
    return None


def separator_for(cells: Collection[str], classes: Collection[str]) -> str:
    """The separator that cuts the cells into a model's own labels."""
    return min(SEPARATORS, key=lambda mark: sum(part not in classes for cell in cells for part in split(cell, mark)))
