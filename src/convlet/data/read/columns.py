"""Choosing the columns that hold the texts and the labels."""

import re
import shlex
from collections.abc import Collection, Sequence
from functools import cache
from itertools import chain
from operator import lt
from typing import Any

from convlet.data.read.column_sample import ColumnSample
from convlet.data.read.json_paths import strings_in
from convlet.data.read.label_cells import number_in, parse_flag
from convlet.data.read.names import (
    ENTITY_NAMES,
    LABEL_NAMES,
    PAIR_NAMES,
    RELATION_NAMES,
    SPAN_NAMES,
    TEXT_NAMES,
    TYPE_SUFFIXES,
    ends_in_id,
    hints_at_labels,
    may_name_ids,
    normalise_name,
)
from convlet.data.table import ModelSchema, ReadOptions, Table, input_value, is_blank
from convlet.errors import DataError
from convlet.support.messages import first_few
from convlet.text.numbers import is_placeholder, parse_number

_ANSWERS = "accept", "reject", "ignore"
_WORD = re.compile(r"[\u3400-\u9fff]|\w+")
_LETTER = re.compile(r"[^\W\d_]")
_PLURAL_NAMES = "labels", "tags", "categories"


def _look_like_pairs(first: Sequence[Any], second: Sequence[Any]) -> bool:
    """Return whether two columns' texts share far more words within a row than between rows."""
    left, right = ([set(_WORD.findall(str(cell).lower())) for cell in column] for column in (first, second))

    def overlap(others: list[set[str]]) -> int:
        return sum(len(words & other) for words, other in zip(left, others, strict=True))

    half = len(right) // 2
    return overlap(right) > max(2 * overlap(right[half:] + right[:half]), sum(map(len, left)) / 3)


class ColumnChooser:
    """The rules for finding columns by name or by contents. Methods return column indices, or [] for no match."""

    def __init__(self, table: Table, name: str) -> None:
        self._table, self._file_name = table, name
        self._names = [normalise_name(column) for column in table.columns]
        self.column = cache(lambda column: ColumnSample(self.cells(column)))

    def cells(self, column: int) -> list[Any]:
        return [input_value(row[column]) for row in self._table.sample]

    def prose_columns(self) -> list[int]:
        columns = map(self.column, range(len(self._names)))
        prose = (index for index, column in enumerate(columns) if column.is_prose and not column.repeats)
        return [index for index in prose if not self._is_bookkeeping(index)]

    def _is_bookkeeping(self, index: int) -> bool:
        return self._table.columns[index] in self._table.roles.bookkeeping

    def all_named(self, name: str) -> list[int]:
        """Find every column of this name. Jira spreads a list, such as an issue's comments, over several."""
        exact = [index for index, column in enumerate(self._table.columns) if column == name]
        return exact or [index for index, column in enumerate(self._names) if column == normalise_name(name)]

    def _is_misnamed(self, index: int) -> bool:
        """Return whether a column that is named like texts holds values such as Mr and Mrs while another has prose."""
        column = self.column(index)
        if column.is_prose or not (column.repeats or column.is_numeric or column.holds_ids or not column.cells):
            return False
        return bool(self.prose_columns())

    def repeated_labels(self, names: Sequence[str]) -> list[int]:
        """Find the columns of a list that is spread over several with one name, as Jira writes its labels."""
        matches = [index for index, name in enumerate(self._names) if [name] == list(map(normalise_name, names))]
        is_list = len(matches) > 1 and (self._names[matches[0]] in _PLURAL_NAMES or "issuekey" in self._names)
        return matches if is_list else []

    def error(self, problem: str, flag: str) -> DataError:
        names = self._table.columns if self._table.has_header else [str(cell)[:30] for cell in self._table.sample[0]]
        listed = ", ".join(f"{number} {column!r}" for number, column in enumerate(names[:50], 1))
        return DataError(
            f"{self._file_name}: {problem}. Choose with --{flag} NAME or --{flag} NUMBER. The columns: {listed}."
        )

    def named(self, name: str, flag: str) -> int:
        """Find the column that the user chose with `--flag`, by its name or its number."""
        matches = self.all_named(name)
        if not matches and name.isdecimal() and 1 <= int(name) <= len(self._names):
            return int(name) - 1
        if len(matches) != 1:
            problem = f"{len(matches)} columns are called {name!r}" if matches else f"no column is {name!r}"
            raise self.error(problem, flag)
        return matches[0]

    def by_name(self, tiers: list[set[str]], taken: list[int], flag: str) -> list[int]:
        """Find the one column, outside `taken`, in the first tier of names that has a match."""
        for names in tiers:
            matches = [index for index, name in enumerate(self._names) if name in names and index not in taken]
            if len(matches) > 1:
                listed = " or ".join(repr(self._table.columns[index]) for index in matches[:10])
                raise self.error(f"the {flag} could be in {listed}", flag)
            if matches:
                return matches
        return []

    def all_by_name(self, names: Sequence[str], taken: list[int], flag: str) -> list[int]:
        """Find a column for each of the names, or none at all."""
        matches = [column for name in names for column in self.by_name([{normalise_name(name)}], taken, flag)]
        return matches if len(matches) == len(names) else []

    def texts_by_name(self, schema: ModelSchema | None, taken: list[int]) -> list[int]:
        matches = self.all_by_name(schema.texts, taken, "text") if schema else []
        if not matches and not (schema and schema.kind == "pair"):
            matches = self.by_name(TEXT_NAMES[:1], taken, "text")
            named = [index for index, name in enumerate(self._names) if name in TEXT_NAMES[1] and not matches]
            matches = matches or self.by_name(TEXT_NAMES[1:], [*taken, *filter(self._is_misnamed, named)], "text")
        for names in PAIR_NAMES if schema is None or schema.kind == "pair" else ():
            matches = matches or self.all_by_name(names, taken, "text")
        return matches

    def _labels_of_model(self, schema: ModelSchema | None, texts: list[int]) -> list[int]:
        names = list(dict.fromkeys(schema.labels if schema else ()))
        return self.repeated_labels(names) or self.all_by_name(names, texts, "label")

    def labels_by_name(self, schema: ModelSchema | None, texts: list[int]) -> list[int]:
        matches = self._labels_of_model(schema, texts)
        if not matches and (annotated := self._table.roles.labels):
            matches = self.by_name([set(map(normalise_name, annotated))], texts, "label")
        if not matches and answer_column(self._table) is not None:  # Prodigy's multiple choice.
            matches = self.by_name([{"accept"}], texts, "label")
        for name in _PLURAL_NAMES if "label" not in self._names else ():
            matches = matches or self.repeated_labels([name])
        return matches or self.by_name(LABEL_NAMES, texts, "label")

    def labels_if_any(self, options: ReadOptions, texts: list[int]) -> list[int]:
        """In a file that need not have labels, a name such as "category" is not enough: it has to hold the classes."""
        tiers = [set(map(normalise_name, self._table.roles.labels)), LABEL_NAMES[0]]
        named = self._labels_of_model(options.schema, texts) or self.by_name(tiers, texts, "label")
        return named or [column for column in self.with_classes(options.classes) if column not in texts]

    def with_classes(self, classes: Collection[str]) -> list[int]:
        """Find the first column that holds a model's classes, unless it is the only one."""
        columns = range(len(self._names) if len(self._names) > 1 else 0)
        return [column for column in columns if self.column(column).are_classes(classes)][:1]

    def _could_be_texts(self, index: int, has_labels: bool) -> bool:
        """Return whether the column could hold texts, so that ids or categories never stand in for missing ones."""
        column = self.column(index)
        if column.is_numeric or (column.holds_ids and not has_labels and len(column.cells) > 2):
            return False
        is_categorical = column.repeats and max(column.word_counts) <= 1
        return not is_categorical or has_labels or (len(self._names) == 2 and not self._table.has_header)

    def _check_not_nested(self, sizes: dict[int, int]) -> None:
        """Raise if lists or objects hold far more text than any column of strings, whose `sizes` are given."""
        nested = [column for column in sizes if any(isinstance(cell, list | dict) for cell in self.cells(column))]
        large = [column for column in nested if sum(map(len, self.column(column).counts)) > 2 * max(sizes.values())]
        if large and not self.prose_columns():
            names = [self._table.columns[column] for column in sorted(large)]
            strings = chain(*(strings_in(self.cells(at)[0], self._table.columns[at]) for at in large))
            path = max(strings, key=lambda found: len(found[1]), default=(f"{names[0]}.text",))[0]
            raise DataError(
                f"{self._file_name}: the texts seem to be nested inside {first_few(names)}. "
                f"In JSON, name them by a dotted path, as in --text {shlex.quote(path)}."
            )

    def texts_by_contents(self, labels: list[int], pairs: bool | None) -> list[int]:
        """Find the column with by far the most text or, for pairs, the two. If `pairs` is None, it may be either."""
        sizes = {}
        for column in set(range(len(self._names))) - set(labels):
            words = [cell for cell in self.cells(column) if isinstance(cell, str) and _LETTER.search(cell)]
            sizes[column] = sum(map(len, set(words)))
        ranked = sorted(sizes, key=sizes.__getitem__, reverse=True)
        self._check_not_nested(sizes)

        def leads(count: int) -> bool:
            # Without a header, one column more than the texts is their label, so the longer need no margin.
            margin = 1 if len(self._names) == count + 1 and not self._table.has_header else 2
            return len(ranked) == count or (
                len(ranked) > count and sizes[ranked[count - 1]] > margin * sizes[ranked[count]]
            )

        if not pairs and leads(1) and (len(self._names) == 1 or self._could_be_texts(ranked[0], bool(labels))):
            return ranked[:1]
        if leads(2) and (pairs or (pairs is None and _look_like_pairs(*map(self.cells, ranked[:2])))):
            return sorted(ranked[:2])
        if pairs:
            raise self.error("the model compares two texts, and it is not clear which two columns hold them", "text")
        raise self.error("it is not clear which column holds the texts (for pairs, name two)", "text")

    def _could_be_labels(self, column: int, pairs: bool) -> bool:
        cells = [cell for cell in self.cells(column) if not is_blank(cell)]
        numbers = list(map(number_in, cells))
        return self.column(column).repeats or (
            pairs and None not in numbers and any(number % 1 for number in numbers if number)
        )

    def _could_be_scores(self, column: int) -> bool:
        """A column whose numbers only rise, or that is called an id, counts the rows."""
        numbers = [parse_number(cell) for cell in self.column(column).cells if not is_placeholder(cell)]
        values = [number for number in numbers if number is not None]
        is_index = len(values) > 2 and all(map(lt, values, values[1:])) and not any(value % 1 for value in values)
        return len(values) > 0.9 * len(numbers) and not is_index and not ends_in_id(self._table.columns[column])

    def _holds_flags(self, column: int) -> bool:
        """Return whether most cells are 0/1 flags. An invalid one is reported later, and does not hide the label."""
        flags = [parse_flag(cell) for cell in self.cells(column) if not is_blank(cell)]
        return bool(self._table.has_header and self._names[column]) and flags.count(None) < len(flags) / 2

    def labels_by_contents(self, texts: list[int], options: ReadOptions, has_pairs: bool = False) -> list[int]:
        schema = options.schema
        others = (column for column in range(len(self._names)) if column not in texts)
        candidates = [column for column in others if not self._is_bookkeeping(column)]
        if (
            len(candidates) == 1
            and may_name_ids(self._table.columns[candidates[0]])
            and self.column(candidates[0]).holds_ids
        ):
            raise self.error("its only other column holds ids. If it has no labels, see --descriptions", "label")
        if not candidates:
            count = "two columns" if has_pairs else "one column"
            raise DataError(
                f"{self._file_name} has {count}, but training and evaluating need a label beside each text."
            )
        if len(candidates) > 1:
            known = [column for column in candidates if schema and self.column(column).are_classes(schema.classes)]
            filled = [column for column in candidates if not all(map(is_blank, self.cells(column)))]
            numeric = [column for column in filled if options.regresses and self._could_be_scores(column)]
            candidates = (
                known
                or numeric
                or [
                    column for column in filled if self._holds_flags(column) or self._could_be_labels(column, has_pairs)
                ]
            )
        is_multi_label = (schema is None or schema.is_multi_label) and all(map(self._holds_flags, candidates))
        if len(candidates) > 1 and not is_multi_label:
            candidates = [column for column in candidates if len(self.column(column).counts) > 1]
            candidates = [column for column in candidates if hints_at_labels(self._names[column])] or candidates
        if not candidates or (len(candidates) > 1 and not is_multi_label):
            raise self.error("it is not clear which column holds the labels", "label")
        return candidates


def answer_column(table: Table) -> int | None:
    """Find the column in which an annotator accepted or rejected each row's label, as in Prodigy's exports."""
    for index, name in enumerate(table.columns):
        if normalise_name(name) == "answer" and (answers := ColumnSample(row[index] for row in table.sample).counts):
            return index if all(answer.lower() in _ANSWERS for answer in answers) else None
    return None


def named_texts(table: Table, options: ReadOptions, name: str) -> list[int]:
    return [ColumnChooser(table, name).named(text, "text") for text in options.texts]


def relation_column(table: Table, options: ReadOptions, taken: list[int], name: str) -> int:
    """Find the column of relations. `taken` holds the columns of the text and the entities."""
    chooser, schema = ColumnChooser(table, name), options.schema
    matches = [chooser.named(label, "label") for label in options.labels]
    matches = matches or (chooser.all_by_name(schema.labels, taken, "label") if schema else [])
    matches = matches or chooser.by_name([RELATION_NAMES, *LABEL_NAMES], taken, "label")
    if not matches:
        matches = [column for column in range(len(table.columns)) if column not in taken]
        matches = matches if len(matches) < 2 else [column for column in matches if chooser.column(column).repeats]
    if len(matches) != 1:
        raise chooser.error("it is not clear which column holds the relations, if any does", "label")
    return matches[0]


def fact_columns(table: Table, name: str) -> list[int] | None:
    """Find the columns of the head, the relation and the tail, and then those of the two types if there are any.

    Return None if the header does not name them.
    """
    chooser = ColumnChooser(table, name)
    for entities in ENTITY_NAMES:
        if matches := chooser.all_by_name(entities, [], "text"):
            typed = (chooser.all_by_name([role + end for role in entities], [], "text") for end in TYPE_SUFFIXES)
            types = next(filter(None, typed), list[int]())
            return [matches[0], relation_column(table, ReadOptions(True), matches + types, name), matches[1], *types]
    if len(table.columns) != 3:
        raise DataError(f"{name} has {len(table.columns)} columns. Give each fact as head, relation and tail.")
    return None


def spans_column(table: Table, chosen: str | None, name: str) -> int:
    """Find the column that lists each text's entities. `chosen` is what the user gave, which was no file."""
    chooser = ColumnChooser(table, name)
    if chosen and (chooser.all_named(chosen) or chosen.isdecimal()):
        return chooser.named(chosen, "entities")
    if not chosen and (matches := chooser.by_name([SPAN_NAMES], [], "entities")):
        return matches[0]
    problem = f"{chosen!r} is neither a file nor a column of {name}" if chosen else f"{name} has no column of entities"
    raise DataError(
        f"{problem}. Give --entities spacy:NAME, a file of names, or a column of spans. "
        f"The columns: {first_few(table.columns, 20)}."
    )
