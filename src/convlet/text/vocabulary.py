"""Counting the words of any number of texts in bounded memory."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import count

import numpy as np

from convlet.kernels.jit import kernel
from convlet.support.arrays import commonest

FORGOTTEN = " "  # Stands for every word that was too rare to keep. No token is a space.
LEAST_SOURCES = 3  # What fewer different texts use may be a secret.
_LONG_NUMBER = re.compile(r"(?:\D*\d){3}")


def has_long_number(word: str) -> bool:
    """Whether the word has three digits or more."""
    return _LONG_NUMBER.match(word) is not None


@kernel
def note_sources(items: np.ndarray, offsets: np.ndarray, sources: np.ndarray, found: np.ndarray) -> None:
    """Add to each item's row of `found` the different sources that have it, until the row has no -1 left.

    Source `sources[i]` has `items[offsets[i]:offsets[i + 1]]`. A negative source or item is passed over.
    """
    for text, source in enumerate(sources):
        for item in items[offsets[text] : offsets[text + 1] if source >= 0 else offsets[text]]:
            for slot in range(LEAST_SOURCES if item >= 0 and found[item, LEAST_SOURCES - 1] < 0 else 0):
                if found[item, slot] < 0 or found[item, slot] == source:
                    found[item, slot] = source
                    break


def no_sources(items: int) -> np.ndarray:
    """What `note_sources` starts from."""
    return np.full((items, LEAST_SOURCES), -1, np.int32)


class WordCounter:
    """Gives each new word a number. Past `most` words it forgets the rarer half, which start again if they recur."""

    def __init__(self, most: int, known: Sequence[str]) -> None:
        self._most, self._numbers = max(most, 2 * len(known)), defaultdict[str, int](count().__next__)
        self._counts, self._row_features = np.zeros(0, np.int64), 0
        self.add(known, len(known) // np.arange(1, len(known) + 1))  # Zipf's law.

    def add(self, words: Sequence[str], counts: np.ndarray) -> np.ndarray:
        """The numbers of some distinct words."""
        numbers = np.fromiter(map(self._numbers.__getitem__, words), np.int32, len(words))
        self._row_features = max(self._row_features, int(numbers.max(initial=-1)) + 1)
        if self._row_features > len(self._counts):
            self._counts = np.pad(self._counts, (0, self._row_features))
        self._counts[numbers] += counts
        if len(self._numbers) > self._most:
            kept = zip(*self._commonest(self._most // 2), strict=True)
            self._numbers = defaultdict(self._numbers.default_factory, kept)
        return numbers

    def _commonest(self, most: int) -> tuple[list[str], list[int]]:
        words, numbers = list(self._numbers), np.fromiter(self._numbers.values(), np.int64)
        order = commonest(self._counts[numbers], most)
        return [words[place] for place in order.tolist()], numbers[order].tolist()

    def ranked(self) -> tuple[list[str], np.ndarray]:
        """The words from the commonest, and the place among them of each number that was given."""
        words, numbers = self._commonest(self._most)
        ranks = np.full(self._row_features, len(words), np.int32)
        ranks[numbers] = np.arange(len(words))
        return words + [FORGOTTEN] * (len(words) < self._row_features), ranks
