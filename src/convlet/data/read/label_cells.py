"""The ways in which a file's cells hold a score, a tick, or several labels with a separator."""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from enum import IntEnum, auto
from typing import Any

from convlet.data.table import is_blank

NO_SEPARATOR = "none"
SEPARATORS = ",;|#，；、"
_TICKS: dict[Any, bool] = {1: True, "true": True, "yes": True, "x": True, 0: False, "false": False, "no": False}
_DECIMAL_COMMA = re.compile(r"[-+]?\d+(,\d+)?")
_MOST_SLIPS = 3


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


def with_one_form_of_accents(labels: list[Any]) -> list[Any]:
    """An accent may be part of its letter or follow it. A label that occurs in both forms gets the first kind."""
    distinct = {label for label in set(labels) if isinstance(label, str)}
    ways = {label: whole for label in distinct if label != (whole := unicodedata.normalize("NFC", label)) in distinct}
    return [ways.get(label, label) for label in labels] if ways else labels


def split(cell: str, separator: str) -> list[str]:
    return [label for part in cell.split(separator) if (label := part.strip())]


class Meaning(IntEnum):
    """What a separator means in a column of labels. Where several occur, the one with the last meaning counts."""

    PART_OF_NAMES = auto()  # As in "Billing, late" or "LOC|city".
    SLIPS = auto()  # Each row has one label, but for a very few.
    AMBIGUOUS = auto()
    LISTS = auto()


def _meaning_of(separator: str, cells: Mapping[str, int]) -> Meaning:
    """`cells` has the number of rows of each distinct cell.

    Lists differ in length, and mix a few labels in many ways, so that a label stands now first and now later. The
    parts of a name keep their positions.
    """
    lists = Counter[tuple[str, ...]]()
    for cell, rows in cells.items():
        lists[tuple(split(cell, separator))] += rows
    joined = Counter({labels: rows for labels, rows in lists.items() if len(labels) > 1})
    endings = {labels[-1] for labels in joined}
    if min(map(len, lists)) > 2 and set().union(*lists) == {"0", "1"}:
        return Meaning.LISTS  # A 0 or a 1 for each class.
    if not joined or (len(endings) == 1 and all(map(_DECIMAL_COMMA.fullmatch, cells))):  # Such as 3,5 stars.
        return Meaning.PART_OF_NAMES
    share = joined.total() / lists.total()
    are_few = joined.total() <= _MOST_SLIPS and share <= (0.1 if joined.total() == 1 else 0.04)
    if are_few and all((label,) in lists for labels in joined for label in labels):
        return Meaning.SLIPS

    positions = defaultdict[str, set[int]](set)
    for labels in lists:
        for position, label in enumerate(labels):
            positions[label].add(position)
    moves = Counter[bool]()
    for labels, rows in joined.items():
        for label in labels[1:]:
            moves[len(positions[label]) > 1] += rows
    are_recombined, lengths_differ = len(positions) < len(lists), len(set(map(len, lists))) > 1
    if moves[True] >= moves[False]:
        if are_recombined and lengths_differ and share >= 0.02:
            return Meaning.LISTS
        return Meaning.PART_OF_NAMES if len(joined) == 1 and not are_recombined else Meaning.AMBIGUOUS
    are_mostly_distinct = len(lists) > max(20, lists.total() / 2)
    return Meaning.AMBIGUOUS if (are_recombined and lengths_differ) or are_mostly_distinct else Meaning.PART_OF_NAMES


def likeliest_separator(cells: Mapping[str, int]) -> tuple[str, Meaning]:
    """The separator that does most to make lists of the cells, and what it means in them."""
    used = set("".join(cells))
    meanings = ((mark, _meaning_of(mark, cells) if mark in used else Meaning.PART_OF_NAMES) for mark in SEPARATORS)
    return max(meanings, key=lambda found: found[1])


def separator_for(cells: Collection[str], classes: Collection[str]) -> str:
    """The separator that cuts the cells into a model's own labels."""
    return min(SEPARATORS, key=lambda mark: sum(part not in classes for cell in cells for part in split(cell, mark)))
