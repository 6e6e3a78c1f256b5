"""`convlet train`."""

import shlex
import time
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from convlet.cli.common import DataPath, Output, Reading, check_output, held_out_score
from convlet.cli.jobs import Asked
from convlet.cli.progress import progress_bar
from convlet.runtime import Model
from convlet.support.files import cache_folder
from convlet.support.messages import say
from convlet.training import Checkpoint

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
    asked: Asked = Asked(),
    older: Annotated[Path | None, Parameter(name="--from")] = None,
    checkpoints: Path | None = None,
    reading: Reading = Reading(),
) -> None:
    """Train a model on a file of labelled texts.

    Parameters
    ----------
    data
        A table (CSV, TSV, xlsx, Parquet or JSON), lines with their labels, or a folder or archive with a folder or a
        file for each class. It may be gzipped.
    output
        Where to save the model.
    older
        A model to go on from. It keeps its words and labels, and learns the new rows and any new labels.
    checkpoints
        The folder that keeps a stopped run, which the same command then resumes. Default: in your cache folder.
    """
    started = time.perf_counter()
    check_output(output, data, older, *asked.files())
    job = asked.job(data, reading, Model.load(older, asked.threads) if older else None)
    checkpoint = Checkpoint(checkpoints or cache_folder("checkpoints"), say)
    with progress_bar(f"Training {job.options.model}") as progress:
        trained = job.run(progress, say, checkpoint)
    save(trained, output, started)
    checkpoint.discard()


def save(model: Model, output: Path, started: float) -> None:
    model.save(output)
    say(f"Saved {output} ({output.stat().st_size / 1e6:.1f} MB) after {time.perf_counter() - started:.1f} s.")
    say(f"Held-out score: {held_out_score(model.header['training'])}.")
    say(f"Next: {_EXAMPLES[model.inputs.kind]} | convlet predict {shlex.quote(str(output))}")
