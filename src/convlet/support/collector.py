"""Python's garbage collector can be paused from several threads at once."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    if not gc.isenabled():  # Disabling it again could undo another thread's `enable`.
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
