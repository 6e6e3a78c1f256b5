"""Keeping a run's state, so that the same job goes on from there and ends with the same model.

The run has a thread of its own. The caller's only waits, so it sees Ctrl-C at once, however long a kernel takes.
"""

import json
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from pathlib import Path
from threading import Thread
from tokenize import TokenError
from typing import TYPE_CHECKING, Any

import numpy as np

from convlet.support.cache import clear_stale
from convlet.support.files import replacing

if TYPE_CHECKING:
    from convlet.training.loop.schedule import Schedule


_SECONDS_BETWEEN = 60
_SUFFIX = ".convlet-checkpoint"


def _sums(arrays: list[np.ndarray]) -> np.ndarray:
    """A checksum that leaves time to stop within a second, which the CRC of an .npz file does not."""
    return np.array([array.view(f"u{min(array.itemsize, 4)}").sum(dtype=np.uint64) for array in arrays])


def _write(path: Path, counters: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    parts = [np.frombuffer(json.dumps([counters, list(arrays)]).encode(), np.uint8), *arrays.values()]
    with replacing(path, durable=False) as stream:
        for part in _sums(parts), *parts:
            np.save(stream, part)


def _read(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    with path.open("rb") as stream:
        sums = np.load(stream)
        header, *arrays = (np.load(stream) for _ in sums)
    if not np.array_equal(_sums([header, *arrays]), sums):
        raise ValueError
    counters, names = json.loads(header.tobytes())
    return counters, dict(zip(names, arrays, strict=True))


class Checkpoint:
    """The file is named by a digest of the job, and holds only weights and counters."""

    def __init__(self, folder: Path, say: Callable[[str], None]) -> None:
        self._folder, self._say, self._stopped = folder, say, False
        self._followed: tuple[Schedule, Path] | None = None
        self._paths: list[Path] = []

    def follow(self, schedule: "Schedule", digest: str) -> None:
        """`digest` is of all that the run depends on. The schedule gets any state that was kept."""
        path = self._folder / f"{digest}{_SUFFIX}"
        self._paths.append(path)
        try:
            counters, kept = _read(path)
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            pass
        except (OSError, ValueError, EOFError, SyntaxError, TokenError):
            self._say(f"The checkpoint {path} is damaged, so training starts again.")
        else:
            schedule.restore(counters, kept)
            self._say(f"Resuming from the checkpoint at {counters['done']:.0%}.")
        self._followed = schedule, path

    def check(self) -> None:
        """Called by the run between steps."""
        if self._stopped:
            raise KeyboardInterrupt

    def _save(self) -> str:
        """Return what to tell a user who has stopped the run."""
        if self._followed is None:
            return ""
        schedule, path = self._followed
        try:
            with schedule.state() as (counters, arrays):
                if not counters["steps"]:
                    return ""
                self._folder.mkdir(0o700, parents=True, exist_ok=True)
                _write(path, counters, arrays)
        except (OSError, ValueError) as error:
            return f"No checkpoint could be kept in {self._folder} ({error})."
        return f"Run the same again to resume from the checkpoint at {counters['done']:.0%}."

    def supervise[Result](self, run: Callable[[], Result]) -> Result:
        outcome = Future[Result]()

        def work() -> None:
            try:
                outcome.set_result(run())
            except BaseException as error:
                outcome.set_exception(error)

        Thread(target=work, daemon=True).start()
        try:
            due = time.monotonic() + _SECONDS_BETWEEN
            while not wait([outcome], timeout=0.1).done:  # Windows does not interrupt a wait.
                if time.monotonic() > due:
                    self._save()
                    due = time.monotonic() + _SECONDS_BETWEEN
            # Another process of the team has died. torchrun's signal to stop may well come during this save.
            if isinstance(outcome.exception(), ConnectionError):
                self._say(self._save())
        except KeyboardInterrupt as interrupt:
            self._stopped = True
            interrupt.args = (self._save(),)
            raise
        return outcome.result()

    def discard(self) -> None:
        """Delete this job's files, and those that nobody has come back to."""
        self._followed = None  # The schedule refers back to this, and the cycle would keep a GPU's memory.
        clear_stale(self._folder, f"*{_SUFFIX}")
        for path in self._paths:
            with suppress(OSError):
                path.unlink()
