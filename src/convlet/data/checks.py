"""What quietly spoils a model. Each finding names the rows."""

from collections import Counter
from collections.abc import Hashable, Iterator
from itertools import chain, islice
from typing import Any

import numpy as np

from convlet.data.read.columns import unused_prose
from convlet.data.read.contents import is_placeholder
from convlet.data.read.examples import DataFile, Examples
from convlet.data.read.label_cells import score
from convlet.errors import DataError
from convlet.support.arrays import first_occurrences
from convlet.support.messages import counted, first_few
from convlet.tasks.labels import look_alikes

_MOST_LOOK_ALIKES = 10
_FEWEST_FOR_IDS, _ID_SHARE = 10, 0.8
_MOST_STRAYS, _STRAY_ROWS, _STRAY_RATIO = 10, 2, 10
_MOST_GRADES, _MOST_HALF_GRADES = 10, 21


def as_read(row: Any) -> Hashable:
    """A model sees neither letter case nor spacing."""
    if isinstance(row, str):
        return " ".join(row.casefold().split())
    return (as_read(row[0]), *map(tuple, row[1:3])) if len(row) > 2 else tuple(map(as_read, row))


def _label_set(label: Any) -> frozenset[Any]:
    return frozenset(label if isinstance(label, list) else [label])


def conflicts(file: DataFile, examples: Examples) -> Iterator[str]:
    firsts, found, labels = first_occurrences(map(as_read, examples.texts)), dict[int, int](), examples.labels
    repeats = np.flatnonzero(firsts != np.arange(len(firsts)))
    for first, row in zip(map(int, firsts[repeats]), map(int, repeats), strict=True):
        if labels[first] != labels[row] and _label_set(labels[first]) != _label_set(labels[row]):
            found.setdefault(first, row)

    def shown(rows: tuple[int, int]) -> str:
        return " and ".join(f"{file.table.place(examples.lines[row])} ({labels[row]!r})" for row in rows)

    if found:
        verb = "has" if len(found) == 1 else "have"
        yield f"{counted(len(found), 'repeated text')} {verb} different labels: {first_few(found.items(), 3, shown)}."


def class_counts(labels: list[Any]) -> Counter[Any]:
    """The number of rows of each class. The labels are all lists, or none is."""
    return Counter(chain.from_iterable(map(dict.fromkeys, labels)) if isinstance(labels[0], list) else labels)


def _labelled_lines(examples: Examples) -> Iterator[tuple[Any, int]]:
    for labels, line in zip(examples.labels, examples.lines, strict=True):
        for label in labels if isinstance(labels, list) else [labels]:
            yield label, line


def refuse_scores(file: DataFile, counts: Counter[Any]) -> None:
    """Stop if the labels are points on a scale. A few grades, such as half stars, are classes."""
    scores = {label: value for label in counts if (value := score(str(label).strip("%$€£¥ "))) is not None}
    fractions = [label for label, value in scores.items() if value % 1]
    most = _MOST_GRADES if any(2 * scores[label] % 1 for label in fractions) else _MOST_HALF_GRADES
    if fractions and len(scores) > min(most, max(4, counts.total() / 2)) and len(scores) > 0.9 * len(counts):
        raise DataError(
            f"{file.name}: the labels are {len(scores):,} different numbers, such as {first_few(fractions, 3, str)}. "
            "That takes a regression, which convlet has only for pairs of texts. Round them to a few grades or, if "
            "each is the code of a class, add --task classify."
        )


def _strays(counts: Counter[Any], are_relations: bool) -> dict[Any, str]:
    """The classes that are probably none, the rarest first, and why. Among relations, NA is a class."""
    sizes = np.sort(list(counts.values()))
    typical = sizes[np.searchsorted(sizes.cumsum(), sizes.sum() / 2)]  # The size of the median row's class.
    others = set(map(str, counts)) - {"-1"}
    found = {}
    for label, count in reversed(counts.most_common()):
        if str(label) == "-1":  # But -1, 0 and 1 may be a scale.
            is_mark = others == set(map(str, range(len(others)))) and (len(others) > 2 or count < typical / 4)
        else:  # But - is a class beside +.
            is_mark = is_placeholder(str(label)) and not are_relations and "+" not in others
        if is_mark:
            found[label] = f"has {counted(count, 'row')}, and often means that a row has no label"
        elif count <= _STRAY_ROWS and typical >= _STRAY_RATIO * count:
            found[label] = f"has only {counted(count, 'row')}"
    return found


def _stray_classes(file: DataFile, examples: Examples, counts: Counter[Any]) -> Iterator[str]:
    strays = _strays(counts, file.kind == "relation")
    lines = {label: list[int]() for label in islice(strays, _MOST_STRAYS)}
    for label, line in _labelled_lines(examples) if lines else ():
        if label in lines and len(lines[label]) < 10:
            lines[label].append(line)
    for label, own in lines.items():
        may_be_header = not file.table.has_header and own == [1]
        remedy = "If that line is a header, add --header 1" if may_be_header else "If it is no class, mend or clear it"
        yield f"the label {label!r:.80} {strays[label]} ({file.table.places(own)}). {remedy}."
    if len(strays) > len(lines):
        yield f"{counted(len(strays) - len(lines), 'more class')} may be stray."


def unused_columns(file: DataFile) -> Iterator[str]:
    used = [*file.text_columns, *file.label_columns, *(file.entities.columns if file.entities else ())]
    for column in unused_prose(file.table, used)[:_MOST_STRAYS]:
        name = "".join(file.column_names([column])) or column + 1
        remedy = f" --text {column + 1} would learn from it instead." * (file.kind == "text")
        yield f"The column {name!r} also holds prose, and is not used.{remedy}"


def label_faults(file: DataFile, examples: Examples, counts: Counter[Any]) -> Iterator[str]:
    lines: dict[Any, int] = {}
    for label, line in _labelled_lines(examples):
        lines.setdefault(label, line)
    if len(lines) >= max(_FEWEST_FOR_IDS, _ID_SHARE * len(examples.labels)):
        rows, places = counted(len(examples.labels), "row"), file.table.places(list(lines.values()), 3)
        yield (
            f"the labels look like ids: {rows} have {len(lines):,} different ones, such as {first_few(lines, 3)} "
            f"({places}). Name the right column with --label."
        )
        return
    yield from _stray_classes(file, examples, counts)
    for group in look_alikes(sorted(lines, key=str))[:_MOST_LOOK_ALIKES]:
        places = file.table.places([lines[label] for label in group])
        yield f"the labels {first_few(group)} look alike ({places}), but each is a class of its own."
    # Where every label has them, as after the commas of a typed table, they are no slip.
    if padded := {label: line for label, line in examples.padded.items() if lines.get(label.strip(), line) != line}:
        places = file.table.places(list(padded.values()))
        yield f"{first_few(padded)} ({places}) differ only in spaces from other labels, and were read as those."


def leaks(dev_file: DataFile, dev: Examples, file: DataFile, examples: Examples) -> Iterator[str]:
    held = dict.fromkeys(map(as_read, dev.texts), -1)
    for text, line in zip(map(as_read, examples.texts), examples.lines, strict=False):
        if held.get(text) == -1:
            held[text] = line
    found = [
        (line, held[text]) for text, line in zip(map(as_read, dev.texts), dev.lines, strict=True) if held[text] >= 0
    ]
    if found:
        shown = first_few(found, 3, lambda lines: f"{dev_file.table.place(lines[0])} is {file.table.place(lines[1])}")
        yield (
            f"{counted(len(found), 'row')} of {dev_file.name} are also in {file.name}, so the held-out score is "
            f"too high: {shown}."
        )
