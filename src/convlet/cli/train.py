"""`convlet train`."""

import io
import time
from collections.abc import Callable
from contextlib import ExitStack, redirect_stderr
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from convlet.cli.jobs import read_job, read_self_training_job
from convlet.cli.options import DataPath, Output, ReadingOptions
from convlet.cli.outputs import check_output
from convlet.cli.training_options import TrainingOptions
from convlet.data.read.class_spellings import as_classes
from convlet.deploy.warm_up import warm_up_prediction
from convlet.distillation import distil
from convlet.distillation.self_training import self_train
from convlet.errors import SettingError
from convlet.kernels.jit import has_cache, has_compiled
from convlet.model import Model
from convlet.support.cache import cache_folder
from convlet.support.messages import say
from convlet.support.progress import progress_bar
from convlet.training import Checkpoint, Monitor, fit
from convlet.training.loop.distributed import process_group
from convlet.training.relabelling import Relabelling


def train(
    data: DataPath,
    /,
    *,
    output: Output,
    training: TrainingOptions = TrainingOptions(),
    initial_model: Annotated[Path | None, Parameter(name="--from")] = None,
    rename: Annotated[tuple[str, ...], Parameter(show_default=False)] = (),
    drop: Annotated[tuple[str, ...], Parameter(show_default=False)] = (),
    descriptions: Path | None = None,
    teacher: str | None = None,
    unlabelled: Path | None = None,
    copies: int | None = None,
    checkpoints: Path | None = None,
    reading: ReadingOptions = ReadingOptions(),
) -> None:
    """Train a model on a file of labelled texts. Under `torchrun`, its processes train one model together.

    Parameters
    ----------
    data
        A table (CSV, TSV, xlsx, Parquet or JSON), lines with their labels, or a folder or archive with a folder or a
        file for each class. It may be gzipped.
    output
        Where to save the model.
    initial_model
        A model to warm-start from. It keeps its words and labels, and learns the new rows and any new labels.
    rename
        With --from: OLD=NEW gives a label a new name. Labels that get the same one are merged. May be repeated.
    drop
        With --from: a label to remove. May be repeated.
    descriptions
        A file that names each label, perhaps with a sentence, as in `billing: charges and refunds`. DATA then needs
        no labels, or only some.
    teacher
        A Hugging Face model to learn from, by name or folder: a sentence encoder, a plain encoder or a classifier.
    unlabelled
        A file of more texts, without labels. A teacher labels them or, without one, the model itself does.
    copies
        How many altered copies of the texts the teacher labels. Default: 20 of each, up to 100,000 in all.
    checkpoints
        The folder that keeps a stopped run, which the same command then resumes. Default: in your cache folder.
    """
    started = time.monotonic()
    check_output(output, data, initial_model, unlabelled, descriptions, *training.files())
    if copies is not None and not teacher:
        raise SettingError("--copies are for a teacher to label. Name one with --teacher.")
    if (rename or drop) and not initial_model:
        raise SettingError("--rename and --drop change the labels of a model. Name it with --from.")
    self_trains = bool(descriptions or (unlabelled and not teacher))
    if self_trains and (teacher or initial_model):
        raise SettingError("--descriptions, and --unlabelled alone, are for a new model without a teacher.")
    with process_group(training.device) as group, ExitStack() as stack:
        if group.rank:  # Rank 0 speaks and writes for all. Errors are still shown.
            stack.enter_context(redirect_stderr(io.StringIO()))
        run: Callable[[Monitor], Model]
        if self_trains:
            job, sources = read_self_training_job(data, training, reading, descriptions, unlabelled)
            run = partial(self_train, sources, replace(job.config, process_group=group))
        else:
            initial = Model.load(initial_model, training.threads) if initial_model else None
            relabelling = _relabelling(initial, rename, drop) if initial and (rename or drop) else None
            job = read_job(training.open(data, reading, initial), training, reading, initial, relabelling, group)
            run = partial(fit, job.dataset, job.config)
            if teacher:
                texts = job.read_unlabelled(unlabelled, reading)
                run = partial(distil, job.dataset, job.config, teacher, texts, copies)
        checkpoint = Checkpoint(checkpoints or cache_folder("checkpoints"), say)
        with progress_bar(f"Training {job.config.architecture}") as progress:
            model = run(Monitor(progress, say, checkpoint))
        if not group.rank:
            job.save(model, output, started)
            checkpoint.discard()
            if has_compiled() and has_cache():  # The next commands then need no pause and message of their own.
                warm_up_prediction(model)


def _relabelling(model: Model, renames: tuple[str, ...], drops: tuple[str, ...]) -> Relabelling:
    classes, renamed = model.task.classes.tolist(), dict[Any, Any]()
    for rename in renames:
        splits = [(rename[:at].strip(), rename[at + 1 :].strip()) for at, mark in enumerate(rename) if mark == "="]
        pairs = [as_classes(classes, list(split)) for split in splits if all(split)]
        if not pairs:
            raise SettingError(f"--rename {rename} is not of the form OLD=NEW.")
        old, new = next((pair for pair in pairs if pair[0] in classes), pairs[0])  # A label may have = in it.
        if renamed.setdefault(old, new) != new:
            raise SettingError(f"{old!r} is renamed twice. To split a label, drop it and give rows for the new ones.")
    return Relabelling(renamed, as_classes(classes, list(drops)))
