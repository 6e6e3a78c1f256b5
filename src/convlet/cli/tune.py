"""`convlet tune`."""

import time
from typing import Annotated

from cyclopts import Parameter

from convlet.analysis import tuning
from convlet.analysis.bounds import Bounds
from convlet.cli.jobs import read_job
from convlet.cli.options import DataPath, Output, ReadingOptions, parse_size
from convlet.cli.outputs import check_output
from convlet.cli.training_options import TrainingOptions
from convlet.support.messages import say

_STARTING_SECONDS = 0.5  # What Python took before this command could look at a clock.


def tune(
    data: DataPath,
    /,
    *,
    output: Output,
    minutes: float,
    max_size: str | None = None,
    max_latency: float | None = None,
    storage: Annotated[str | None, Parameter(env_var="CONVLET_STORAGE")] = None,
    training: TrainingOptions = TrainingOptions(),
    reading: ReadingOptions = ReadingOptions(),
) -> None:
    """Search for better settings, and train a model with them. Settings that you give stay fixed.

    Parameters
    ----------
    data
        A file of labelled texts, in any format that `convlet train` reads.
    output
        Where to save the model.
    minutes
        The time for all of it. The same command later resumes the search.
    max_size
        The model file's greatest size, such as 5MB.
    max_latency
        The most microseconds that predicting one text may take, on this machine.
    storage
        A database URL such as sqlite:///trials.db or postgresql://host/name, or a file, through which workers that
        run the same command share their trials. Prefer the variable for one with a password.
    """
    started = time.monotonic() - _STARTING_SECONDS
    check_output(output, data, *training.files())
    bounds = Bounds(parse_size(max_size) if max_size else None, max_latency)
    job = read_job(training.open(data, reading), training, reading)
    job.save(tuning.tune(job.dataset, job.config, minutes, bounds, started, say, storage), output, started)
