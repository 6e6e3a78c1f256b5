"""Texts that would take too much memory are kept in a temporary file."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, pairwise
from typing import Any

import numpy as np

from convlet.support import spool
from convlet.support.arrays import offsets_of
from convlet.text.strings import lengths_of

_STRING_BYTES = 60  # Python adds about this much to each string.
_PAGE_BYTES = 2**17


def _pages(texts: Iterable[str], max_bytes: int) -> Iterator[list[str]]:
    """Yield the texts in lists of about `max_bytes`. The last may be empty."""
    page, remaining = [], max_bytes
    for text in texts:
        page.append(text)
        if (remaining := remaining - len(text) - _STRING_BYTES) < 0:
            yield page
            page, remaining = [], max_bytes
    yield page


class StoredTexts(Sequence[str]):
    """Texts in a temporary file, which are read a page at a time."""

    def __init__(self, texts: Iterable[str]) -> None:
        data, lengths = spool.Spool(np.uint8), spool.Spool(np.int32)
        self._text_offsets, self._byte_offsets = [0], [0]  # These say where each page starts.
        for page in _pages(texts, _PAGE_BYTES):
            encoded = np.frombuffer("".join(page).encode(errors="surrogatepass"), np.uint8)
            data.add(encoded)
            lengths.add(lengths_of(page))
            self._text_offsets.append(self._text_offsets[-1] + len(page))
            self._byte_offsets.append(self._byte_offsets[-1] + len(encoded))
        self._data, self._lengths = data.finish(), lengths.finish()
        self._page = lru_cache(1)(self._read)

    def _read(self, page: int) -> list[str]:
        joined = str(self._data[slice(*self._byte_offsets[page : page + 2])].data, "utf-8", "surrogatepass")
        spool.release(self._data)
        offsets = offsets_of(self._lengths[slice(*self._text_offsets[page : page + 2])])
        return [joined[start:end] for start, end in pairwise(offsets.tolist())]

    def __len__(self) -> int:
        return self._text_offsets[-1]

    def __iter__(self) -> Iterator[str]:
        return chain.from_iterable(map(self._read, range(len(self._text_offsets) - 1)))

    def __getitem__(self, index: Any) -> Any:
        indices = range(len(self))[index]
        if isinstance(indices, int):
            page = bisect_right(self._text_offsets, indices) - 1
            return self._page(page)[indices - self._text_offsets[page]]
        if indices.step != 1 or not indices:
            return list(map(self.__getitem__, indices))
        first, last = (bisect_right(self._text_offsets, position) - 1 for position in (indices[0], indices[-1]))
        texts = list(chain.from_iterable(map(self._page, range(first, last + 1))))
        return texts[indices.start - self._text_offsets[first] :][: len(indices)]


def stored(rows: Iterable[Any]) -> Sequence[Any]:
    """Return the rows as a list or, if they are texts and too many, as `StoredTexts`."""
    rows = iter(rows)
    if not isinstance(first := next(rows, None), str):
        return [] if first is None else [first, *rows]
    in_memory = next(_pages(chain([first], rows), spool.MAX_BYTES))
    following = next(rows, None)
    return in_memory if following is None else StoredTexts(chain(in_memory, [following], rows))
