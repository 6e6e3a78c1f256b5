"""Tokenised texts as flat arrays, and their n-grams."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from convlet.support.arrays import offsets_of
from convlet.text.keys import find_all
from convlet.text.ngram_terms import extend_ngrams


class Sequences(NamedTuple):
    """Text i has the tokens `offsets[i]:offsets[i + 1]`. `Tokens` says what ids and keys are, and `fill_depths` what
    depths are."""

    ids: np.ndarray
    keys: np.ndarray
    depths: np.ndarray
    offsets: np.ndarray


def ngram_keys(keys: np.ndarray, offsets: np.ndarray, sizes: Collection[int]) -> Iterator[np.ndarray]:
    """For each size from the smallest, the key of the n-gram that ends at each token. A text's start is a word."""
    current = keys
    for size in range(1, max(sizes) + 1):
        if size > 1:
            shorter, current = current, np.empty_like(keys)
            extend_ngrams(shorter, keys, offsets, current)
        if size in sizes:
            yield current


def known_ngrams(texts: Sequences, sizes: Collection[int], table: np.ndarray) -> Sequences:
    """Each text as those of its n-grams that are in a key table."""
    keys = np.stack(list(ngram_keys(texts.keys, texts.offsets, sizes)), axis=1)
    ids = find_all(table, keys)
    known = ids >= 0
    offsets = offsets_of(known.sum(axis=1))[texts.offsets]
    return Sequences(ids[known], keys[known], np.zeros(offsets[-1], np.int32), offsets)
