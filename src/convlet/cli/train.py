"""`convlet train`."""

import io
import time
from contextlib import ExitStack, redirect_stderr
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from convlet.cli.common import DataPath, Output, ReadingOptions, trained_on
from convlet.cli.jobs import TrainingOptions, save
from convlet.cli.outputs import check_output
from convlet.cli.progress import progress_bar
from convlet.distillation import distil
from convlet.errors import SettingError
from convlet.model import Model
from convlet.support.cache import cache_folder
from convlet.support.messages import say
from convlet.training import Checkpoint
from convlet.training.loop.distributed import joined


def train(
    data: DataPath,
    /,
    *,
    output: Output,
    asked: TrainingOptions = TrainingOptions(),
    older: Annotated[Path | None, Parameter(name="--from")] = None,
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
    older
        A model to go on from. It keeps its words and labels, and learns the new rows and any new labels.
    teacher
        A Hugging Face model to learn from, by name or folder: a sentence encoder, a plain encoder or a classifier.
    unlabelled
        A file of more texts, for the teacher to label.
    copies
        How many altered copies of the texts the teacher labels. Default: 20 of each, up to 100,000 in all.
    checkpoints
        The folder that keeps a stopped run, which the same command then resumes. Default: in your cache folder.
    """
    started = time.monotonic()
    check_output(output, data, older, unlabelled, *asked.files())
    if not teacher and (unlabelled or copies is not None):
        raise SettingError("--unlabelled and --copies are for a teacher to label. Name one with --teacher.")
    with joined(on_gpus=asked.device.lower().startswith("cuda")) as team, ExitStack() as stack:
        if team.rank:  # The leader speaks and writes for all. Errors are still shown.
            stack.enter_context(redirect_stderr(io.StringIO()))
        job = asked.job(data, reading, Model.load(older, asked.threads) if older else None, team)
        checkpoint = Checkpoint(checkpoints or cache_folder("checkpoints"), say)
        more = []
        if unlabelled:
            known = trained_on(job.task, job.options.kind, job.record)
            more = [text for batch in reading.open(unlabelled, False, known).batches() for text in batch.texts]
        with progress_bar(f"Training {job.options.model}") as progress:
            how = progress, say, checkpoint
            trained = distil(job, teacher, more, copies, *how) if teacher else job.run(*how)
        if not team.rank:
            save(trained, output, started)
            checkpoint.discard()
