"""From a labelled file and the options that shape a model to a job that is ready to run."""

import json
import shlex
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from cyclopts import Parameter

from convlet.cli.common import (
    ReadingOptions,
    as_classes,
    held_out_score,
    model_schema,
    read_examples,
    schema_of,
    warn,
)
from convlet.data import checks
from convlet.data.read.examples import DataFile, Examples
from convlet.data.read.facts import label_by_facts, read_facts
from convlet.data.read.label_cells import SEPARATORS, score, split_labels
from convlet.data.read.labels import separator_option
from convlet.data.read.listings import read_descriptions
from convlet.data.table import ModelSchema, to_text
from convlet.distillation.self_training import Sources, sources_of
from convlet.errors import DataError, SettingError
from convlet.model import Model
from convlet.model.record import SourceColumns
from convlet.networks import NETWORKS, RELATION_NETWORKS
from convlet.networks.settings import checked_settings
from convlet.support.messages import counted, first_few, say
from convlet.tasks import Relation, Task
from convlet.tasks.label_structure import parse_written
from convlet.text.stored import stored
from convlet.training import Dataset, TrainingConfig
from convlet.training.leaks import determines, revealing_columns
from convlet.training.loop.distributed import ProcessGroup
from convlet.training.relabelling import Relabelling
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

    def config(
        self,
        file: DataFile,
        initial: Model | None = None,
        relabelling: Relabelling | None = None,
        group: ProcessGroup | None = None,
    ) -> TrainingConfig:
        settings, (fraction, _, _) = self._settings()
        return TrainingConfig.checked(
            self.model or (initial.architecture if initial else "auto"),
            "relation" if self.facts else file.kind,
            settings,
            validation_fraction=fraction,
            seed=self.seed,
            n_jobs=self.threads,
            device=self.device,
            initial_model=initial,
            relabelling=relabelling,
            process_group=group,
        )

    def job(
        self,
        file: DataFile,
        reading: ReadingOptions,
        initial: Model | None = None,
        relabelling: Relabelling | None = None,
        group: ProcessGroup | None = None,
    ) -> Job:
        """Read and check the rows, saying what was understood and warning of what would harm the model."""
        config, (_, class_weight, negative) = self.config(file, initial, relabelling, group), self._settings()[1]
        examples = _labelled_by(self.facts, file, reading, self.seed) if self.facts else read_examples(file, False)
        regress = not initial.task.has_labels if initial else _regresses(self.task, file, examples)
        if initial and not regress:
            examples.labels = as_classes(initial.task.classes.tolist(), examples.labels)
        if relabelling:
            examples = _relabelled(file, examples, relabelling)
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
        _describe(dataset, config.start.model, examples, counts)
        for note in *checks.unused_prose(file), *_unused_leaks(file):
            say(note)
        warn(revealing_columns(dataset))
        names = file.input_names, file.column_names(file.label_columns)
        job = Job(dataset, config, SourceColumns(*names, examples.separator), examples.lines)
        return self._with_dev(job, reading, file, examples, relabelling)

    def _with_dev(
        self,
        job: Job,
        reading: ReadingOptions,
        file: DataFile,
        examples: Examples,
        relabelling: Relabelling | None = None,
    ) -> Job:
        if not self.dev:
            return job
        dataset, regress = job.dataset, not job.dataset.task.has_labels
        dev_file = reading.open(self.dev, True, job.schema, split="dev", regresses=regress)
        dev = read_examples(dev_file, keep_empty_texts=True)
        dev = _relabelled(dev_file, dev, relabelling) if relabelling else dev
        warn(checks.validation_leaks(dev_file, dev, file, examples))
        rows, labels = (dev.texts, dev_file.scores(dev)) if regress else _of_known_classes(dataset.task, dev_file, dev)
        return job._replace(dataset=dataset.with_dev(rows, labels))

    def job_without_teacher(
        self, data: Path, reading: ReadingOptions, descriptions: Path | None, unlabelled: Path | None
    ) -> tuple[Job, Sources]:
        """Read a file of which any part may be labelled, with the descriptions and the further unlabelled texts."""
        if self.facts or self.task == "regress":
            raise SettingError("--descriptions, and --unlabelled without --teacher, are for a classifier of texts.")
        described = read_descriptions(descriptions, reading.encoding) if descriptions else {}
        file = reading.open(data, not described, entities=False, may_be_labelled=bool(described), described=described)
        config, rows = self.config(file), file.all_rows()
        labels = as_classes(list(described), rows.labels) if described else rows.labels
        examples = rows._replace(labels=labels).labelled()
        sources = sources_of(config, rows.inputs, labels, described, class_weight=self._settings()[1][1])
        columns = SourceColumns(file.input_names, file.column_names(file.label_columns))
        job = self._with_dev(Job(sources.dataset, config, columns, examples.lines), reading, file, examples)
        batches = reading.open(unlabelled, False, job.schema).batches() if unlabelled else ()
        texts = [
            *sources.unlabelled,
            *(text for batch in batches for text in job.dataset.inputs.checked(batch.texts).texts),
        ]
        counts_of_rows = f"{counted(len(examples.labels), 'labelled row')}, {len(texts):,} unlabelled"
        say(f"There are {counts_of_rows}, and {counted(len(described), 'description')}.")
        if examples.labels:
            say(_sizes(counts := checks.class_counts(examples.labels)))
            warn(checks.label_warnings(file, examples, counts))
            if described and (others := [label for label in counts if label not in described]):
                warn([f"the labels {first_few(others)} have no description. If one is misspelt, mend it."])
        return job, sources._replace(dataset=job.dataset, unlabelled=texts)


def _relabelled(file: DataFile, examples: Examples, relabelling: Relabelling) -> Examples:
    labels = list(map(relabelling.of_row, as_classes([*relabelling.renamed, *relabelling.dropped], examples.labels)))
    kept = [label is not None for label in labels]
    if not any(kept):
        raise DataError(f"Every row of {file.name} has a label that is dropped. Give rows with other labels.")
    if not all(kept):
        say(f"Left out {counted(kept.count(False), 'row')} of {file.name} whose label is dropped.")
    texts, lines = stored(compress(examples.texts, kept)), list(compress(examples.lines, kept))
    return replace(examples, texts=texts, labels=list(compress(labels, kept)), lines=lines)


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


def _of_known_classes(task: Task, file: DataFile, dev: Examples) -> tuple[list[Any], list[Any]]:
    labels, known = as_classes(task.classes.tolist(), dev.labels), set(task.classes.tolist())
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
