"""From a labelled file and the options that shape a model to a job that is ready to run."""

import json
import shlex
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from convlet.cli.common import ReadingOptions, held_out_score, read_examples, spellings, trained_on, warn
from convlet.data import checks
from convlet.data.read.examples import DataFile, Examples
from convlet.data.read.facts import label_by_facts, read_facts
from convlet.data.read.label_cells import SEPARATORS, score, split
from convlet.data.read.labels import separator_option
from convlet.data.table import ModelSchema, spelled
from convlet.errors import DataError, SettingError
from convlet.model import Model
from convlet.networks import NETWORKS, RELATION_NETWORKS
from convlet.networks.recipe import checked_settings
from convlet.support.messages import counted, first_few, say
from convlet.tasks import MultiLabel, Regression, SingleLabel
from convlet.tasks.label_structure import parse_written
from convlet.training import Job, Options
from convlet.training.loop.distributed import Team
from convlet.vectors.sources import files_of

_EXAMPLES = {
    "text": "echo 'a new text'",
    "pair": "printf 'a text\\tanother\\n'",
    "relation": "echo 'a <e1>head</e1> and a <e2>tail</e2>'",
}
_MODELS = f"{', '.join(NETWORKS)}. For relations: {', '.join(RELATION_NETWORKS)}. Default: auto."
_SHOWN_CLASSES = 12
_NOT_IN_RECIPE = "validation_fraction", "class_weight", "negative"


@Parameter(name="*")
@dataclass(kw_only=True, frozen=True)
class TrainingOptions:
    """What to train.

    Parameters
    ----------
    vectors
        The word vectors to start from: default, random, a word2vec, GloVe or .vec file, spacy:NAME or hf:NAME. Several
        are joined.
    task
        For pairs: whether the labels are classes or scores. Default: scores, if they are numbers and not all whole.
        With `classify`, marked entities are ordinary text, and labels such as 1.25 are classes.
    dev
        A file of labelled texts to hold out, in place of a share of DATA.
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
    task: Literal["classify", "regress"] | None = None
    dev: Path | None = None
    facts: Path | None = None
    settings: Annotated[tuple[str, ...], Parameter(name="--set", show_default=False)] = ()
    seed: int = 0
    threads: int | None = None
    device: str = "cpu"

    def _chosen(self) -> tuple[dict[str, Any], list[Any]]:
        chosen = {"vectors": self.vectors or None} | dict(map(parse_setting, self.settings))
        return chosen, [chosen.pop(key, None) for key in _NOT_IN_RECIPE]

    def files(self) -> list[Path | None]:
        return [self.dev, self.facts, *files_of(checked_settings(self._chosen()[0]).get("vectors", "random"))]

    def open(self, data: Path, reading: ReadingOptions, older: Model | None = None) -> DataFile:
        trained = trained_on(older.task, older.inputs.kind, older.header["training"]) if older else None
        return reading.open(data, not self.facts, ModelSchema() if self.facts else trained, entities=self.task is None)

    def job(self, data: Path, reading: ReadingOptions, older: Model | None = None, team: Team | None = None) -> Job:
        return self.job_of(self.open(data, reading, older), reading, older, team)[0]

    def job_of(
        self, file: DataFile, reading: ReadingOptions, older: Model | None = None, team: Team | None = None
    ) -> tuple[Job, Sequence[int]]:
        """The job, and its rows' lines. It says what it understood, and warns of what would spoil the model."""
        chosen, (fraction, class_weight, negative) = self._chosen()
        model, kind = (
            self.model or (older.header["model"] if older else "auto"),
            "relation" if self.facts else file.kind,
        )
        options = Options.checked(
            model, kind, fraction, self.seed, self.threads, self.device, chosen, older, team or Team()
        )
        examples = _labelled_by(self.facts, file, reading, self.seed) if self.facts else read_examples(file, False)
        regress = isinstance(older.task, Regression) if older else _regresses(self.task, file, examples)
        if older and not regress:
            examples.labels = _like(older.task.classes.tolist(), examples.labels)
        counts = Counter[Any]() if regress else checks.class_counts(examples.labels)
        if not (regress or self.facts):
            if not (self.task or older):
                checks.refuse_scores(file, counts)
            warn(checks.label_faults(file, examples, counts))
            warn(() if options.settings.get("bags") else checks.conflicts(file, examples))
        labels = file.scores(examples) if regress else examples.labels
        try:
            job = Job(options, examples.texts, labels, None, class_weight, regress, negative)
        except DataError as error:
            raise DataError(f"{file.name}: {error}") from None
        _describe(job, examples, counts)
        for note in checks.unused_columns(file):
            say(note)
        job.record |= {
            "text_columns": file.column_names(file.text_columns),
            "label_columns": file.column_names(file.label_columns),
            "label_separator": examples.separator,
        }
        if self.dev:
            dev_file = reading.open(self.dev, True, trained_on(job.task, kind, job.record), split="dev")
            held = read_examples(dev_file, keep_empty_texts=True)
            warn(checks.leaks(dev_file, held, file, examples))
            job.hold_out(*((held.texts, dev_file.scores(held)) if regress else _of_known_classes(job, dev_file, held)))
        return job, examples.lines


def _labelled_by(facts: Path, file: DataFile, reading: ReadingOptions, seed: int) -> Examples:
    found = label_by_facts(read_facts(facts, reading.encoding), [text for _, _, text in file.rows()], random_state=seed)
    say(f"The facts label {counted(len({mention.bag for mention in found[0]}), 'bag')}, counting the negative ones.")
    return Examples(*found, lines=[], skipped=[])


def _regresses(task: str | None, file: DataFile, examples: Examples) -> bool:
    if task == "regress" and not file.has_pairs:
        raise SettingError("--task regress scores pairs of texts. Name their two columns with --text.")
    if task or not file.has_pairs:
        return task == "regress"
    # A few cells that are not numbers are faults to report, and no reason to make a class of every score.
    numbers = [number for number in map(score, examples.labels) if number is not None]
    return len(numbers) > len(examples.labels) / 2 and any(number % 1 for number in numbers)


def _sizes(counts: Counter[Any]) -> str:
    def listed(classes: Sequence[tuple[Any, int]]) -> str:
        return ", ".join(f"{label!r:.60} ({rows:,})" for label, rows in classes)

    ranked, half = counts.most_common(), _SHOWN_CLASSES // 2
    if len(ranked) <= _SHOWN_CLASSES:
        return f"Rows in each class: {listed(ranked)}."
    return f"Rows in the largest classes: {listed(ranked[:half])}. In the smallest: {listed(ranked[-half:])}."


def _describe(job: Job, examples: Examples, counts: Counter[Any]) -> None:
    classes, rows = job.task.classes, counted(len(examples.texts), "pair" if job.options.kind == "pair" else "row")
    if isinstance(job.task, Regression):
        say(f"Regression task: {rows}, with scores from {classes[0]:g} to {classes[-1]:g}.")
        return
    say(f"{job.task.name.capitalize()} task: {rows}, {counted(len(classes), 'class')}.")
    say(_sizes(counts))
    if isinstance(job.task, MultiLabel) and (bare := examples.labels.count([])):
        say(f"With an empty label cell or list, and learnt as having no label: {counted(bare, 'row')}.")
    if older := job.options.older:
        known = set(older.task.classes.tolist())
        new = first_few(label for label in classes.tolist() if label not in known)
        say(f"Going on from a model with {counted(len(known), 'class')}. New labels: {new or 'none'}.")
    if job.options.kind == "relation":
        negative = "No label" if job.negative is None else repr(classes.tolist()[job.negative])
        say(f"The rows are relations between two entities. {negative} means that there is none.")
    elif examples.separator:
        say(f"The label cells were split at {examples.separator!r}. --label-separator none would keep them whole.")
    elif isinstance(job.task, SingleLabel):
        joined = ((label, mark) for label in map(str, counts) for mark in SEPARATORS if len(split(label, mark)) > 1)
        if (found := next(joined, None)) and not parse_written(found[0]):
            say(f"A label such as {found[0]!r} is one class. If it is several, add {separator_option(found[1])}.")


def _like(classes: list[Any], labels: list[Any]) -> list[Any]:
    """A file's labels as the classes that they spell, and other labels in the classes' type if they can have it."""
    ways = spellings(classes)

    def convert(label: Any) -> Any:
        if isinstance(label, list):
            return list(map(convert, label))
        if (text := spelled(label)) in ways or isinstance(classes[0], str):
            return ways.get(text, text)
        return int(text) if text.removeprefix("-").isdecimal() else label

    return list(map(convert, labels))


def _of_known_classes(job: Job, file: DataFile, held: Examples) -> tuple[list[Any], list[Any]]:
    labels, known = _like(job.task.classes.tolist(), held.labels), set(job.task.classes.tolist())
    unknown = [set(label if isinstance(label, list) else [label]) - known for label in labels]
    if lines := [line for line, own in zip(held.lines, unknown, strict=True) if own]:
        found = f"{first_few(sorted(set().union(*unknown), key=str))} ({file.table.places(lines)})"
        if len(lines) > len(labels) / 2:
            raise DataError(f"Most labels of {file.name} are in no training row: {found}. Check --dev and --label.")
        warn([f"left out {counted(len(lines), 'row')} of {file.name} whose labels are in no training row: {found}."])
    kept = [row for row, own in enumerate(unknown) if not own]
    return [held.texts[row] for row in kept], [labels[row] for row in kept]


def save(model: Model, output: Path, started: float) -> None:
    model.save(output)
    say(f"Saved {output} ({output.stat().st_size / 1e6:.1f} MB) after {time.monotonic() - started:.1f} s.")
    say(f"Held-out score: {held_out_score(model.header['training'])}.")
    say(f"Next: {_EXAMPLES[model.inputs.kind]} | convlet predict {shlex.quote(str(output))}")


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
