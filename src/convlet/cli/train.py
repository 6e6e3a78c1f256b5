"""`convlet train`."""

import io
import time
from contextlib import ExitStack, redirect_stderr
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from convlet.cli.common import DataPath, Output, ReadingOptions
from convlet.cli.jobs import TrainingOptions
from convlet.cli.outputs import check_output
from convlet.deploy.warm_up import warm_up_prediction
from convlet.distillation import distil
from convlet.errors import SettingError
from convlet.kernels.jit import has_cache, has_compiled
from convlet.model import Model
from convlet.support.cache import cache_folder
from convlet.support.messages import say
from convlet.support.progress import progress_bar
from convlet.training import Checkpoint, Monitor, fit
from convlet.training.loop.distributed import process_group


def train(
    data: DataPath,
    /,
    *,
    output: Output,
    training: TrainingOptions = TrainingOptions(),
    initial_model: Annotated[Path | None, Parameter(name="--from")] = None,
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
    check_output(output, data, initial_model, unlabelled, *training.files())
    if not teacher and (unlabelled or copies is not None):
        raise SettingError("--unlabelled and --copies are for a teacher to label. Name one with --teacher.")
    with process_group(training.device) as group, ExitStack() as stack:
        if group.rank:  # Rank 0 speaks and writes for all. Errors are still shown.
            stack.enter_context(redirect_stderr(io.StringIO()))
        initial = Model.load(initial_model, training.threads) if initial_model else None
        job = training.job(training.open(data, reading, initial), reading, initial, group)
        checkpoint = Checkpoint(checkpoints or cache_folder("checkpoints"), say)
        batches = reading.open(unlabelled, False, job.schema).batches() if unlabelled else ()
        texts = [text for batch in batches for text in batch.texts]
        with progress_bar(f"Training {job.config.architecture}") as progress:
            monitor = Monitor(progress, say, checkpoint)
            if teacher:
                model = distil(job.dataset, job.config, teacher, texts, copies, monitor)
            else:
                model = fit(job.dataset, job.config, monitor)
        if not group.rank:
            job.save(model, output, started)
            checkpoint.discard()
            if has_compiled() and has_cache():  # The next commands then need no pause and message of their own.
                warm_up_prediction(model)
