"""Showing how far a long job has come."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from convlet.support.messages import say


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[float], None]]:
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
