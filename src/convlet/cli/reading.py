"""Opening and reading a data file for a command, with a message on what was left out."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from convlet.cli.options import ReadingOptions
from convlet.data.read.class_spellings import spellings
from convlet.data.read.examples import DataFile, Examples
from convlet.data.table import ModelSchema, to_text
from convlet.model import Model
from convlet.model.record import SourceColumns
from convlet.support.messages import counted, say
from convlet.tasks import Task
from convlet.tasks.label_structure import label_list
from convlet.text.inputs import Inputs


def schema_of(task: Task, inputs: Inputs, columns: SourceColumns) -> ModelSchema:
    """Return what helps to read another file for a model."""
    classes = spellings(task.classes.tolist()) if task.has_labels else {}
    return ModelSchema(classes, inputs.kind, task.is_multi_label, *columns, inputs.schema)


def model_schema(model: Model) -> ModelSchema:
    columns, schema = model.record.columns, model.inputs.schema
    return schema_of(model.task, model.inputs, columns._replace(text_columns=schema.names) if schema else columns)


def open_for(model: Model, reading: ReadingOptions, path: Path, labelled: bool | None) -> DataFile:
    """If `labelled` is None, the labels are read where the file has any."""
    options = {"regresses": not model.task.has_labels, "may_be_labelled": labelled is None}
    return reading.open(path, bool(labelled), model_schema(model), True, "test", **options)


def report_ambiguous(file: DataFile) -> None:
    if file.entities and file.entities.ambiguous:
        say(f"In {counted(file.entities.ambiguous, 'row')} a name occurs more than once. The nearest two were taken.")


def _report_left_out(file: DataFile, count: int, lines: list[int], keep_empty_texts: bool) -> None:
    lacking = "label" if keep_empty_texts else "text or no label"
    lacking = "label, or without both names in the text" if file.entities else lacking
    report_ambiguous(file)
    if count:
        say(f"Skipped {counted(count, 'row')} with no {lacking} ({file.table.locations(lines)}).")


def _report_rejected(count: int) -> None:
    if count:
        say(f"Left out {counted(count, 'row')} whose column 'answer' is not 'accept'.")


def read_examples(file: DataFile, keep_empty_texts: bool) -> Examples:
    examples = file.examples(keep_empty_texts)
    _report_left_out(file, len(examples.skipped), examples.skipped, keep_empty_texts)
    _report_rejected(len(examples.rejected))
    return examples


class LabelledPart(NamedTuple):
    """Some rows of a file. `true` has each one's labels as a model has them, or its score."""

    texts: Sequence[Any]
    true: Sequence[tuple[Any, ...]]
    lines: Sequence[int]

    @staticmethod
    def joined(parts: Iterable["LabelledPart"]) -> "LabelledPart":
        return LabelledPart(*(list(chain.from_iterable(column)) for column in zip(*parts, strict=True)))


def labelled_parts(model: Model, file: DataFile) -> Iterator[LabelledPart]:
    ways, skipped, lines = spellings(model.task.classes.tolist()), 0, list[int]()

    def as_tuple(labels: Any) -> tuple[Any, ...]:
        return tuple(ways.get(label, label) for label in map(to_text, label_list(labels)))

    keep_empty_texts, rejected = model.task.has_labels, 0  # No score stands for no answer.
    for part in file.parts(keep_empty_texts):
        skipped, lines = skipped + len(part.skipped), [*lines, *part.skipped][:10]
        rejected += len(part.rejected)
        if not model.task.has_labels:
            yield LabelledPart(part.texts, list(zip(file.scores(part), strict=True)), part.lines)
        elif part.labels:  # They are all lists, or none is.
            convert = as_tuple if type(part.labels[0]) is list else cache(as_tuple)
            yield LabelledPart(part.texts, list(map(convert, part.labels)), part.lines)
    _report_left_out(file, skipped, lines, keep_empty_texts)
    _report_rejected(rejected)
