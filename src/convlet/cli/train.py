"""`convlet train`."""

import json
import shlex
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from convlet.cli.common import (
    DataPath,
    Output,
    Reading,
    Threads,
    check_output,
    counted,
    first_few,
    held_out_score,
    read_examples,
    say,
    spellings,
    trained_on,
)
from convlet.data.examples import DataFile, Examples, spelled
from convlet.data.facts import label_by_facts, read_facts
from convlet.data.label_cells import SEPARATORS, score
from convlet.data.table import Trained
from convlet.errors import DataError, SettingError
from convlet.networks.recipe import checked_settings
from convlet.tasks import Regression
from convlet.tasks.labels import look_alikes
from convlet.training import Job, Options
from convlet.vectors.sources import files_of

_EXAMPLES = {
    "text": "echo 'a new text'",
    "pair": "printf 'a text\\tanother\\n'",
    "relation": "echo 'a <e1>head</e1> and a <e2>tail</e2>'",
}


def train(
    data: DataPath,
    /,
    *,
    output: Output,
    model: str = "auto",
    vectors: Annotated[tuple[str, ...], Parameter(show_default=False)] = (),
    task: Literal["classify", "regress"] | None = None,
    dev: Path | None = None,
    facts: Path | None = None,
    settings: Annotated[tuple[str, ...], Parameter(name="--set", show_default=False)] = (),
    seed: int = 0,
    threads: Threads = None,
    device: str = "cpu",
    reading: Reading = Reading(),  # noqa: B008
) -> None:
    """Train a model on a file of labelled texts.

    Parameters
    ----------
    data
        CSV, TSV, JSON lines, bracketed trees, or lines that start with their label. It may be gzipped.
    output
        Where to save the model.
    model
        auto, kim-rand, kim-static, kim-non-static, kim-multichannel, dcnn or rcnn, or a baseline: bow, ngrams, nbow,
        deep-bow, tdnn, max-tdnn, lenet, rnn, gru, lstm, recursive or rntn. For relations: auto, zeng or pcnn.
    vectors
        The word vectors to start from: default, random, a word2vec, GloVe or .vec file, spacy:NAME or hf:NAME. Several
        are joined.
    task
        For pairs: whether the labels are classes or scores. Default: scores, if they are numbers and not all whole.
        With `classify`, marked entities are ordinary text.
    dev
        A file of labelled texts to hold out, in place of a share of DATA.
    facts
        A table of known (head, relation, tail) facts. DATA is then raw sentences, which they label.
    settings
        A setting as KEY=VALUE, such as epochs=5, widths=3,4,5, validation_fraction=0 or class_weight=balanced. May be
        repeated.
    seed
        The same seed and threads give the same model.
    device
        Where to train.
    """
    started = time.perf_counter()
    chosen = {"vectors": vectors or None} | dict(map(_parse_setting, settings))
    fraction, class_weight, negative = (
        chosen.pop(key, None) for key in ("validation_fraction", "class_weight", "negative")
    )
    check_output(output, data, dev, facts, *files_of(checked_settings(chosen).get("vectors", "random")))
    file = reading.open(data, not facts, Trained() if facts else None, entities=task is None)
    options = Options.checked(model, "relation" if facts else file.kind, fraction, seed, threads, device, chosen)
    if facts:
        found = label_by_facts(
            read_facts(facts, reading.encoding), [text for _, _, text in file.rows()], random_state=seed
        )
        examples = Examples(*found, lines=[], skipped=[])
        bags = counted(len({mention.bag for mention in examples.texts}), "bag")
        say(f"The facts label {bags}, counting the negative ones.")
    else:
        examples = read_examples(file, keep_empty_texts=False)
    regress = _regresses(task, file, examples)
    labels = file.scores(examples) if regress else examples.labels
    try:
        job = Job(options, examples.texts, labels, None, class_weight, regress, negative)
    except DataError as error:
        raise DataError(f"{file.name}: {error}") from None
    _describe(job, examples)
    columns = {
        "text_columns": file.column_names(file.text_columns),
        "label_columns": file.column_names(file.label_columns),
    }
    how_read = columns | {"label_separator": examples.separator}
    if dev:
        dev_file = reading.open(dev, True, trained_on(job.task, options.kind, how_read))
        held = read_examples(dev_file, keep_empty_texts=True)
        job.hold_out(
            held.texts,
            dev_file.scores(held) if regress else _respell(held.labels, spellings(job.task.classes.tolist())),
        )

    with _progress_bar(model) as progress:
        trained = job.run(progress, say)
    record = trained.header["training"]
    record |= how_read
    trained.save(output)
    say(f"Saved {output} ({output.stat().st_size / 1e6:.1f} MB) after {time.perf_counter() - started:.1f} s.")
    say(f"Held-out score: {held_out_score(record)}.")
    say(f"Next: {_EXAMPLES[options.kind]} | convlet predict {shlex.quote(str(output))}")


def _regresses(task: str | None, file: DataFile, examples: Examples) -> bool:
    if task == "regress" and not file.has_pairs:
        raise SettingError("--task regress scores pairs of texts. Name their two columns with --text.")
    if task or not file.has_pairs:
        return task == "regress"
    # A few cells that are not numbers are faults to report, and no reason to make a class of every score.
    numbers = [number for number in map(score, examples.labels) if number is not None]
    return len(numbers) > len(examples.labels) / 2 and any(number % 1 for number in numbers)


def _describe(job: Job, examples: Examples) -> None:
    classes, rows = job.task.classes, counted(len(examples.texts), "pair" if job.options.kind == "pair" else "row")
    if isinstance(job.task, Regression):
        say(f"Regression task: {rows}, with scores from {classes[0]:g} to {classes[-1]:g}.")
        return
    say(f"{job.task.name.capitalize()} task: {rows}, {counted(len(classes), 'class')}.")
    if job.options.kind == "relation":
        negative = "No label" if job.negative is None else repr(classes.tolist()[job.negative])
        say(f"The rows are relations between two entities. {negative} means that there is none.")
    elif examples.separator:
        say(f"The label cells were split at {examples.separator!r}. --label-separator none would keep them whole.")
    elif joined := [label for label in map(str, classes) if not set(label).isdisjoint(SEPARATORS)]:
        say(f"A label such as {joined[0]!r} is one class. If it is several, name the --label-separator.")
    for group in look_alikes(classes)[:10]:
        say(f"Warning: the labels {first_few(group)} look alike, but each is a class of its own.")


def _respell(labels: list[Any], ways: dict[str, Any]) -> list[Any]:
    return [_respell(label, ways) if isinstance(label, list) else ways.get(spelled(label), label) for label in labels]


def _parse_setting(setting: str) -> tuple[str, Any]:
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


@contextmanager
def _progress_bar(model: str) -> Iterator[Callable[[float], None]]:
    if not sys.stderr.isatty():
        reported = -1

        def log(done: float) -> None:
            nonlocal reported
            if int(done * 4) > reported:
                reported = int(done * 4)
                say(f"Training {model}: {done:.0%}")

        yield log
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, refresh_per_second=4) as bar:
        task = bar.add_task(f"Training {model}", total=None)
        yield lambda done: bar.update(task, total=1, completed=done)
