"""What quietly spoils a model. Each finding names the rows."""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np

from convlet.data.examples import DataFile, Examples
from convlet.support.arrays import first_equals
from convlet.support.messages import counted, first_few
from convlet.tasks.labels import look_alikes

_MOST_LOOK_ALIKES = 10
_FEWEST_FOR_IDS, _ID_SHARE = 10, 0.8


def as_read(row: Any) -> Hashable:
    """A model sees neither letter case nor spacing."""
    if isinstance(row, str):
        return " ".join(row.casefold().split())
    return (as_read(row[0]), *map(tuple, row[1:3])) if len(row) > 2 else tuple(map(as_read, row))


def _label_set(label: Any) -> frozenset[Any]:
    return frozenset(label if isinstance(label, list) else [label])


def conflicts(file: DataFile, examples: Examples) -> Iterator[str]:
    firsts, found, labels = first_equals(map(as_read, examples.texts)), dict[int, int](), examples.labels
    repeats = np.flatnonzero(firsts != np.arange(len(firsts)))
    for first, row in zip(map(int, firsts[repeats]), map(int, repeats), strict=True):
        if labels[first] != labels[row] and _label_set(labels[first]) != _label_set(labels[row]):
            found.setdefault(first, row)

    def shown(rows: tuple[int, int]) -> str:
        return " and ".join(f"{file.table.place(examples.lines[row])} ({labels[row]!r})" for row in rows)

    if found:
        verb = "has" if len(found) == 1 else "have"
        yield f"{counted(len(found), 'repeated text')} {verb} different labels: {first_few(found.items(), 3, shown)}."


def label_faults(file: DataFile, examples: Examples) -> Iterator[str]:
    lines: dict[Any, int] = {}
    for labels, line in zip(examples.labels, examples.lines, strict=True):
        for label in labels if isinstance(labels, list) else [labels]:
            lines.setdefault(label, line)
    if len(lines) >= max(_FEWEST_FOR_IDS, _ID_SHARE * len(examples.labels)):
        rows, places = counted(len(examples.labels), "row"), file.table.places(list(lines.values()), 3)
        yield (
            f"the labels look like ids: {rows} have {len(lines):,} different ones, such as {first_few(lines, 3)} "
            f"({places}). Name the right column with --label."
        )
        return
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
