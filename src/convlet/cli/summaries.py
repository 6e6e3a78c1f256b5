"""What the commands say of the training rows."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from convlet.data import checks
from convlet.data.read.examples import DataFile, Examples
from convlet.data.read.label_cells import SEPARATORS, split_labels
from convlet.data.read.labels import separator_option
from convlet.data.table import to_text
from convlet.model import Model
from convlet.support.messages import counted, first_few, say
from convlet.tasks import Relation
from convlet.tasks.label_structure import parse_written
from convlet.training import Dataset
from convlet.training.leaks import determines

_SHOWN_CLASSES, _CHECKED_COLUMNS = 12, 50


def unused_leaks(file: DataFile) -> Iterator[str]:
    """Yield a note on each column that would give the label away, judging by the first rows, if it were added."""

    def cells(columns: list[int]) -> list[tuple[str, ...]]:
        return [tuple(to_text(row[column]).strip() for column in columns) for row in file.table.sample]

    labels = cells(file.label_columns)
    for column in checks.unused_columns(file)[:_CHECKED_COLUMNS] if file.kind == "text" else ():
        if file.table.has_header and determines(cells([column]), labels):
            yield f"The column {file.table.columns[column]!r} gives the label away. It is not used."


def class_sizes(counts: Counter[Any]) -> str:
    def listed(classes: Sequence[tuple[Any, int]]) -> str:
        return ", ".join(f"{label!r:.60} ({rows:,})" for label, rows in classes)

    ranked, half = counts.most_common(), _SHOWN_CLASSES // 2
    if len(ranked) <= _SHOWN_CLASSES:
        return f"Rows in each class: {listed(ranked)}."
    return f"Rows in the largest classes: {listed(ranked[:half])}. In the smallest: {listed(ranked[-half:])}."


def describe_dataset(dataset: Dataset, initial: Model | None, examples: Examples, counts: Counter[Any]) -> None:
    task, classes = dataset.task, dataset.task.classes
    rows = counted(len(examples.texts), "pair" if dataset.inputs.kind == "pair" else "row")
    if dataset.inputs.schema:
        say(f"Columns: {dataset.inputs.schema}.")
    if not task.has_labels:
        say(f"Regression task: {rows}, with scores from {classes[0]:g} to {classes[-1]:g}.")
        return
    say(f"{task.name.capitalize()} task: {rows}, {counted(len(classes), 'class')}.")
    say(class_sizes(counts))
    if task.is_multi_label and (bare := examples.labels.count([])):
        say(f"With an empty label cell or list, and learnt as having no label: {counted(bare, 'row')}.")
    if initial:
        known = set(initial.task.classes.tolist())
        new = first_few(label for label in classes.tolist() if label not in known)
        say(f"Warm start from a model with {counted(len(known), 'class')}. New labels: {new or 'none'}.")
        if without_rows := [label for label in initial.task.classes.tolist() if label not in counts]:
            say(
                f"Old labels with no new rows: {first_few(without_rows, 20)}. The model keeps them. "
                "If one has a new name or is gone, add --rename OLD=NEW or --drop LABEL."
            )
    if isinstance(task, Relation):
        negative = "No label" if task.negative is None else repr(task.negative_label)
        say(f"The rows are relations between two entities. {negative} means that there is none.")
    elif examples.separator:
        say(f"The label cells were split at {examples.separator!r}. --label-separator none would keep them whole.")
    elif task.is_single_label:
        joined = (
            (label, mark) for label in map(str, counts) for mark in SEPARATORS if len(split_labels(label, mark)) > 1
        )
        if (example := next(joined, None)) and not parse_written(example[0]):
            say(f"A label such as {example[0]!r} is one class. If it is several, add {separator_option(example[1])}.")
