"""`convlet sweep`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from convlet.analysis.pages import write_page
from convlet.analysis.sweep import FACTORS, Sweep
from convlet.cli.jobs import read_job
from convlet.cli.options import DataPath, ReadingOptions
from convlet.cli.outputs import check_output
from convlet.cli.training_options import TrainingOptions
from convlet.support.messages import say
from convlet.support.progress import progress_bar

Factor = Literal["vectors", "width", "widths", "maps", "activation", "pooling", "dropout", "norm"]


def sweep(
    data: DataPath,
    /,
    *,
    report: Path,
    seeds: int = 3,
    only: Annotated[tuple[Factor, ...], Parameter(show_default=False, consume_multiple=True)] = (),
    training: TrainingOptions = TrainingOptions(),
    reading: ReadingOptions = ReadingOptions(),
) -> None:
    """Plot what each setting does on your data, and how much of that is noise. The model is kim-non-static by default.

    Parameters
    ----------
    data
        A file of labelled texts. A fifth of them score the runs, unless --dev gives others.
    report
        The HTML page to write.
    seeds
        How often each run is repeated.
    only
        The settings to vary. Default: all that the model has.
    """
    check_output(report, data, *training.files())
    training = replace(training, model=training.model or "kim-non-static")
    job = read_job(training.open(data, reading), training, reading)
    runs = Sweep(job.dataset, job.config, only or list(FACTORS), seeds)
    if only and runs.skipped:
        skipped = ", ".join(runs.skipped)
        say(f"A sweep of the model {job.config.architecture!r} cannot vary {skipped}, and does the others.")
    with progress_bar("Sweeping") as progress:
        runs.run(progress, say)
    write_page(report, runs.page(data.name))
    say(f"Wrote {report}.")
