"""The words of any number of texts are counted in bounded memory."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import count

import numpy as np

from convlet.kernels.jit import kernel
from convlet.support.arrays import commonest

RARE_WORD = " "  # It stands for every word that was too rare to keep. No token is a space.
MIN_SOURCES = 3  # What fewer different texts use may be a secret.
_LONG_NUMBER = re.compile(r"(?:\D*\d){3}")


def has_long_number(word: str) -> bool:
    """Return whether the word has three digits or more."""
    return _LONG_NUMBER.match(word) is not None


@kernel
def record_sources(items: np.ndarray, offsets: np.ndarray, groups: np.ndarray, out: np.ndarray) -> None:
    """Record the first few distinct groups of duplicates in which each item occurs.

    Text i is in group `groups[i]` and has `items[offsets[i]:offsets[i + 1]]`. An item's row of `out` is filled until it
    has no -1 left. A negative group or item is skipped.
    """
    for text, group in enumerate(groups):
        for item in items[offsets[text] : offsets[text + 1] if group >= 0 else offsets[text]]:
            for slot in range(MIN_SOURCES if item >= 0 and out[item, MIN_SOURCES - 1] < 0 else 0):
                if out[item, slot] < 0 or out[item, slot] == group:
                    out[item, slot] = group
                    break


def empty_sources(n_items: int) -> np.ndarray:
    """Return an empty `out` for `record_sources`, shape (n_items, `MIN_SOURCES`)."""
    return np.full((n_items, MIN_SOURCES), -1, np.int32)


class WordCounter:
    """A counter that gives each new word an id. Past `max_words` it drops the rarer half, whose counts start again."""

    def __init__(self, max_words: int, known: Sequence[str]) -> None:
        self._max_words = max(max_words, 2 * len(known))
        self._ids = defaultdict[str, int](count().__next__)
        self._counts = np.zeros(0, np.int64)
        self._n_ids = 0
        self.add(known, len(known) // np.arange(1, len(known) + 1))  # Zipf's law gives their counts.

    def add(self, words: Sequence[str], counts: np.ndarray) -> np.ndarray:
        """Add the counts of some distinct words, and return their ids."""
        ids = np.fromiter(map(self._ids.__getitem__, words), np.int32, len(words))
        self._n_ids = max(self._n_ids, int(ids.max(initial=-1)) + 1)
        if self._n_ids > len(self._counts):
            self._counts = np.pad(self._counts, (0, self._n_ids))
        self._counts[ids] += counts
        if len(self._ids) > self._max_words:
            kept = zip(*self._commonest(self._max_words // 2), strict=True)
            self._ids = defaultdict(self._ids.default_factory, kept)
        return ids

    def _commonest(self, limit: int) -> tuple[list[str], list[int]]:
        words, ids = list(self._ids), np.fromiter(self._ids.values(), np.int64)
        order = commonest(self._counts[ids], limit)
        return [words[index] for index in order.tolist()], ids[order].tolist()

    def ranked(self) -> tuple[list[str], np.ndarray]:
        """Return the words from the commonest, and for each id that was given out, its index among them."""
        words, ids = self._commonest(self._max_words)
        ranks = np.full(self._n_ids, len(words), np.int32)
        ranks[ids] = np.arange(len(words))
        return words + [RARE_WORD] * (len(words) < self._n_ids), ranks
