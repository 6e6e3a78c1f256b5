"""Match features say what the two texts of a pair have in common. Texts 2i and 2i + 1 are a pair."""

from typing import NamedTuple

import numpy as np

from convlet.kernels.jit import float_kernel, kernel
from convlet.kernels.rows import add_scaled
from convlet.support.arrays import offsets_of, select_ragged
from convlet.text.keys import factorise
from convlet.text.sequences import Sequences, ngram_keys

TEXTS_PER_PAIR = 4
MATCH_FEATURES = 36
_NGRAM_SIZES = 1, 2, 3, 4
_MAX_COMPARISONS = 200  # A word is compared with this many of the other text's, which keeps the cost linear.


class WordFeatures(NamedTuple):
    """What is known of each distinct word. None of it is learnt, so it is the same in training and in prediction.

    Attributes:
        vectors: shape (n_words, dimensions).
        idf: shape (n_words,), estimated from the word's rank by frequency.
        is_number: shape (n_words,).
    """

    vectors: np.ndarray
    idf: np.ndarray
    is_number: np.ndarray


@kernel
def _find_unmatched(ids: np.ndarray, offsets: np.ndarray, counts: np.ndarray, unmatched: np.ndarray) -> None:
    """Mark the tokens that the other text lacks. Each of its tokens matches at most one. `counts` is left zero."""
    for text in range(len(offsets) - 1):
        others = ids[offsets[text ^ 1] : offsets[(text ^ 1) + 1]]
        for other in others:
            counts[other] += 1
        for token in range(offsets[text], offsets[text + 1]):
            unmatched[token] = counts[ids[token]] == 0
            counts[ids[token]] = max(0, counts[ids[token]] - 1)
        for other in others:
            counts[other] = 0


def _unmatched(keys: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    unmatched = np.empty(len(keys), bool)
    _find_unmatched(factorise(keys)[1], offsets, np.zeros(len(keys), np.int32), unmatched)
    return unmatched


@float_kernel
def _cosine(first: np.ndarray, second: np.ndarray) -> float:
    product = first_square = second_square = np.float32(0)
    for axis in range(len(first)):
        product += first[axis] * second[axis]
        first_square += first[axis] * first[axis]
        second_square += second[axis] * second[axis]
    return product / np.sqrt(first_square * second_square + np.float32(1e-12))


@float_kernel
def _compare_vectors(
    words: np.ndarray,
    offsets: np.ndarray,
    unmatched: np.ndarray,
    vectors: np.ndarray,
    sums: np.ndarray,
    distances: np.ndarray,
    cosines: np.ndarray,
) -> None:
    """Compare the word vectors of each pair.

    `distances`, shape (2, n_tokens), gets each unmatched token's cosine distance from the nearest token of the other
    text, and from the nearest unmatched one. `cosines`, shape (n_pairs, 2), gets the similarity of the two texts'
    summed vectors: of all words, and of the unmatched. `sums` is a buffer of shape (2, 2, dimensions).
    """
    for text in range(len(offsets) - 1):
        first, side = offsets[text ^ 1], text % 2
        sums[side][:] = 0
        for token in range(offsets[text], offsets[text + 1]):
            vector = vectors[words[token]]
            add_scaled(sums[side, 0], vector, np.float32(1))
            if unmatched[token]:
                add_scaled(sums[side, 1], vector, np.float32(1))
                nearest = nearest_unmatched = 0.0
                for other in range(first, min(first + _MAX_COMPARISONS, offsets[(text ^ 1) + 1])):
                    cosine = _cosine(vector, vectors[words[other]])
                    nearest, nearest_unmatched = max(nearest, cosine), max(nearest_unmatched, cosine * unmatched[other])
                distances[0, token], distances[1, token] = 1 - nearest, 1 - nearest_unmatched
        if side:
            for subset in range(2):
                cosines[text // 2, subset] = _cosine(sums[0, subset], sums[1, subset])


def match(texts: Sequences, words: np.ndarray, word_features: WordFeatures) -> tuple[Sequences, np.ndarray]:
    """Return four texts for each pair, and the features of shape (n_pairs, `MATCH_FEATURES`).

    The four are the pair's own two, and the words of each that the other lacks. `words`, shape (n_tokens,), gives each
    token's row in `word_features`.
    """
    offsets, lengths = texts.offsets, np.diff(texts.offsets)
    text_indices = np.arange(len(lengths)).repeat(lengths)
    n_pairs = len(lengths) // 2
    unmatched, *unmatched_ngrams = (_unmatched(keys, offsets) for keys in ngram_keys(texts.keys, offsets, _NGRAM_SIZES))
    distances = np.zeros((2, len(words)), np.float32)
    cosines = np.empty((n_pairs, 2), np.float32)
    sums = np.empty((2, 2, word_features.vectors.shape[1]), np.float32)
    _compare_vectors(words, offsets, unmatched, word_features.vectors, sums, distances, cosines)

    def sum_by_text(values: np.ndarray) -> np.ndarray:
        return np.bincount(text_indices, values, len(lengths))

    idf = word_features.idf[words]
    n_unmatched = sum_by_text(unmatched)
    fractions = [sum_by_text(values) / lengths.clip(1) for values in (unmatched, *unmatched_ngrams, *distances)]
    fractions += [sum_by_text(idf * values) / sum_by_text(idf).clip(1e-6) for values in (unmatched, *distances)]
    is_number = word_features.is_number[words]
    totals = [lengths, n_unmatched]
    totals += map(sum_by_text, (idf * distances[0], is_number & unmatched, is_number & ~unmatched))
    by_text = np.stack([*(3 * fraction - 1 for fraction in fractions), *map(np.log1p, totals)], axis=1)
    by_text[:, len(fractions)] -= 2.5  # Every feature is thus of about unit size.
    first, second = by_text[0::2], by_text[1::2]
    differenced = [0, 1, 6, 7, 9, 10]  # The absolute differences of these columns are features too.
    differences = 2 * abs(first - second)[:, differenced]
    features = np.hstack([first, second, differences, 3 * cosines - 1.5], dtype=np.float32)

    token_indices = np.concatenate([np.arange(len(words)), np.flatnonzero(unmatched)])
    sizes = np.concatenate([lengths, n_unmatched.astype(np.int64)])
    order = np.arange(len(sizes)).reshape(2, n_pairs, 2).transpose(1, 0, 2).ravel()
    tokens, offsets = select_ragged(token_indices, offsets_of(sizes), order)
    return Sequences(texts.ids[tokens], texts.keys[tokens], texts.depths[tokens], offsets), features
