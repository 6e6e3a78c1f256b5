"""`convlet train`."""

import json
import shlex
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from convlet.cli.common import (
    Reading,
    Threads,
    check_output,
    counted,
    first_few,
    held_out_score,
    report_skipped,
    say,
    spellings,
)
from convlet.data.examples import spelled
from convlet.errors import DataError, SettingError
from convlet.tasks.labels import look_alikes
from convlet.training import Job, Options


def train(
    data: Annotated[Path, Parameter(allow_leading_hyphen=True)],
    /,
    *,
    output: Annotated[Path, Parameter(name=["--output", "-o"])],
    model: str = "auto",
    vectors: str | None = None,
    dev: Path | None = None,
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
        CSV, TSV, JSON lines, or lines that start with their label. It may be gzipped.
    output
        Where to save the model.
    model
        auto, kim-rand, kim-static, kim-non-static or kim-multichannel.
    vectors
        The word vectors to start from: default or random.
    dev
        A file of labelled texts to hold out, in place of a share of DATA.
    settings
        A setting as KEY=VALUE, such as epochs=5, widths=3,4,5, validation_fraction=0 or class_weight=balanced. May be
        repeated.
    seed
        The same seed and threads give the same model.
    device
        Where to train.
    """
    started = time.perf_counter()
    check_output(output, data, dev)
    chosen = {"vectors": vectors} | dict(map(_parse_setting, settings))
    fraction, class_weight = chosen.pop("validation_fraction", None), chosen.pop("class_weight", None)
    options = Options.checked(model, fraction, seed, threads, device, chosen)
    file = reading.open(data, labelled=True)
    examples = file.examples(keep_empty_texts=False)
    report_skipped(examples, "text or no label")
    try:
        job = Job(examples.texts, examples.labels, class_weight=class_weight)
    except DataError as error:
        raise DataError(f"{file.name}: {error}") from None
    classes = job.task.classes
    say(f"{job.task.name.capitalize()} task: {counted(len(job.texts), 'row')}, {counted(len(classes), 'class')}.")
    for group in look_alikes(classes)[:10]:
        say(f"Warning: the labels {first_few(group)} look alike, but each is a class of its own.")
    if dev:
        held = reading.open(dev, labelled=True).examples(keep_empty_texts=True)
        report_skipped(held, "label")
        job.hold_out(held.texts, _respell(held.labels, spellings(classes.tolist())))

    with _progress_bar(model) as progress:
        trained = job.run(options, progress)
    record = trained.header["training"]
    record |= {"text_column": file.column_name(file.text_column), "label_column": file.column_name(file.label_column)}
    trained.save(output)
    say(f"Saved {output} ({output.stat().st_size / 1e6:.1f} MB) after {time.perf_counter() - started:.1f} s.")
    say(f"Held-out score: {held_out_score(record)}.")
    say(f"Next: echo 'a new text' | convlet predict {shlex.quote(str(output))}")


def _respell(labels: list[Any], ways: dict[str, Any]) -> list[Any]:
    return [_respell(label, ways) if isinstance(label, list) else ways.get(spelled(label), label) for label in labels]


def _parse_setting(setting: str) -> tuple[str, Any]:
    key, equals, text = setting.partition("=")
    if not equals:
        raise SettingError(f"--set {setting} has no value. Write KEY=VALUE, such as epochs=5.")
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
