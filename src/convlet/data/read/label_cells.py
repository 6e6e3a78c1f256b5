"""Parsing label cells that hold a score, a 0/1 flag, or several labels with a separator."""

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
_FLAGS: dict[Any, bool] = {1: True, "true": True, "yes": True, "x": True, 0: False, "false": False, "no": False}
_DECIMAL_COMMA = re.compile(r"[-+]?\d+(,\d+)?")
_MAX_OUTLIERS = 3


def parse_flag(cell: Any) -> bool | None:
    """Return the value of a cell in a 0/1 column, or None if it is not a flag. A blank cell is false."""
    if is_blank(cell):
        return False
    word = str(cell).strip().lower()
    return _FLAGS[word] if word in _FLAGS else _FLAGS.get(number_in(word))


def number_in(cell: Any) -> float | None:
    """Return the cell as a finite number, which may have a decimal comma, or None if it is not one.

    It is stricter than `parse_number`, which would make a flag of 1% and a number of the labels 1,200,300.
    """
    try:
        value = float(str(cell).replace(",", "."))
    except ValueError:
        return None
    return value if math.isfinite(value) else None


def unify_accents(labels: list[Any]) -> list[Any]:
    """Give a label that occurs both with composed and with decomposed accents its composed form (NFC)."""
    distinct = {label for label in set(labels) if isinstance(label, str)}
    composed = {label: unicodedata.normalize("NFC", label) for label in distinct}
    replacements = {label: form for label, form in composed.items() if form != label and form in distinct}
    return [replacements.get(label, label) for label in labels] if replacements else labels


def split_labels(cell: str, separator: str) -> list[str]:
    return [label for part in cell.split(separator) if (label := part.strip())]


class SeparatorRole(IntEnum):
    """The role of a separator in a column of labels. If several occur, the one with the highest value wins."""

    PART_OF_NAMES = auto()  # As in "Billing, late" or "LOC|city".
    OUTLIERS = auto()  # Each row has one label, but for a very few.
    AMBIGUOUS = auto()
    LISTS = auto()


def _role_of(separator: str, cells: Mapping[str, int]) -> SeparatorRole:
    """Infer the separator's role from `cells`, which maps each distinct cell to its number of rows.

    Lists differ in length, and mix a few labels in many ways, so that a label stands now first and now later. The
    parts of a name keep their positions.
    """
    lists = Counter[tuple[str, ...]]()
    for cell, rows in cells.items():
        lists[tuple(split_labels(cell, separator))] += rows
    joined = Counter({labels: rows for labels, rows in lists.items() if len(labels) > 1})
    endings = {labels[-1] for labels in joined}
    if min(map(len, lists)) > 2 and set().union(*lists) == {"0", "1"}:
        return SeparatorRole.LISTS  # A 0 or a 1 for each class.
    if not joined or (len(endings) == 1 and all(map(_DECIMAL_COMMA.fullmatch, cells))):  # Such as 3,5 stars.
        return SeparatorRole.PART_OF_NAMES
    joined_fraction = joined.total() / lists.total()
    are_few = joined.total() <= _MAX_OUTLIERS and joined_fraction <= (0.1 if joined.total() == 1 else 0.04)
    if are_few and all((label,) in lists for labels in joined for label in labels):
        return SeparatorRole.OUTLIERS

    positions = defaultdict[str, set[int]](set)
    for labels in lists:
        for position, label in enumerate(labels):
            positions[label].add(position)
    position_varies = Counter[bool]()
    for labels, rows in joined.items():
        for label in labels[1:]:
            position_varies[len(positions[label]) > 1] += rows
    are_recombined, lengths_differ = len(positions) < len(lists), len(set(map(len, lists))) > 1
    if position_varies[True] >= position_varies[False]:
        if are_recombined and lengths_differ and joined_fraction >= 0.02:
            return SeparatorRole.LISTS
        return SeparatorRole.PART_OF_NAMES if len(joined) == 1 and not are_recombined else SeparatorRole.AMBIGUOUS
    are_mostly_distinct = len(lists) > max(20, lists.total() / 2)
    is_ambiguous = (are_recombined and lengths_differ) or are_mostly_distinct
    return SeparatorRole.AMBIGUOUS if is_ambiguous else SeparatorRole.PART_OF_NAMES


def likeliest_separator(cells: Mapping[str, int]) -> tuple[str, SeparatorRole]:
    """Return the separator that is likeliest to make lists of the cells, and its role in them."""
    characters = set("".join(cells))
    roles = {
        separator: _role_of(separator, cells) if separator in characters else SeparatorRole.PART_OF_NAMES
        for separator in SEPARATORS
    }
    return max(roles.items(), key=lambda item: item[1])


def separator_for(cells: Collection[str], classes: Collection[str]) -> str:
    """Return the separator that best splits the cells into a model's classes."""
    return min(
        SEPARATORS,
        key=lambda separator: sum(part not in classes for cell in cells for part in split_labels(cell, separator)),
    )
