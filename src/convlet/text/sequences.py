"""Tokenised texts and their n-grams are kept as flat arrays with offsets."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from convlet.support.arrays import offsets_of
from convlet.text.keys import find_all
from convlet.text.ngram_terms import column_keys, extend_ngrams


class Sequences(NamedTuple):
    """A batch of texts, in which text i has the tokens `offsets[i]:offsets[i + 1]`.

    Attributes:
        ids, keys: shape (n_tokens,), as in `Tokens`.
        depths: shape (n_tokens,), as `fill_depths` writes them.
    """

    ids: np.ndarray
    keys: np.ndarray
    depths: np.ndarray
    offsets: np.ndarray


def ngram_keys(keys: np.ndarray, offsets: np.ndarray, sizes: Collection[int]) -> Iterator[np.ndarray]:
    """Yield for each size, from the smallest, the key of the n-gram that ends at each token, shape (n_tokens,).

    A text's start counts as a word.
    """
    current = keys
    for size in range(1, max(sizes) + 1):
        if size > 1:
            shorter, current = current, np.empty_like(keys)
            extend_ngrams(shorter, keys, offsets, current)
        if size in sizes:
            yield current


def term_keys(keys: np.ndarray, offsets: np.ndarray, has_columns: bool) -> list[np.ndarray]:
    """Return the key of each token's bigram and, in records, that of its column term."""
    by_kind = list(ngram_keys(keys, offsets, [2]))
    if has_columns:
        by_kind.append(np.empty_like(keys))
        column_keys(keys, offsets, by_kind[-1])
    return by_kind


def known_ngrams(texts: Sequences, sizes: Collection[int], table: np.ndarray) -> Sequences:
    """Return each text as the sequence of its n-grams that are in the key table."""
    keys = np.stack(list(ngram_keys(texts.keys, texts.offsets, sizes)), axis=1)
    ids = find_all(table, keys)
    known = ids >= 0
    offsets = offsets_of(known.sum(axis=1))[texts.offsets]
    return Sequences(ids[known], keys[known], np.zeros(offsets[-1], np.int32), offsets)
