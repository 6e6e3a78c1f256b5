"""Users' texts are checked here, and turned into arrays of code points."""

from collections.abc import Iterator, Mapping, Sequence, Set
from typing import Any

import numpy as np

from convlet.errors import DataError

MAX_TEXT_LENGTH = 10_000_000


class EncodedTexts(Sequence[str]):
    """Texts in valid UTF-8, which the tokeniser reads as they are. Text i is `data[starts[i]:ends[i]]`."""

    def __init__(self, data: Any, starts: np.ndarray, ends: np.ndarray) -> None:
        self._bytes = memoryview(data).toreadonly()  # numba would compile again for a writable array.
        self.data = np.frombuffer(self._bytes, np.uint8)
        self.starts, self.ends = (np.require(bounds, np.int64, ["C", "W"]) for bounds in (starts, ends))

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, slice):
            return str(self._bytes[self.starts[index] : self.ends[index]], "utf-8")
        part = object.__new__(EncodedTexts)
        part._bytes, part.data, part.starts, part.ends = self._bytes, self.data, self.starts[index], self.ends[index]
        return part

    def __iter__(self) -> Iterator[str]:
        bounds = zip(self.starts.tolist(), self.ends.tolist(), strict=True)
        return iter([str(self._bytes[start:end], "utf-8") for start, end in bounds])


def as_list(column: Any, name: str) -> list[Any]:
    """Return a list, tuple, array, iterator or data-frame column as a list, read by position."""
    if isinstance(column, str | bytes):
        raise DataError(f"The {name} must be a list, not one string. For a single one, write [{column[:40]!r}].")
    shape: tuple[int, ...] = getattr(column, "shape", ())
    if len(shape) == 2 and shape[1] == 1 and not hasattr(column, "toarray"):
        return np.asarray(column, dtype=object)[:, 0].tolist()
    if len(shape) > 1:
        raise DataError(f"The {name} are a table of shape {shape}. Pass one column, such as frame['text'].")
    if hasattr(column, "__array__") and not hasattr(column, "__iter__"):
        column = np.asarray(column)
    if isinstance(column, Mapping | Set) or not hasattr(column, "__iter__"):
        raise DataError(f"The {name} must be a list, an array or a column, not {type(column).__name__}.")
    if hasattr(column, "to_pylist"):  # Iterating would give Arrow's own scalars.
        return column.to_pylist()
    return column.tolist() if len(shape) == 1 and hasattr(column, "tolist") else list(column)


def _where(position: int, pairs: bool) -> str:
    if pairs:
        return f"The {'second' if position % 2 else 'first'} text of the pair at position {position // 2}"
    return f"The text at position {position}"


def check_texts(texts: Sequence[Any], pairs: bool = False) -> None:
    """Raise for the first item that is not a usable text. With `pairs`, they come two by two."""
    if set(map(type, texts)) == {str} and max(map(len, texts)) <= MAX_TEXT_LENGTH:  # Far quicker than the loop.
        return
    for position, text in enumerate(texts):
        if not isinstance(text, str):
            if isinstance(text, bytes):
                problem = "is bytes. Decode it first"
            elif isinstance(text, list | tuple | dict | np.ndarray):
                problem = f"is a {type(text).__name__}. Pass each text as one string"
            elif text is None or str(text) in ("nan", "<NA>", "NaT"):
                problem = 'is missing. Drop that row, or put "" in its place'
            else:
                problem = f"is of type {type(text).__name__}. Convert it with str()"
            raise DataError(f"{_where(position, pairs)} {problem}.") from None
        if len(text) > MAX_TEXT_LENGTH:
            raise DataError(
                f"{_where(position, pairs)} has {len(text):,} characters, and the limit is "
                f"{MAX_TEXT_LENGTH:,}. Split it into parts."
            ) from None


def lengths_of(texts: Sequence[str]) -> np.ndarray:
    return np.fromiter(map(len, texts), np.int64, len(texts))


def code_points(words: Sequence[str]) -> np.ndarray:
    """Return the code points of all words end to end, shape (n_characters,)."""
    return np.frombuffer(bytearray("".join(words), "utf-32-le"), np.uint32)
