"""A list that may be larger than memory."""

import pickle
import tempfile
import weakref
from collections.abc import Iterator

_MAX_MEMORY_BYTES = 2**22


class ObjectSpool[T]:
    """An append-only list of pickled objects, which moves to an unnamed temporary file as it grows.

    All objects must be appended before any is read.
    """

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_MAX_MEMORY_BYTES)  # noqa: SIM115 - The finaliser closes it.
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
