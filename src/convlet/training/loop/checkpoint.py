"""Keeping a run's state, so that the same run resumes from there and ends with the same model.

The run has a thread of its own. The caller's only waits, so it sees Ctrl-C at once, however long a kernel takes.
"""

import json
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from pathlib import Path
from threading import Thread

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from convlet.support.cache import cache_folder, clear_stale
from convlet.training.loop.schedule import Schedule, State

_SECONDS_BETWEEN = 60
_SUFFIX = ".convlet-checkpoint"


def _checksums(state: State) -> str:
    """Sum each array's bits. A real hash would leave no time to stop within a second."""
    sums = {name: int(array.view(np.uint32).sum(dtype=np.uint64)) for name, array in state.arrays.items()}
    return json.dumps([state.steps, state.done, sums], sort_keys=True)


def _write(path: Path, state: State) -> None:
    state = state._replace(arrays={name: np.asarray(array, order="C") for name, array in state.arrays.items()})
    metadata = {"steps": str(state.steps), "done": str(state.done), "checksums": _checksums(state)}
    safetensors.numpy.save_file(state.arrays, path, metadata)  # It writes a temporary file, and renames that.


def _read(path: Path) -> State:
    with safe_open(path, "numpy") as file:
        metadata, arrays = file.metadata(), {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    state = State(int(metadata["steps"]), float(metadata["done"]), arrays)
    if _checksums(state) != metadata["checksums"]:
        raise ValueError
    return state


class Checkpoint:
    """The file is named by a digest of the run, and holds only weights and counters."""

    def __init__(self, folder: Path, say: Callable[[str], None]) -> None:
        self._folder, self._say, self._stopped = folder, say, False
        self._followed: tuple[Schedule, Path] | None = None
        self._paths: list[Path] = []

    def follow(self, schedule: Schedule, digest: str) -> None:
        """Give the schedule any state that was kept under this digest, which covers all that the run depends on."""
        path = self._folder / f"{digest}{_SUFFIX}"
        self._paths.append(path)
        try:
            state = _read(path)
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            pass
        except (OSError, ValueError, TypeError, KeyError, SafetensorError):
            self._say(f"The checkpoint {path} is damaged, so training starts again.")
        else:
            schedule.restore(state)
            self._say(f"Resuming from the checkpoint at {state.done:.0%}.")
        self._followed = schedule, path

    def raise_if_stopped(self) -> None:
        if self._stopped:
            raise KeyboardInterrupt

    def _save(self) -> str:
        """Write the file, and return what to tell a user who has stopped the run."""
        if self._followed is None:
            return ""
        schedule, path = self._followed
        try:
            with schedule.state() as state:
                if not state.steps:
                    return ""
                self._folder.mkdir(0o700, parents=True, exist_ok=True)
                _write(path, state)
        except (OSError, SafetensorError) as error:
            return f"No checkpoint could be kept in {self._folder} ({error})."
        return f"Run the same again to resume from the checkpoint at {state.done:.0%}."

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
            # Another process of the group has died. torchrun's signal to stop may well come during this save.
            if isinstance(outcome.exception(), ConnectionError):
                self._say(self._save())
        except KeyboardInterrupt as interrupt:
            self._stopped = True
            interrupt.args = (self._save(),)
            raise
        return outcome.result()

    def discard(self) -> None:
        """Delete this run's files, and those that nobody has come back to."""
        self._followed = None  # The schedule refers back to this, and the cycle would keep a GPU's memory.
        clear_stale(self._folder, f"*{_SUFFIX}")
        clear_stale(cache_folder("checkpoints"))  # A kill can leave a temporary file, and all that is here is ours.
        for path in self._paths:
            with suppress(OSError):
                path.unlink()
