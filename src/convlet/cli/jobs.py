"""From a labelled file and the options that shape a model to a job that is ready to run."""

import shlex
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

from convlet.cli.options import ReadingOptions
from convlet.cli.reading import read_examples, schema_of
from convlet.cli.summaries import class_sizes, describe_dataset, unused_leaks
from convlet.cli.training_options import TrainingOptions
from convlet.data import checks
from convlet.data.read.class_spellings import as_classes
from convlet.data.read.examples import DataFile, Examples
from convlet.data.read.facts import label_by_facts, read_facts
from convlet.data.read.label_cells import number_in
from convlet.data.read.listings import read_descriptions
from convlet.data.table import ModelSchema
from convlet.distillation.self_training import Sources, checked_sources
from convlet.errors import DataError, SettingError
from convlet.model import Model
from convlet.model.record import SourceColumns, held_out_score
from convlet.support.messages import counted, first_few, say, warn
from convlet.tasks import Task
from convlet.tasks.label_structure import label_list
from convlet.text.stored import stored
from convlet.training import Dataset, TrainingConfig
from convlet.training.leaks import revealing_columns
from convlet.training.loop.distributed import ProcessGroup
from convlet.training.relabelling import Relabelling

_EXAMPLES = {
    "text": "echo 'a new text'",
    "pair": "printf 'a text\\tanother\\n'",
    "relation": "echo 'a <e1>head</e1> and a <e2>tail</e2>'",
}


class Job(NamedTuple):
    """A file's rows and how to train on them. `lines` has each row's line in the file."""

    dataset: Dataset
    config: TrainingConfig
    columns: SourceColumns
    lines: Sequence[int]

    @property
    def schema(self) -> ModelSchema:
        return schema_of(self.dataset.task, self.dataset.inputs, self.columns)

    def read_unlabelled(self, path: Path | None, reading: ReadingOptions) -> list[Any]:
        batches = reading.open(path, False, self.schema).batches() if path else ()
        return [row for batch in batches for row in batch.texts]

    def save(self, model: Model, output: Path, started: float) -> None:
        model.with_record(columns=self.columns).save(output)
        say(f"Saved {output} ({output.stat().st_size / 1e6:.1f} MB) after {time.monotonic() - started:.1f} s.")
        say(f"Held-out score: {held_out_score(model.record)}.")
        command = f"convlet predict {shlex.quote(str(output))}"
        say(f"Next: {command} NEW.csv" if model.inputs.schema else f"Next: {_EXAMPLES[model.inputs.kind]} | {command}")


def read_job(
    file: DataFile,
    training: TrainingOptions,
    reading: ReadingOptions,
    initial: Model | None = None,
    relabelling: Relabelling | None = None,
    group: ProcessGroup | None = None,
) -> Job:
    """Read and check the rows, saying what was understood and warning of what would harm the model."""
    config, facts = training.config(file, initial, relabelling, group), training.facts
    examples = _labelled_by(facts, file, reading, training.seed) if facts else read_examples(file, False)
    regress = not initial.task.has_labels if initial else _regresses(training.task, file, examples)
    if initial and not regress:
        examples.labels = as_classes(initial.task.classes.tolist(), examples.labels)
    if relabelling:
        examples = _relabelled(file, examples, relabelling)

    counts = Counter[Any]() if regress else checks.class_counts(examples.labels)
    if not (regress or facts):
        if not (training.task or initial):
            checks.check_not_continuous(file, counts)
        warn(checks.label_warnings(file, examples, counts))
        warn(() if config.settings.get("bags") else checks.conflicting_labels(file, examples))

    labels = file.scores(examples) if regress else examples.labels
    class_weight, negative = training.setting("class_weight"), training.setting("negative")
    try:
        dataset = Dataset.checked(config, examples.texts, labels, None, class_weight, regress, negative)
    except DataError as error:
        raise DataError(str(error) if str(error).startswith(file.name) else f"{file.name}: {error}") from None

    describe_dataset(dataset, config.start.model, examples, counts)
    for note in *checks.unused_prose(file), *unused_leaks(file):
        say(note)
    warn(revealing_columns(dataset))
    columns = SourceColumns(file.input_names, file.column_names(file.label_columns), examples.separator)
    job = Job(dataset, config, columns, examples.lines)
    return _with_dev(job, training.dev, reading, file, examples, relabelling)


def read_self_training_job(
    data: Path, training: TrainingOptions, reading: ReadingOptions, descriptions: Path | None, unlabelled: Path | None
) -> tuple[Job, Sources]:
    """Read a file of which any part may be labelled, with the descriptions and the further unlabelled texts."""
    if training.facts or training.task == "regress":
        raise SettingError("--descriptions, and --unlabelled without --teacher, are for a classifier of texts.")
    described = read_descriptions(descriptions, reading.encoding) if descriptions else {}
    file = reading.open(data, not described, entities=False, may_be_labelled=bool(described), described=described)
    config, rows = training.config(file), file.all_rows()
    labels = as_classes(list(described), rows.labels) if described else rows.labels
    examples = rows._replace(labels=labels).labelled()
    sources = checked_sources(config, rows.inputs, labels, described, class_weight=training.setting("class_weight"))
    columns = SourceColumns(file.input_names, file.column_names(file.label_columns))
    job = _with_dev(Job(sources.dataset, config, columns, examples.lines), training.dev, reading, file, examples)

    more_rows = job.read_unlabelled(unlabelled, reading)
    texts = [*sources.unlabelled, *(job.dataset.inputs.checked(more_rows).texts if more_rows else ())]
    counts_of_rows = f"{counted(len(examples.labels), 'labelled row')}, {len(texts):,} unlabelled"
    say(f"There are {counts_of_rows}, and {counted(len(described), 'description')}.")
    if examples.labels:
        say(class_sizes(counts := checks.class_counts(examples.labels)))
        warn(checks.label_warnings(file, examples, counts))
        if described and (others := [label for label in counts if label not in described]):
            warn([f"the labels {first_few(others)} have no description. If one is misspelt, mend it."])
    return job, sources._replace(dataset=job.dataset, unlabelled=texts)


def _with_dev(
    job: Job,
    path: Path | None,
    reading: ReadingOptions,
    file: DataFile,
    examples: Examples,
    relabelling: Relabelling | None = None,
) -> Job:
    """Add the validation rows in `path`. `file` and `examples` are the training rows."""
    if not path:
        return job
    dataset, regress = job.dataset, not job.dataset.task.has_labels
    dev_file = reading.open(path, True, job.schema, split="dev", regresses=regress)
    dev = read_examples(dev_file, keep_empty_texts=True)
    dev = _relabelled(dev_file, dev, relabelling) if relabelling else dev
    warn(checks.validation_leaks(dev_file, dev, file, examples))
    rows, labels = (dev.texts, dev_file.scores(dev)) if regress else _of_known_classes(dataset.task, dev_file, dev)
    return job._replace(dataset=dataset.with_dev(rows, labels))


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
    numbers = [number for number in map(number_in, examples.labels) if number is not None]
    return len(numbers) > len(examples.labels) / 2 and any(number % 1 for number in numbers)


def _of_known_classes(task: Task, file: DataFile, dev: Examples) -> tuple[list[Any], list[Any]]:
    labels, known = as_classes(task.classes.tolist(), dev.labels), set(task.classes.tolist())
    unknown = [set(label_list(label)) - known for label in labels]
    if lines := [line for line, row_unknown in zip(dev.lines, unknown, strict=True) if row_unknown]:
        where = f"{first_few(sorted(set().union(*unknown), key=str))} ({file.table.locations(lines)})"
        if len(lines) > len(labels) / 2:
            raise DataError(f"Most labels of {file.name} are in no training row: {where}. Check --dev and --label.")
        warn([f"left out {counted(len(lines), 'row')} of {file.name} whose labels are in no training row: {where}."])
    kept = [row for row, row_unknown in enumerate(unknown) if not row_unknown]
    return [dev.texts[row] for row in kept], [labels[row] for row in kept]
