"""Users' texts are checked here, and turned into arrays of code points."""

from collections.abc import Iterator, Mapping, Sequence, Set
from itertools import pairwise
from typing import Any

import numpy as np

from convlet.errors import DataError

MAX_TEXT_LENGTH = 10_000_000


class Joined(Sequence[str]):
    """Texts that lie end to end in one string, as the tokeniser needs them. Text i ends at `offsets[i + 1]`."""

    def __init__(self, string: str, offsets: np.ndarray) -> None:
        self._string, self.offsets = string, offsets

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: Any) -> Any:
        indices = range(len(self))[index]
        if isinstance(indices, range):
            return Joined(self._string, self.offsets[indices.start : indices.stop + 1])
        return self._string[self.offsets[indices] : self.offsets[indices + 1]]

    def __iter__(self) -> Iterator[str]:
        return iter([self._string[start:end] for start, end in pairwise(self.offsets.tolist())])

    def __str__(self) -> str:
        return self._string[self.offsets[0] : self.offsets[-1]]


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
    return column.tolist() if len(shape) == 1 and hasattr(column, "tolist") else list(column)


def _where(position: int, pairs: bool) -> str:
    if pairs:
        return f"The {'second' if position % 2 else 'first'} text of the pair at position {position // 2}"
    return f"The text at position {position}"


def check_texts(texts: Sequence[Any], pairs: bool = False) -> None:
    """Raise for the first item that is not a usable text. With `pairs`, they come two by two."""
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
    if type(texts) is Joined:
        return texts.offsets[1:] - texts.offsets[:-1]
    return np.fromiter(map(len, texts), np.int64, len(texts))


def code_points(words: Sequence[str]) -> np.ndarray:
    """Return the code points of all words end to end, shape (n_characters,)."""
    return np.frombuffer(bytearray("".join(words), "utf-32-le"), np.uint32)
