"""Each process has one thread pool, for kernels that release the GIL."""

import math
import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from itertools import count, islice
from numbers import Integral
from pathlib import Path
from threading import Event, Lock
from typing import Any

from convlet.errors import SettingError

_CGROUP = Path("/sys/fs/cgroup")
# A CPU quota and its period are in one file under cgroup v2, and in two under v1.
_QUOTA_FILES = ["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]


@cache
def _cgroup_cores() -> int | None:
    """Return a container's CPU limit, rounded up. `joblib.cpu_count` reads it too, but is slow to import."""
    for names in _QUOTA_FILES:
        with suppress(OSError, ValueError):
            quota, period = " ".join((_CGROUP / name).read_text() for name in names).split()
            return None if quota in ("max", "-1") else math.ceil(int(quota) / int(period))
    return None


def thread_count(n_jobs: int | None) -> int:
    """Return the number of threads to use. None and -1 mean every core that this process may use, -2 all but one."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    cores = min(cores, _cgroup_cores() or cores)
    if n_jobs is None:
        return cores
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise SettingError(f"The number of threads is {n_jobs!r}. Give 1 or more, or -1 for all cores.")
    return min(int(n_jobs), cores) if n_jobs > 0 else max(1, cores + 1 + int(n_jobs))


@cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    # Keyed by process because a forked child inherits its parent's pool without the threads.
    return ThreadPoolExecutor(thread_count(None), thread_name_prefix="convlet")


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], threads: int
) -> list[Result]:
    """Return `list(map(function, items))`, computed by the calling thread and up to `threads - 1` others.

    Items start in order. After an error no more are started, and those under way are left to end by themselves.
    """
    n_workers = min(threads, len(items)) - 1
    if n_workers < 1:
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    indices = count()
    failed = False

    def work() -> None:
        nonlocal failed
        try:
            while not failed and (index := next(indices)) < len(items):
                results[index] = function(items[index])
        except BaseException:
            failed = True
            raise

    futures: list[Future[None]] = []
    with suppress(RuntimeError):  # The pool refuses work once the main thread has ended. The caller then works alone.
        futures.extend(_pool(os.getpid()).submit(work) for _ in range(n_workers))
    work()
    for future in futures:
        if not future.cancel():
            future.result()
    return results


def stream_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], finish: Callable[[Result], None], threads: int
) -> None:
    """Pass each `function(item)` to `finish`, in order. Each thread holds one item at a time."""
    stream, read_lock = iter(items), Lock()
    failed = False
    latest_done = Event()  # It is set once the item that was read last has been finished.
    latest_done.set()

    def work(_: int) -> None:
        nonlocal latest_done, failed
        while not failed:
            done = Event()
            try:
                with read_lock:
                    previous_done, latest_done = latest_done, done
                    next_item = list(islice(stream, 1))  # This is empty at the end.
                results = list(map(function, next_item))
                if previous_done.wait() and (failed or not results):
                    return
                finish(results[0])
            except BaseException:
                failed = True
                raise
            finally:
                done.set()

    map_in_threads(work, range(threads), threads)
