"""How a caller follows a run, and stops it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from convlet.training.loop.checkpoint import Checkpoint


def _ignore(_: object) -> None:
    pass


@dataclass(frozen=True)
class Monitor:
    """A run's callbacks. Each may raise an error to end the run.

    Attributes:
        progress: gets the fraction of the work that is done.
        say: gets what a user may like to know.
        on_epoch: gets the validation loss after each epoch.
    """

    progress: Callable[[float], None] = _ignore
    say: Callable[[str], None] = _ignore
    checkpoint: Checkpoint | None = None
    on_epoch: Callable[[float], None] = _ignore

    def between(self, start: float, end: float) -> "Monitor":
        """Return the monitor of a stage that takes the progress from `start` to `end`, and heeds a request to stop."""

        def report(done: float) -> None:
            if self.checkpoint:
                self.checkpoint.raise_if_stopped()
            self.progress(start + done * (end - start))

        return replace(self, progress=report)

    def supervise[Result](self, run: Callable[[], Result]) -> Result:
        return self.checkpoint.supervise(run) if self.checkpoint else run()


SILENT = Monitor()
