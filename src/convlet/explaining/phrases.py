"""From the weights of tokens to those of phrases."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from convlet.kernels.jit import kernel
from convlet.support.arrays import offsets_of, ragged_ranges
from convlet.text.strings import lengths_of

_PHRASE_WORDS = 4
_JOINING_SHARE = 0.25  # Of the weight of a phrase's strongest word.
_INNER_APOSTROPHE = re.compile(r"['’](?<=\w.)(?=\w)")


class Weighed(NamedTuple):
    """Text i has the spans and the weights from `offsets[i]` to `offsets[i + 1]`."""

    spans: np.ndarray
    weights: np.ndarray
    offsets: np.ndarray

    @staticmethod
    def gathered(parts: Sequence["Weighed"], places: np.ndarray) -> "Weighed":
        """`places` says where each of the parts' texts is to go."""
        spans, weights = (np.concatenate([part[field] for part in parts]) for field in range(2))
        sizes, order = np.concatenate([np.diff(part.offsets) for part in parts]), places.argsort()
        chosen, offsets = ragged_ranges(offsets_of(sizes)[order], sizes[order])
        return Weighed(spans[chosen], weights[chosen].astype(np.float64), offsets)

    @property
    def owners(self) -> np.ndarray:
        return np.arange(len(self.offsets) - 1).repeat(np.diff(self.offsets))

    def joined(self, follows: np.ndarray) -> "Weighed":
        """Each span that `follows` becomes part of the one before."""
        firsts = np.flatnonzero(~follows)
        spans = np.stack([self.spans[firsts, 0], self.spans[np.append(firsts, len(follows))[1:] - 1, 1]], axis=1)
        return Weighed(spans, np.add.reduceat(self.weights, firsts), firsts.searchsorted(self.offsets))


@kernel
def _grow(
    weights: np.ndarray, offsets: np.ndarray, may: np.ndarray, order: np.ndarray, taken: np.ndarray, follows: np.ndarray
) -> None:
    """`order` has each text's words from the strongest."""
    for text in range(len(may)):
        start, end = offsets[text], offsets[text + 1]
        for seed in order[start : end if may[text] else start]:
            if taken[seed]:
                continue
            first = last = seed
            taken[seed] = True
            while last - first + 1 < _PHRASE_WORDS and weights[seed]:
                left = weights[first - 1] / weights[seed] if first > start and not taken[first - 1] else 0.0
                right = weights[last + 1] / weights[seed] if last + 1 < end and not taken[last + 1] else 0.0
                if not max(left, right) >= _JOINING_SHARE:
                    break
                first, last = (first, last + 1) if right >= left else (first - 1, last)
                taken[first] = taken[last] = True
            follows[first + 1 : last + 1] = True


def as_phrases(tokens: Weighed, texts: Sequence[str], may: np.ndarray) -> Weighed:
    """In the texts that `may` have phrases, the strongest word that is left takes in its neighbours while they pull its
    way, and so on. The three tokens of "didn't" are one word."""
    owners, marks = tokens.owners, [found.start() for found in _INNER_APOSTROPHE.finditer("\n".join(texts))]
    starts, ends = tokens.spans.T + offsets_of(lengths_of(texts) + 1)[owners]
    touches = (starts == np.append(-1, ends[:-1])) & may[owners]
    words = tokens.joined(touches & (np.isin(starts, marks) | np.isin(starts - 1, marks)))
    order, follows = np.lexsort((-abs(words.weights), words.owners)), np.zeros(len(words.weights), bool)
    _grow(words.weights, words.offsets, may, order, np.zeros_like(follows), follows)
    return words.joined(follows)
