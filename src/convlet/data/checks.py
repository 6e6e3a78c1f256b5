"""Checks for problems in training data that would harm a model silently. Each warning names its rows."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import numpy as np

from convlet.data.read.columns import ColumnChooser
from convlet.data.read.examples import DataFile, Examples
from convlet.errors import DataError
from convlet.support.arrays import first_occurrences
from convlet.support.messages import counted, first_few
from convlet.tasks.label_structure import label_list
from convlet.tasks.labels import look_alikes
from convlet.text.duplicates import duplicate_key
from convlet.text.numbers import is_placeholder, parse_number

_MAX_WARNINGS = 10  # For each check.
# Labels look like ids if this many are distinct, and they are this fraction of the rows.
_MIN_IDS, _MIN_ID_FRACTION = 10, 0.8
# A class is rare if it has at most this many rows, and the typical class has this many times more.
_MAX_RARE_ROWS, _MIN_RARE_RATIO = 2, 10
# Fractional labels are classes up to this many distinct values, or up to the second number if all are halves.
_MAX_GRADES, _MAX_HALF_GRADES = 10, 21


def conflicting_labels(file: DataFile, examples: Examples) -> Iterator[str]:
    """Yield a warning if duplicate texts have different labels."""
    labels = examples.labels
    firsts = first_occurrences(map(duplicate_key, examples.texts))
    duplicates = np.flatnonzero(firsts != np.arange(len(firsts)))
    conflicting: dict[int, int] = {}  # From a text's first row to the first row that disagrees with it.
    for first, row in zip(map(int, firsts[duplicates]), map(int, duplicates), strict=True):
        if labels[first] != labels[row] and set(label_list(labels[first])) != set(label_list(labels[row])):
            conflicting.setdefault(first, row)

    def describe(rows: tuple[int, int]) -> str:
        return " and ".join(f"{file.table.location(examples.lines[row])} ({labels[row]!r})" for row in rows)

    if conflicting:
        verb = "has" if len(conflicting) == 1 else "have"
        listed = first_few(conflicting.items(), 3, describe)
        yield f"{counted(len(conflicting), 'repeated text')} {verb} different labels: {listed}."


def class_counts(labels: list[Any]) -> Counter[Any]:
    """Count the rows of each class. Either all labels are lists or none is."""
    return Counter(chain.from_iterable(map(dict.fromkeys, labels)) if isinstance(labels[0], list) else labels)


def _labelled_lines(examples: Examples) -> Iterator[tuple[Any, int]]:
    for labels, line in zip(examples.labels, examples.lines, strict=True):
        for label in label_list(labels):
            yield label, line


def check_not_continuous(file: DataFile, counts: Counter[Any]) -> None:
    """Raise if the labels are continuous values. A few grades, such as half stars, pass as classes."""
    scores = {label: value for label in counts if (value := parse_number(str(label), True)) is not None}
    fractions = [label for label, value in scores.items() if value % 1]
    max_grades = _MAX_GRADES if any(2 * scores[label] % 1 for label in fractions) else _MAX_HALF_GRADES
    if fractions and len(scores) > min(max_grades, max(4, counts.total() / 2)) and len(scores) > 0.9 * len(counts):
        raise DataError(
            f"{file.name}: the labels are {len(scores):,} different numbers, such as {first_few(fractions, 3, str)}. "
            "To predict such numbers, add --task regress. If each is the code of a class, add --task classify."
        )


def _suspect_classes(counts: Counter[Any], are_relations: bool) -> dict[Any, str]:
    """Return the labels that are probably mistakes, rarest first, with reasons. For relations, NA is a class."""
    sizes = np.sort(list(counts.values()))
    typical = sizes[np.searchsorted(sizes.cumsum(), sizes.sum() / 2)]  # The size of the median row's class.
    others = set(map(str, counts)) - {"-1"}
    reasons = {}
    for label, count in reversed(counts.most_common()):
        if str(label) == "-1":  # But -1, 0 and 1 may be a scale.
            means_missing = others == set(map(str, range(len(others)))) and (len(others) > 2 or count < typical / 4)
        else:  # But - is a class beside +.
            means_missing = is_placeholder(str(label)) and not are_relations and "+" not in others
        if means_missing:
            reasons[label] = f"has {counted(count, 'row')}, and often means that a row has no label"
        elif count <= _MAX_RARE_ROWS and typical >= _MIN_RARE_RATIO * count:
            reasons[label] = f"has only {counted(count, 'row')}"
    return reasons


def _suspect_class_warnings(file: DataFile, examples: Examples, counts: Counter[Any]) -> Iterator[str]:
    suspects = _suspect_classes(counts, file.kind == "relation")
    lines = {label: list[int]() for label in islice(suspects, _MAX_WARNINGS)}
    for label, line in _labelled_lines(examples) if lines else ():
        if label in lines and len(lines[label]) < 10:
            lines[label].append(line)
    for label, label_lines in lines.items():
        may_be_header = not file.table.has_header and label_lines == [1]
        remedy = "If that line is a header, add --header 1" if may_be_header else "If it is no class, mend or clear it"
        yield f"the label {label!r:.80} {suspects[label]} ({file.table.locations(label_lines)}). {remedy}."
    if len(suspects) > len(lines):
        yield f"{counted(len(suspects) - len(lines), 'more class')} may be mistakes."


def unused_columns(file: DataFile) -> list[int]:
    """Return the columns that are neither input nor labels, nor a tool's own."""
    used = {*file.text_columns, *file.label_columns, *(file.entities.columns if file.entities else ())}
    names, bookkeeping = enumerate(file.table.columns), file.table.roles.bookkeeping
    return [column for column, name in names if column not in used and name not in bookkeeping]


def unused_prose(file: DataFile) -> Iterator[str]:
    """Yield a note on each column of prose that is not used."""
    unused = set(unused_columns(file))
    for column in [each for each in ColumnChooser(file.table, "").prose_columns() if each in unused][:_MAX_WARNINGS]:
        name = "".join(file.column_names([column])) or column + 1
        remedy = " To learn from it too, name each input with --column." * (file.kind == "text")
        yield f"The column {name!r} also holds prose, and is not used.{remedy}"


def label_warnings(file: DataFile, examples: Examples, counts: Counter[Any]) -> Iterator[str]:
    """Yield warnings on labels that look like ids, mistakes or variants of one another."""
    lines: dict[Any, int] = {}
    for label, line in _labelled_lines(examples):
        lines.setdefault(label, line)
    if len(lines) >= max(_MIN_IDS, _MIN_ID_FRACTION * len(examples.labels)):
        rows, locations = counted(len(examples.labels), "row"), file.table.locations(list(lines.values()), 3)
        yield (
            f"the labels look like ids: {rows} have {len(lines):,} different ones, such as {first_few(lines, 3)} "
            f"({locations}). Name the right column with --label."
        )
        return
    yield from _suspect_class_warnings(file, examples, counts)
    for group in look_alikes(sorted(lines, key=str))[:_MAX_WARNINGS]:
        locations = file.table.locations([lines[label] for label in group])
        yield f"the labels {first_few(group)} look alike ({locations}), but each is a class of its own."
    # Where every label has them, as after the commas of a typed table, they are no mistake.
    if padded := {label: line for label, line in examples.padded.items() if lines.get(label.strip(), line) != line}:
        locations = file.table.locations(list(padded.values()))
        yield f"{first_few(padded)} ({locations}) differ only in spaces from other labels, and were read as those."


def validation_leaks(dev_file: DataFile, dev: Examples, file: DataFile, examples: Examples) -> Iterator[str]:
    """Yield a warning if texts of the validation set are also in the training set."""
    training_line = dict.fromkeys(map(duplicate_key, dev.texts), -1)
    for text, line in zip(map(duplicate_key, examples.texts), examples.lines, strict=False):
        if training_line.get(text) == -1:
            training_line[text] = line
    dev_rows = zip(map(duplicate_key, dev.texts), dev.lines, strict=True)
    if leaked := [(line, training_line[text]) for text, line in dev_rows if training_line[text] >= 0]:
        listed = first_few(
            leaked, 3, lambda lines: f"{dev_file.table.location(lines[0])} is {file.table.location(lines[1])}"
        )
        yield (
            f"{counted(len(leaked), 'row')} of {dev_file.name} are also in {file.name}, so the held-out score is "
            f"too high: {listed}."
        )
