"""More texts than memory should hold."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np

from convlet.support import spool
from convlet.support.arrays import offsets_of
from convlet.text.strings import Joined, lengths_of

_STRING_BYTES = 60  # What Python adds to each.
_PAGE_BYTES = 2**17


def _pages(texts: Iterable[str], most_bytes: int) -> Iterator[list[str]]:
    """The last may be empty."""
    page, room = [], most_bytes
    for text in texts:
        page.append(text)
        if (room := room - len(text) - _STRING_BYTES) < 0:
            yield page
            page, room = [], most_bytes
    yield page


class StoredTexts(Sequence[str]):
    """Texts in a temporary file, which are read a page at a time."""

    def __init__(self, texts: Iterable[str]) -> None:
        data, lengths, self._firsts, self._starts = spool.Spool(np.uint8), spool.Spool(np.int32), [0], [0]
        for page in _pages(texts, _PAGE_BYTES):
            encoded = np.frombuffer("".join(page).encode(errors="surrogatepass"), np.uint8)
            data.add(encoded)
            lengths.add(lengths_of(page))
            self._firsts.append(self._firsts[-1] + len(page))
            self._starts.append(self._starts[-1] + len(encoded))
        self._data, self._lengths, self._page = data.finish(), lengths.finish(), lru_cache(1)(self._read)

    def _read(self, page: int) -> list[str]:
        whole = str(self._data[slice(*self._starts[page : page + 2])].data, "utf-8", "surrogatepass")
        spool.release(self._data)
        return list(Joined(whole, offsets_of(self._lengths[slice(*self._firsts[page : page + 2])])))

    def __len__(self) -> int:
        return self._firsts[-1]

    def __iter__(self) -> Iterator[str]:
        return chain.from_iterable(map(self._read, range(len(self._firsts) - 1)))

    def __getitem__(self, index: Any) -> Any:
        places = range(len(self))[index]
        if isinstance(places, int):
            page = bisect_right(self._firsts, places) - 1
            return self._page(page)[places - self._firsts[page]]
        if places.step != 1 or not places:
            return list(map(self.__getitem__, places))
        first, last = (bisect_right(self._firsts, place) - 1 for place in (places[0], places[-1]))
        texts = list(chain.from_iterable(map(self._page, range(first, last + 1))))
        return texts[places.start - self._firsts[first] :][: len(places)]


def stored(rows: Iterable[Any]) -> Sequence[Any]:
    """As a list or, if they are texts and too many, in a temporary file."""
    rows = iter(rows)
    if not isinstance(first := next(rows, None), str):
        return [] if first is None else [first, *rows]
    few = next(_pages(chain([first], rows), spool.MOST_BYTES))
    following = next(rows, None)
    return few if following is None else StoredTexts(chain(few, [following], rows))
