"""Limiting the threads of BLAS and torch, for runs that may overlap in several threads.

Their workers would spin against ours, and torch's do not survive a fork.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from threading import Lock, get_ident
from typing import Any, NamedTuple

from threadpoolctl import LibController, ThreadpoolController, threadpool_limits


class _Limit(NamedTuple):
    owner: int
    threads: int
    with_torch: bool


class _LibraryThreads:
    """A run that starts during another would take that one's limit for the user's setting. So the settings are noted
    once, before the first run."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._limits: list[_Limit] = []
        self._original_torch = 0
        self._original_blas: dict[str, tuple[LibController, int]] = {}  # By the library's file.

    @contextmanager
    def limit(self, count: int, with_torch: bool) -> Iterator[None]:
        torch, limit = import_module("torch") if with_torch else None, _Limit(get_ident(), count, with_torch)
        blas = ThreadpoolController().select(user_api="blas").lib_controllers
        with self._lock:
            if torch:
                # Every thread has to ask, since torch's first use in a thread would undo what was set before it.
                current = torch.get_num_threads()
                if not any(other.with_torch for other in self._limits):
                    self._original_torch = current
            if not self._limits:
                self._original_blas = {}
            for library in blas:
                self._original_blas.setdefault(library.filepath, (library, library.num_threads))
            self._limits.append(limit)
            self._apply(torch)
        try:
            yield
        finally:
            with self._lock:
                self._limits.remove(limit)
                self._apply(torch)

    def _apply(self, torch: Any) -> None:
        """Where a library has one setting for the whole process, the lowest limit of all open runs holds."""
        in_thread = [limit for limit in self._limits if limit.owner == get_ident()]
        if torch:
            counts = (limit.threads for limit in in_thread if limit.with_torch)
            torch.set_num_threads(min(counts, default=self._original_torch))
        for library, original in self._original_blas.values():
            is_per_thread = library.internal_api == "mkl" or library.info().get("threading_layer") == "openmp"
            limits = in_thread if is_per_thread else self._limits
            library.set_num_threads(min((limit.threads for limit in limits), default=original))
        # threadpoolctl ignores other threads' changes to OpenBLAS until the thread that set it leaves such a block.
        with threadpool_limits():
            pass


library_threads = _LibraryThreads().limit
