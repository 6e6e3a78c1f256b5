"""An array or a list that may be larger than memory is spooled to a temporary file."""

import mmap
import pickle
import tempfile
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np

MAX_BYTES = 64_000_000  # Anything larger goes to a temporary file.
_MAX_PICKLED_BYTES = 2**22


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


class ObjectSpool[T]:
    """An append-only list of pickled objects, which moves to an unnamed temporary file as it grows.

    All objects must be appended before any is read.
    """

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_MAX_PICKLED_BYTES)  # noqa: SIM115 - The finaliser closes it.
        self._offsets: list[int] = []
        weakref.finalize(self, self._file.close)

    def append(self, item: T) -> None:
        self._offsets.append(self._file.tell())
        pickle.dump(item, self._file)

    def __len__(self) -> int:
        return len(self._offsets)

    def __iter__(self) -> Iterator[T]:
        for offset in self._offsets:
            self._file.seek(offset)
            yield pickle.load(self._file)
