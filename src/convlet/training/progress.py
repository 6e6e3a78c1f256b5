"""Reporting how far a run has come."""

from collections.abc import Callable

from convlet.training.loop.checkpoint import Checkpoint

Progress = Callable[[float], None]  # Called with the share of the work that is done.


def progress_between(progress: Progress, checkpoint: Checkpoint | None, start: float, end: float) -> Progress:
    """The progress of one stage of a run, which takes it from `start` to `end`, and checks for a request to stop."""

    def report(done: float) -> None:
        if checkpoint:
            checkpoint.check()
        progress(start + done * (end - start))

    return report
