"""Showing how far a long job has come."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from convlet.support.messages import say

_WIDTH = 40


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[float], None]]:
    """Yield a function that takes the fraction that is done. A log, which cannot redraw, gets a line each quarter."""
    if "ipykernel" in sys.modules:  # A notebook redraws a line after a carriage return, but has no terminal codes.
        shown = -1

        def draw(done: float) -> None:
            nonlocal shown
            if (filled := int(done * _WIDTH)) > shown:
                shown = filled
                print(f"{title}: {'█' * filled:░<{_WIDTH}} {done:.0%}", end="\r", file=sys.stderr, flush=True)

        try:
            yield draw
        finally:
            say("")
        return
    if not sys.stderr.isatty():
        reported = -1

        def log(done: float) -> None:
            nonlocal reported
            if int(done * 4) > reported:
                reported = int(done * 4)
                say(f"{title}: {done:.0%}")

        yield log
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, refresh_per_second=4) as bar:
        task = bar.add_task(title, total=None)
        yield lambda done: bar.update(task, total=1, completed=done)
