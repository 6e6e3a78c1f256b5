"""Telling which column holds the texts and which the labels."""

import re
from collections.abc import Collection, Sequence
from typing import Any

from convlet.data.table import Table, Wanted, is_blank
from convlet.errors import DataError

# A name of the first rank wins over those of the second. Two names of one rank are ambiguous.
_TEXT_NAMES = (
    "text texts 文本",
    "sentence review content comment message body tweet utterance query question document description phrase input "
    "headline title texte texto reviewtext commenttext 内容 评论 句子 正文 标题 评价 问题",
)
_LABEL_NAMES = (
    "label labels 标签",
    "category class intent sentiment target topic tag tags polarity emotion categories y 类别 分类 类型 情感 意图",
)
TEXT_NAMES = [set(rank.split()) for rank in _TEXT_NAMES]
LABEL_NAMES = [set(rank.split()) for rank in _LABEL_NAMES]
_LETTER = re.compile(r"[^\W\d_]")
_NUMBER = re.compile(r"\s*[-+]?\d+([.,]\d+)?\s*")


def plain(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.casefold())


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def header_names(wanted: Wanted) -> set[str]:
    given = wanted.text, wanted.label, wanted.trained_text, wanted.trained_label
    return set().union(*TEXT_NAMES, *LABEL_NAMES, (plain(name) for name in given if name and not name.isdigit()))


def repeats(cells: Sequence[Any]) -> bool:
    """Whether a column's values come back often enough to be labels."""
    filled = [str(cell).strip() for cell in cells if not is_blank(cell)]
    return 0 < len(set(filled)) <= len(filled) / 2


def are_classes(cells: Sequence[Any], classes: Collection[str]) -> bool:
    filled = [str(cell).strip() for cell in cells if not is_blank(cell)]
    return sum(cell in classes for cell in filled) > 0.8 * len(filled)


class _Chooser:
    def __init__(self, table: Table, name: str) -> None:
        self._table, self._name = table, name
        self._names = [plain(column) for column in table.columns]

    def cells(self, column: int) -> list[Any]:
        return [row[column] for row in self._table.sample]

    def refuse(self, fault: str, flag: str) -> DataError:
        shown = self._table.columns if self._table.has_header else [str(cell)[:30] for cell in self._table.sample[0]]
        listed = ", ".join(f"{number} {column!r}" for number, column in enumerate(shown[:50], 1))
        return DataError(f"{self._name}: {fault}. Choose with --{flag} NAME or --{flag} NUMBER. The columns: {listed}.")

    def named(self, name: str, flag: str) -> int:
        found = [index for index, column in enumerate(self._table.columns) if column == name]
        found = found or [index for index, column in enumerate(self._names) if column == plain(name)]
        if not found and name.isdecimal() and 1 <= int(name) <= len(self._names):
            return int(name) - 1
        if len(found) != 1:
            raise self.refuse(f"{len(found)} columns are called {name!r}" if found else f"no column is {name!r}", flag)
        return found[0]

    def by_name(self, trained: str | None, ranks: list[set[str]], taken: int | None, flag: str) -> int | None:
        for names in [{plain(trained)}, *ranks] if trained else ranks:
            found = [index for index, name in enumerate(self._names) if name in names and index != taken]
            if len(found) > 1:
                rivals = " or ".join(repr(self._table.columns[index]) for index in found)
                raise self.refuse(f"the {flag} could be in {rivals}", flag)
            if found:
                return found[0]
        return None

    def text_by_contents(self, label: int | None) -> int:
        """The only column of words, or the one with by far the most."""
        sizes = {}
        for column in set(range(len(self._names))) - {label}:
            words = [cell for cell in self.cells(column) if isinstance(cell, str) and _LETTER.search(cell)]
            sizes[column] = sum(map(len, set(words)))
        ranked = sorted(sizes, key=sizes.__getitem__, reverse=True)
        # Two columns without a header are a text and its label, so the longer needs no margin.
        margin = 1 if len(self._names) == 2 and not self._table.has_header else 2
        if not ranked or (len(ranked) > 1 and sizes[ranked[0]] <= margin * sizes[ranked[1]]):
            raise self.refuse("it is not clear which column holds the texts", "text")
        return ranked[0]

    def label_by_contents(self, text: int, classes: Collection[str]) -> int:
        found = [column for column in range(len(self._names)) if column != text]
        if not found:
            raise DataError(f"{self._name} has one column, but training and evaluating need a label beside each text.")
        if len(found) > 1:
            known = [column for column in found if are_classes(self.cells(column), classes)]
            found = known or [column for column in found if repeats(self.cells(column))]
        if len(found) != 1:
            raise self.refuse("it is not clear which column holds the labels", "label")
        return found[0]


def choose_columns(table: Table, wanted: Wanted, name: str) -> tuple[int, int | None]:
    """The places of the text column and, if labels are wanted, the label column."""
    chooser = _Chooser(table, name)
    text = chooser.named(wanted.text, "text") if wanted.text else None
    label = chooser.named(wanted.label, "label") if wanted.label else None
    if text is not None and text == label:
        raise chooser.refuse("the texts and the labels cannot be the same column", "label")
    if text is None:
        text = chooser.by_name(wanted.trained_text, TEXT_NAMES, label, "text")
    if label is None and wanted.labelled:
        label = chooser.by_name(wanted.trained_label, LABEL_NAMES, text, "label")
    if text is None:
        if label is None and len(table.columns) > 1:
            columns = range(len(table.columns))
            label = next((column for column in columns if are_classes(chooser.cells(column), wanted.classes)), None)
        text = chooser.text_by_contents(label)
    if not wanted.labelled:
        return text, None
    return text, chooser.label_by_contents(text, wanted.classes) if label is None else label
