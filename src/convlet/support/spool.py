"""An array that may be larger than memory is spooled to a temporary file."""

import mmap
import tempfile
from typing import Any

import numpy as np

MAX_BYTES = 64_000_000  # Anything larger goes to a temporary file.


class Spool:
    """A flat array that is written part by part. Its file has no name, so nothing is left however the program ends."""

    def __init__(self, dtype: Any) -> None:
        self._dtype, self._file = dtype, tempfile.SpooledTemporaryFile(MAX_BYTES)  # noqa: SIM115

    def add(self, part: np.ndarray) -> None:
        try:
            self._file.write(np.ascontiguousarray(part, self._dtype).data)
            self._file.flush()
        except OSError as error:
            remedy = "Free some space, or name another folder in TMPDIR."
            raise OSError(error.errno, f"Cannot write in {tempfile.gettempdir()}: {error.strerror}. {remedy}") from None

    def finish(self) -> np.ndarray:
        """Return the whole array, which is memory-mapped if it is large."""
        with self._file as file:
            if file.tell() > MAX_BYTES:
                return np.frombuffer(mmap.mmap(file.fileno(), 0), self._dtype)
            file.seek(0)
            return np.frombuffer(bytearray(file.read()), self._dtype)


def release(array: np.ndarray) -> None:
    """Let a spooled array's pages leave this process's memory. They are read again when they are next used."""
    if isinstance(pages := getattr(array.base, "obj", None), mmap.mmap) and hasattr(pages, "madvise"):
        pages.madvise(mmap.MADV_DONTNEED)
