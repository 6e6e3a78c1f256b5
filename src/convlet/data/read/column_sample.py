"""Classifying the cells of a column as numbers, identifiers, categories or prose."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from functools import cached_property
from statistics import median
from typing import Any

from convlet.data.table import to_text
from convlet.text.numbers import is_placeholder

_NUMERIC = re.compile(r"[-+$€£¥(]*\d[-+\d\s.,:/%$€£¥()eETZ]*(?:[AP]M|UTC)?")
_IDEOGRAPHS = re.compile("[\u3040-\u30ff\u3400-\u9fff]")
_UNSPACED_LETTERS = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]")  # Thai, Lao, Burmese and Khmer.
_WORD = re.compile(r"[^\W\d_]\S*")
_MEASURED_CHARACTERS = 200
_MEASURED_CELLS = 200


def mostly(conditions: Iterable[bool]) -> bool:
    """Return whether more than nine in ten of the conditions hold."""
    counts = Counter(conditions)
    return counts[True] > 9 * counts[False]


def is_numeric(cell: str) -> bool:
    """Return whether the cell is a number, an amount, a date or a time."""
    return _NUMERIC.fullmatch(cell) is not None


def word_count(text: str) -> float:
    """Count the words at the start of the text. For a script without spaces, estimate them from its characters."""
    text, ideographs = _IDEOGRAPHS.subn(" ", text[:_MEASURED_CHARACTERS])
    text, letters = _UNSPACED_LETTERS.subn(" ", text)
    return len(_WORD.findall(text)) + ideographs / 2 + letters / 5


class ColumnSample:
    """Statistics on a sample of one column. `cells` holds those that are not blank, as text."""

    def __init__(self, cells: Iterable[Any]) -> None:
        self.cells = [text for cell in cells if (text := to_text(cell).strip())]

    @cached_property
    def counts(self) -> Counter[str]:
        return Counter(self.cells)

    @cached_property
    def singletons(self) -> int:
        """The number of values that occur once."""
        return sum(count == 1 for count in self.counts.values())

    @property
    def repeats(self) -> bool:
        """Whether the values repeat often enough to be labels."""
        return 0 < len(self.counts) <= len(self.cells) / 2

    @cached_property
    def word_counts(self) -> list[float]:
        return list(map(word_count, self.cells[:: 1 + len(self.cells) // _MEASURED_CELLS]))

    @property
    def is_prose(self) -> bool:
        return bool(self.cells) and median(self.word_counts) >= 3 and not mostly(c[0] in "[{" for c in self.cells)

    @property
    def is_numeric(self) -> bool:
        return mostly(is_numeric(cell) for cell in self.cells if not is_placeholder(cell))

    @property
    def holds_ids(self) -> bool:
        """Whether the cells are codes such as T-1042."""
        return not self.repeats and mostly(" " not in cell and has_digit(cell) for cell in self.cells)

    def are_classes(self, classes: Collection[str]) -> bool:
        """Return whether most of the cells are among the classes."""
        return sum(cell in classes for cell in self.cells) > 0.8 * len(self.cells)


def has_digit(cell: str) -> bool:
    return re.search(r"\d", cell) is not None
