"""The options and messages that several commands share."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from cyclopts import Parameter, validators

from convlet.data.read.examples import DataFile, Examples
from convlet.data.read.formats import Format
from convlet.data.read.header import NO_HEADER
from convlet.data.table import ModelSchema, ReadOptions, Split, to_text
from convlet.errors import SettingError
from convlet.model import Model
from convlet.model.record import SourceColumns, TrainingRecord
from convlet.support.messages import counted, say
from convlet.tasks import Task
from convlet.text.inputs import Inputs

ModelPath = Annotated[Path, Parameter(help="A model file that `convlet train` wrote.")]
_DATA, _OUTPUT = Parameter(allow_leading_hyphen=True), Parameter(name=["--output", "-o"])
DataPath = Annotated[Path, _DATA]
OptionalDataPath = Annotated[Path | None, _DATA]
Output = Annotated[Path, _OUTPUT]
OptionalOutput = Annotated[Path | None, _OUTPUT]
Threads = Annotated[int | None, Parameter(help="The most threads to use. Default: all cores.")]
Count = Annotated[int, Parameter(validator=validators.Number(gte=1, lte=100_000))]
AsJson = Annotated[bool, Parameter(name="--json", help="Print one JSON object.")]


@Parameter(name="*", group="Reading DATA (an ordinary file needs none of these)")
@dataclass(kw_only=True, frozen=True)
class ReadingOptions:
    """How to read a data file.

    Parameters
    ----------
    text
        The column of texts, by name, by number from 1, or in JSON by a path such as data.text. Given twice, the two
        columns of a pair. Default: every column of prose.
    column
        One column of a record: text, categories or numbers. May be repeated. If none of them is text, they are added
        to the columns of prose.
    label
        The column of labels, by name or by number from 1. Given several times, a 0/1 column for each label.
    label_separator
        What stands between several labels in one cell, or `none`. Default: detected.
    header
        The number of the line or row that names the columns, or `none`. Default: detected.
    sheet
        The sheet of a workbook. Default: the only one that holds texts.
    format
        The file's format. Default: told from its name and contents.
    encoding
        The file's encoding, such as utf-8, cp1252 or gb18030. Default: detected.
    """

    text: Annotated[tuple[str, ...], Parameter(show_default=False)] = ()
    column: Annotated[tuple[str, ...], Parameter(show_default=False)] = ()
    label: Annotated[tuple[str, ...], Parameter(show_default=False)] = ()
    label_separator: str | None = None
    header: str | None = None
    sheet: str | None = None
    format: Format | None = None
    encoding: str | None = None

    def _header_number(self) -> int | None:
        if self.header is None:
            return None
        if not re.fullmatch(r"(?i)none|[1-9]\d{0,9}", self.header):
            raise SettingError(f"--header is {self.header!r}. Give the number of its line, counted from 1, or none.")
        return int(self.header) if self.header.isdecimal() else NO_HEADER

    def open(
        self,
        path: Path,
        labelled: bool,
        schema: ModelSchema | None = None,
        entities: bool = True,
        split: Split = "train",
        **more: Any,
    ) -> DataFile:
        """`more` are other fields of `ReadOptions`."""
        if len(self.text) > 2 or (len(self.text) == 2 and self.column):
            raise SettingError(
                f"--text is given {len(self.text)} times. Name one column, or the two of a pair. For the columns of a "
                "record, use --column."
            )
        n_named = len(self.text) + len(self.column)
        if schema and not schema.record and n_named and n_named != 1 + (schema.kind == "pair"):
            fault = (
                "compares two texts. Give --text twice" if schema.kind == "pair" else "reads one text. Give --text once"
            )
            raise SettingError(f"The model {fault}.")
        options = ReadOptions(
            labelled, self.text, self.label, self.label_separator, schema, entities, split, self.sheet
        )
        options = replace(options, header=self._header_number(), record=self.column, **more)
        data = DataFile(path, options, self.format, self.encoding)
        say(data.describe())
        return data


@Parameter(name="*")
@dataclass(kw_only=True, frozen=True)
class AbstentionOptions:
    """When to give a label.

    Parameters
    ----------
    precision
        Give a label only where the model is sure enough for this fraction of those given to be right, such as 0.95.
        Texts that are off topic get none.
    threshold
        Give a label only where its confidence is at least this, such as 0.8. It promises no precision.
    parents
        The separator in labels such as LOC:city. With --precision or --threshold, give LOC where only that is sure.
    """

    precision: float | None = None
    threshold: float | None = None
    parents: str | None = None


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


def spellings(classes: Sequence[Any]) -> dict[str, Any]:
    """Return each way in which a file may spell a class, with that class."""
    ways: dict[str, Any] = {}
    for label in classes:
        if isinstance(label, str):
            ways |= {unicodedata.normalize(form, label.strip()): label for form in ("NFC", "NFD")}
        else:  # Such as 1 and 1.0, or True, true and TRUE.
            forms = str(label), str(label).lower(), str(label).upper(), str(int(label)), f"{int(label)}.0"
            ways |= dict.fromkeys(forms, label)
    return ways | {to_text(label): label for label in classes}


def as_classes(classes: list[Any], labels: list[Any]) -> list[Any]:
    """Convert a file's labels to the classes that they spell, and others to the classes' type where possible."""
    ways = spellings(classes)

    def convert(label: Any) -> Any:
        if label is None:
            return None
        if isinstance(label, list):
            return list(map(convert, label))
        if (text := to_text(label)) in ways or isinstance(classes[0], str):
            return ways.get(text, text)
        return int(text) if text.removeprefix("-").isdecimal() else label

    return list(map(convert, labels))


def warn(findings: Iterable[str]) -> None:
    for finding in findings:
        say(f"Warning: {finding}")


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
        return tuple(ways.get(label, label) for label in map(to_text, labels if type(labels) is list else [labels]))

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


def held_out_score(record: TrainingRecord) -> str:
    if not (score := record.validation_score):
        return f"none, because {'it was compressed' if record.is_compressed else 'no rows were held out'}"
    scope = ", which have only some of the model's classes" if score.partial else ""
    return f"{score} on {counted(score.rows, 'row')}{scope}"


def parse_size(size: str) -> int:
    """Return a size in bytes. A kB is 1,000 of them and a KiB 1,024."""
    if not (match := re.fullmatch(r"(\d+\.?\d*|\.\d+)\s*(?:([kmg])(i?))?b?", size.strip().lower())):
        raise SettingError(f"The size is {size!r}. Give one such as 1MB, 2.5MB or 500kB.")
    return round(float(match[1]) * (1024 if match[3] else 1000) ** " kmg".index(match[2] or " "))
