"""Telling which column holds the texts and which the labels."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any

from convlet.data.read.contents import Column
from convlet.data.read.label_cells import score, tick
from convlet.data.read.names import (
    ENTITY_NAMES,
    LABEL_NAMES,
    PAIR_NAMES,
    RELATION_NAMES,
    TEXT_NAMES,
    hints_at_labels,
    plain,
)
from convlet.data.table import ModelSchema, ReadOptions, Table, content, is_blank
from convlet.errors import DataError
from convlet.support.messages import first_few

VERDICTS = "accept", "reject", "ignore"
_WORD = re.compile(r"[\u3400-\u9fff]|\w+")
_LETTER = re.compile(r"[^\W\d_]")
_PLURAL_NAMES = "labels", "tags", "categories"


def _belong_together(first: Sequence[Any], second: Sequence[Any]) -> bool:
    """Whether two columns' texts share far more words within a row than between rows."""
    ours, theirs = ([set(_WORD.findall(str(cell).lower())) for cell in column] for column in (first, second))

    def shared(others: list[set[str]]) -> int:
        return sum(len(own & other) for own, other in zip(ours, others, strict=True))

    half = len(theirs) // 2
    return shared(theirs) > max(2 * shared(theirs[half:] + theirs[:half]), sum(map(len, ours)) / 3)


class _Chooser:
    def __init__(self, table: Table, name: str) -> None:
        self._table, self._name = table, name
        self._names = [plain(column) for column in table.columns]
        self.column = cache(lambda column: Column(self.cells(column)))

    def cells(self, column: int) -> list[Any]:
        return [content(row[column]) for row in self._table.sample]

    def prose_columns(self) -> list[int]:
        columns = map(self.column, range(len(self._names)))
        return [index for index, column in enumerate(columns) if column.is_prose and not column.repeats]

    def _is_misnamed(self, index: int) -> bool:
        """Whether a column's name promises texts, but it holds values such as Mr and Mrs while another has prose."""
        column = self.column(index)
        if column.is_prose or not (column.repeats or column.is_numeric or column.holds_ids or not column.cells):
            return False
        return bool(self.prose_columns())

    def repeated_labels(self, names: Sequence[str]) -> list[int]:
        """The columns of a list that is spread over several with one name, as Jira writes its labels."""
        found = [index for index, name in enumerate(self._names) if [name] == list(map(plain, names))]
        return found if len(found) > 1 and self._names[found[0]] in _PLURAL_NAMES else []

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

    def by_name(self, ranks: list[set[str]], taken: list[int], flag: str) -> list[int]:
        for names in ranks:
            found = [index for index, name in enumerate(self._names) if name in names and index not in taken]
            if len(found) > 1:
                rivals = " or ".join(repr(self._table.columns[index]) for index in found[:10])
                raise self.refuse(f"the {flag} could be in {rivals}", flag)
            if found:
                return found
        return []

    def all_by_name(self, names: Sequence[str], taken: list[int], flag: str) -> list[int]:
        """Nothing, unless every one is there."""
        found = [column for name in names for column in self.by_name([{plain(name)}], taken, flag)]
        return found if len(found) == len(names) else []

    def texts_by_name(self, trained: ModelSchema | None, taken: list[int]) -> list[int]:
        found = self.all_by_name(trained.texts, taken, "text") if trained else []
        if not found and not (trained and trained.kind == "pair"):
            found = self.by_name(TEXT_NAMES[:1], taken, "text")
            named = [index for index, name in enumerate(self._names) if name in TEXT_NAMES[1] and not found]
            found = found or self.by_name(TEXT_NAMES[1:], [*taken, *filter(self._is_misnamed, named)], "text")
        for names in PAIR_NAMES if trained is None or trained.kind == "pair" else ():
            found = found or self.all_by_name(names, taken, "text")
        return found

    def labels_by_name(self, trained: ModelSchema | None, texts: list[int]) -> list[int]:
        names = list(dict.fromkeys(trained.labels if trained else ()))
        found = self.repeated_labels(names) or self.all_by_name(names, texts, "label")
        if not found and verdict_column(self._table) is not None:  # Prodigy's multiple choice.
            found = self.by_name([{"accept"}], texts, "label")
        for name in _PLURAL_NAMES if "label" not in self._names else ():
            found = found or self.repeated_labels([name])
        return found or self.by_name(LABEL_NAMES, texts, "label")

    def _could_be_texts(self, index: int, has_labels: bool) -> bool:
        """Where the column of texts is missing, the longest of the others must not stand in for it."""
        column = self.column(index)
        if column.is_numeric or (column.holds_ids and not has_labels and len(column.cells) > 2):
            return False
        is_categorical = column.repeats and max(column.word_counts) <= 1
        return not is_categorical or has_labels or (len(self._names) == 2 and not self._table.has_header)

    def _refuse_nested(self, sizes: dict[int, int]) -> None:
        """Stop if lists or objects have far more in them than any column of strings, whose `sizes` are given."""
        nested = [column for column in sizes if any(isinstance(cell, list | dict) for cell in self.cells(column))]
        large = [c for c in nested if sum(map(len, self.column(c).counts)) > 2 * max(sizes.values())]
        if large and not self.prose_columns():
            names = first_few(self._table.columns[column] for column in sorted(large))
            raise DataError(
                f"{self._name}: the texts seem to be nested inside {names}, which convlet does not read. "
                'Give each row its text as one string, as in {"text": "...", "label": "..."}.'
            )

    def texts_by_contents(self, labels: list[int], pairs: bool | None) -> list[int]:
        """The only column of words, or the one with by far the most. For pairs, the two with the most."""
        sizes = {}
        for column in set(range(len(self._names))) - set(labels):
            words = [cell for cell in self.cells(column) if isinstance(cell, str) and _LETTER.search(cell)]
            sizes[column] = sum(map(len, set(words)))
        ranked = sorted(sizes, key=sizes.__getitem__, reverse=True)
        self._refuse_nested(sizes)

        def leads(count: int) -> bool:
            # Without a header, one column more than the texts is their label, so the longer need no margin.
            margin = 1 if len(self._names) == count + 1 and not self._table.has_header else 2
            return len(ranked) == count or (
                len(ranked) > count and sizes[ranked[count - 1]] > margin * sizes[ranked[count]]
            )

        if not pairs and leads(1) and (len(self._names) == 1 or self._could_be_texts(ranked[0], bool(labels))):
            return ranked[:1]
        if leads(2) and (pairs or (pairs is None and _belong_together(*map(self.cells, ranked[:2])))):
            return sorted(ranked[:2])
        if pairs:
            raise self.refuse("the model compares two texts, and it is not clear which two columns hold them", "text")
        raise self.refuse("it is not clear which column holds the texts (for pairs, name two)", "text")

    def _could_be_labels(self, column: int, pairs: bool) -> bool:
        cells = [cell for cell in self.cells(column) if not is_blank(cell)]
        numbers = list(map(score, cells))
        return self.column(column).repeats or (
            pairs and None not in numbers and any(number % 1 for number in numbers if number)
        )

    def _is_ticked(self, column: int) -> bool:
        """Most cells decide, so that a faulty one is reported later and does not cost the whole label."""
        ticks = [tick(cell) for cell in self.cells(column) if not is_blank(cell)]
        return bool(self._table.has_header and self._names[column]) and ticks.count(None) < len(ticks) / 2

    def labels_by_contents(self, texts: list[int], trained: ModelSchema | None) -> list[int]:
        found = [column for column in range(len(self._names)) if column not in texts]
        if not found:
            count = "one column" if len(texts) == 1 else "two columns"
            raise DataError(f"{self._name} has {count}, but training and evaluating need a label beside each text.")
        if len(found) > 1:
            known = [column for column in found if trained and self.column(column).are_classes(trained.classes)]
            filled = [column for column in found if not all(map(is_blank, self.cells(column)))]
            found = known or [c for c in filled if self._is_ticked(c) or self._could_be_labels(c, len(texts) > 1)]
        several = (trained is None or trained.several_labels) and all(map(self._is_ticked, found))
        if len(found) > 1 and not several:
            found = [column for column in found if len(self.column(column).counts) > 1]
            found = [column for column in found if hints_at_labels(self._names[column])] or found
        if not found or (len(found) > 1 and not several):
            raise self.refuse("it is not clear which column holds the labels", "label")
        return found


def verdict_column(table: Table) -> int | None:
    """The column in which an annotator accepted or rejected each row's label, as in Prodigy's exports."""
    for index, name in enumerate(table.columns):
        if plain(name) == "answer" and (answers := Column(row[index] for row in table.sample).counts):
            return index if all(answer.lower() in VERDICTS for answer in answers) else None
    return None


def unused_prose(table: Table, used: Sequence[int]) -> list[int]:
    return [column for column in _Chooser(table, "").prose_columns() if column not in used]


def named_texts(table: Table, wanted: ReadOptions, name: str) -> list[int]:
    return [_Chooser(table, name).named(text, "text") for text in wanted.texts]


def relation_column(table: Table, wanted: ReadOptions, taken: list[int], name: str) -> int:
    """`taken` holds the columns of the text and the entities."""
    chooser, trained = _Chooser(table, name), wanted.trained
    found = [chooser.named(label, "label") for label in wanted.labels]
    found = found or (chooser.all_by_name(trained.labels, taken, "label") if trained else [])
    found = found or chooser.by_name([RELATION_NAMES, *LABEL_NAMES], taken, "label")
    if not found:
        found = [column for column in range(len(table.columns)) if column not in taken]
        found = found if len(found) < 2 else [column for column in found if chooser.column(column).repeats]
    if len(found) != 1:
        raise chooser.refuse("it is not clear which column holds the relations, if any does", "label")
    return found[0]


def fact_columns(table: Table, name: str) -> list[int] | None:
    """The columns of the head, the relation and the tail, if the header names them."""
    chooser = _Chooser(table, name)
    for entities in ENTITY_NAMES:
        if found := chooser.all_by_name(entities, [], "text"):
            return [found[0], relation_column(table, ReadOptions(True), found, name), found[1]]
    if len(table.columns) != 3:
        raise DataError(f"{name} has {len(table.columns)} columns. Give each fact as head, relation and tail.")
    return None


def choose_columns(table: Table, wanted: ReadOptions, name: str) -> tuple[list[int], list[int]]:
    """The places of the text column, or of a pair's two. Then, if labels are wanted, that of the label column or those
    of a 0/1 column for each label."""
    chooser, trained = _Chooser(table, name), wanted.trained
    texts = [chooser.named(text, "text") for text in wanted.texts]
    labels = chooser.repeated_labels(wanted.labels) or [chooser.named(label, "label") for label in wanted.labels]
    if len({*texts, *labels}) < len(texts) + len(labels):
        raise chooser.refuse("one column is named twice, or for both the texts and the labels", "label")
    texts = texts or chooser.texts_by_name(trained, labels)
    if wanted.labelled and not labels:
        labels = chooser.labels_by_name(trained, texts)
    if not texts:
        if not labels and len(table.columns) > 1:
            columns = range(len(table.columns))
            labels = [column for column in columns if chooser.column(column).are_classes(wanted.classes)][:1]
        texts = chooser.texts_by_contents(labels, trained.kind == "pair" if trained else None)
    return texts, (labels or chooser.labels_by_contents(texts, trained)) if wanted.labelled else []
