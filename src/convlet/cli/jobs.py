"""From a labelled file and the options that shape a model to a job that is ready to run."""

import json
import shlex
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from cyclopts import Parameter

from convlet.cli.common import ReadingOptions, held_out_score, model_schema, read_examples, schema_of, spellings, warn
from convlet.data import checks
from convlet.data.read.examples import DataFile, Examples
from convlet.data.read.facts import label_by_facts, read_facts
from convlet.data.read.label_cells import SEPARATORS, score, split_labels
from convlet.data.read.labels import separator_option
from convlet.data.table import ModelSchema, to_text
from convlet.errors import DataError, SettingError
from convlet.model import Model
from convlet.model.record import SourceColumns
from convlet.networks import NETWORKS, RELATION_NETWORKS
from convlet.networks.settings import checked_settings
from convlet.support.messages import counted, first_few, say
from convlet.tasks import Relation, Task
from convlet.tasks.label_structure import parse_written
from convlet.training import Dataset, TrainingConfig
from convlet.training.leaks import determines, revealing_columns
from convlet.training.loop.distributed import ProcessGroup
from convlet.vectors.sources import files_of

_EXAMPLES = {
    "text": "echo 'a new text'",
    "pair": "printf 'a text\\tanother\\n'",
    "relation": "echo 'a <e1>head</e1> and a <e2>tail</e2>'",
}
_MODELS = f"{', '.join(NETWORKS)}. For relations: {', '.join(RELATION_NETWORKS)}. Default: auto."
_SHOWN_CLASSES, _CHECKED_COLUMNS = 12, 50
_NOT_IN_RECIPE = "validation_fraction", "class_weight", "negative"


class Job(NamedTuple):
    """A file's rows and how to train on them. `lines` has each row's line in the file."""

    dataset: Dataset
    config: TrainingConfig
    columns: SourceColumns
    lines: Sequence[int]

    @property
    def schema(self) -> ModelSchema:
        return schema_of(self.dataset.task, self.dataset.inputs, self.columns)

    def save(self, model: Model, output: Path, started: float) -> None:
        model.with_record(columns=self.columns).save(output)
        say(f"Saved {output} ({output.stat().st_size / 1e6:.1f} MB) after {time.monotonic() - started:.1f} s.")
        say(f"Held-out score: {held_out_score(model.record)}.")
        command = f"convlet predict {shlex.quote(str(output))}"
        say(f"Next: {command} NEW.csv" if model.inputs.schema else f"Next: {_EXAMPLES[model.inputs.kind]} | {command}")


@Parameter(name="*")
@dataclass(kw_only=True, frozen=True)
class TrainingOptions:
    """What to train.

    Parameters
    ----------
    vectors
        The word vectors to start from: default, random, a word2vec, GloVe or .vec file, spacy:NAME or hf:NAME. Several
        are joined.
    languages
        Languages to understand besides those of DATA, such as de,ja.
    task
        Whether the labels are classes, or numbers to predict. Default: classes, but for pairs whose labels are numbers
        and not all whole. With `classify`, marked entities are ordinary text, and labels such as 1.25 are classes.
    dev
        A file of labelled texts to hold out, in place of a fraction of DATA.
    facts
        A table of known (head, relation, tail) facts. DATA is then raw sentences, which they label.
    settings
        A setting as KEY=VALUE, such as epochs=5, widths=3,4,5, validation_fraction=0 or class_weight=balanced. May be
        repeated.
    seed
        The same seed and threads give the same model.
    threads
        The most threads to use. Default: all cores.
    device
        Where to train: cpu, cuda, or one GPU such as cuda:1. The model predicts on any CPU.
    """

    model: Annotated[str | None, Parameter(help=_MODELS)] = None
    vectors: Annotated[tuple[str, ...], Parameter(show_default=False)] = ()
    languages: Annotated[tuple[str, ...], Parameter(show_default=False)] = ()
    task: Literal["classify", "regress"] | None = None
    dev: Path | None = None
    facts: Path | None = None
    settings: Annotated[tuple[str, ...], Parameter(name="--set", show_default=False)] = ()
    seed: int = 0
    threads: int | None = None
    device: str = "cpu"

    def _settings(self) -> tuple[dict[str, Any], list[Any]]:
        settings = {"vectors": self.vectors or None, "languages": self.languages or None}
        settings |= dict(map(parse_setting, self.settings))
        return settings, [settings.pop(key, None) for key in _NOT_IN_RECIPE]

    def files(self) -> list[Path | None]:
        return [self.dev, self.facts, *files_of(checked_settings(self._settings()[0]).get("vectors", "random"))]

    def open(self, data: Path, reading: ReadingOptions, initial: Model | None = None) -> DataFile:
        schema = ModelSchema() if self.facts else model_schema(initial) if initial else None
        regresses = not initial.task.has_labels if initial else self.task == "regress"
        return reading.open(data, not self.facts, schema, entities=self.task is None, regresses=regresses)

    def job(
        self, file: DataFile, reading: ReadingOptions, initial: Model | None = None, group: ProcessGroup | None = None
    ) -> Job:
        """Read and check the rows, saying what was understood and warning of what would harm the model."""
        settings, (fraction, class_weight, negative) = self._settings()
        config = TrainingConfig.checked(
            self.model or (initial.architecture if initial else "auto"),
            "relation" if self.facts else file.kind,
            settings,
            validation_fraction=fraction,
            seed=self.seed,
            n_jobs=self.threads,
            device=self.device,
            initial_model=initial,
            process_group=group,
        )
        examples = _labelled_by(self.facts, file, reading, self.seed) if self.facts else read_examples(file, False)
        regress = not initial.task.has_labels if initial else _regresses(self.task, file, examples)
        if initial and not regress:
            examples.labels = _like(initial.task.classes.tolist(), examples.labels)
        counts = Counter[Any]() if regress else checks.class_counts(examples.labels)
        if not (regress or self.facts):
            if not (self.task or initial):
                checks.check_not_continuous(file, counts)
            warn(checks.label_warnings(file, examples, counts))
            warn(() if config.settings.get("bags") else checks.conflicting_labels(file, examples))
        labels = file.scores(examples) if regress else examples.labels
        try:
            dataset = Dataset.checked(config, examples.texts, labels, None, class_weight, regress, negative)
        except DataError as error:
            raise DataError(str(error) if str(error).startswith(file.name) else f"{file.name}: {error}") from None
        _describe(dataset, initial, examples, counts)
        for note in *checks.unused_prose(file), *_unused_leaks(file):
            say(note)
        warn(revealing_columns(dataset))
        names = file.input_names, file.column_names(file.label_columns)
        job = Job(dataset, config, SourceColumns(*names, examples.separator), examples.lines)
        if not self.dev:
            return job
        dev_file = reading.open(self.dev, True, job.schema, split="dev", regresses=regress)
        dev = read_examples(dev_file, keep_empty_texts=True)
        warn(checks.validation_leaks(dev_file, dev, file, examples))
        rows, labels = (dev.texts, dev_file.scores(dev)) if regress else _of_known_classes(dataset.task, dev_file, dev)
        return job._replace(dataset=dataset.with_dev(rows, labels))


def _labelled_by(facts: Path, file: DataFile, reading: ReadingOptions, seed: int) -> Examples:
    labelled = label_by_facts(
        read_facts(facts, reading.encoding), [text for _, _, text in file.rows()], random_state=seed
    )
    say(f"The facts label {counted(len({mention.bag for mention in labelled[0]}), 'bag')}, counting the negative ones.")
    return Examples(*labelled, lines=[], skipped=[])


def _regresses(task: str | None, file: DataFile, examples: Examples) -> bool:
    if task or not file.has_pairs:
        return task == "regress"
    # A few cells that are not numbers are faults to report, and no reason to make a class of every score.
    numbers = [number for number in map(score, examples.labels) if number is not None]
    return len(numbers) > len(examples.labels) / 2 and any(number % 1 for number in numbers)


def _unused_leaks(file: DataFile) -> Iterator[str]:
    """Yield a note on each column that would give the label away, judging by the first rows, if it were added."""

    def cells(columns: list[int]) -> list[tuple[str, ...]]:
        return [tuple(to_text(row[column]).strip() for column in columns) for row in file.table.sample]

    labels = cells(file.label_columns)
    for column in checks.unused_columns(file)[:_CHECKED_COLUMNS] if file.kind == "text" else ():
        if file.table.has_header and determines(cells([column]), labels):
            yield f"The column {file.table.columns[column]!r} gives the label away. It is not used."


def _sizes(counts: Counter[Any]) -> str:
    def listed(classes: Sequence[tuple[Any, int]]) -> str:
        return ", ".join(f"{label!r:.60} ({rows:,})" for label, rows in classes)

    ranked, half = counts.most_common(), _SHOWN_CLASSES // 2
    if len(ranked) <= _SHOWN_CLASSES:
        return f"Rows in each class: {listed(ranked)}."
    return f"Rows in the largest classes: {listed(ranked[:half])}. In the smallest: {listed(ranked[-half:])}."


def _describe(dataset: Dataset, initial: Model | None, examples: Examples, counts: Counter[Any]) -> None:
    task, classes = dataset.task, dataset.task.classes
    rows = counted(len(examples.texts), "pair" if dataset.inputs.kind == "pair" else "row")
    if dataset.inputs.schema:
        say(f"Columns: {dataset.inputs.schema}.")
    if not task.has_labels:
        say(f"Regression task: {rows}, with scores from {classes[0]:g} to {classes[-1]:g}.")
        return
    say(f"{task.name.capitalize()} task: {rows}, {counted(len(classes), 'class')}.")
    say(_sizes(counts))
    if task.is_multi_label and (bare := examples.labels.count([])):
        say(f"With an empty label cell or list, and learnt as having no label: {counted(bare, 'row')}.")
    if initial:
        known = set(initial.task.classes.tolist())
        new = first_few(label for label in classes.tolist() if label not in known)
        say(f"Warm start from a model with {counted(len(known), 'class')}. New labels: {new or 'none'}.")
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


def _like(classes: list[Any], labels: list[Any]) -> list[Any]:
    """Convert a file's labels to the classes that they spell, and others to the classes' type where possible."""
    ways = spellings(classes)

    def convert(label: Any) -> Any:
        if isinstance(label, list):
            return list(map(convert, label))
        if (text := to_text(label)) in ways or isinstance(classes[0], str):
            return ways.get(text, text)
        return int(text) if text.removeprefix("-").isdecimal() else label

    return list(map(convert, labels))


def _of_known_classes(task: Task, file: DataFile, dev: Examples) -> tuple[list[Any], list[Any]]:
    labels, known = _like(task.classes.tolist(), dev.labels), set(task.classes.tolist())
    unknown = [set(label if isinstance(label, list) else [label]) - known for label in labels]
    if lines := [line for line, row_unknown in zip(dev.lines, unknown, strict=True) if row_unknown]:
        where = f"{first_few(sorted(set().union(*unknown), key=str))} ({file.table.locations(lines)})"
        if len(lines) > len(labels) / 2:
            raise DataError(f"Most labels of {file.name} are in no training row: {where}. Check --dev and --label.")
        warn([f"left out {counted(len(lines), 'row')} of {file.name} whose labels are in no training row: {where}."])
    kept = [row for row, row_unknown in enumerate(unknown) if not row_unknown]
    return [dev.texts[row] for row in kept], [labels[row] for row in kept]


def parse_setting(setting: str) -> tuple[str, Any]:
    key, equals, text = setting.partition("=")
    if not equals:
        raise SettingError(f"--set {setting} has no value. Write KEY=VALUE, such as epochs=5.")
    if key.strip().lower() == "negative":  # A label, as it is spelled.
        return "negative", text.strip()
    values = [_parse_value(part.strip()) for part in text.strip("[]() ").split(",")]
    return key.strip().lower().replace("-", "_"), values[0] if len(values) == 1 else values


def _parse_value(text: str) -> Any:
    for parse in json.loads, float:
        try:
            return parse(text.lower())
        except ValueError:
            continue
    return text
