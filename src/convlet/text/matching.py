"""What the two texts of a pair have in common. Texts 2i and 2i + 1 are a pair."""

from typing import NamedTuple

import numpy as np

from convlet.kernels.jit import float_kernel, kernel
from convlet.kernels.rows import add_scaled
from convlet.support.arrays import ragged_ranges
from convlet.text.keys import number_distinct
from convlet.text.sequences import Sequences, ngram_keys

TEXTS_PER_PAIR = 4
MATCH_FEATURES = 36
_NGRAM_SIZES = 1, 2, 3, 4
_MOST_RIVALS = 200  # A word is compared with this many of the other text's, which keeps the cost linear.


class WordFacts(NamedTuple):
    """One row for each distinct word. None of it is learnt, so it is the same in training and in prediction."""

    vectors: np.ndarray
    rarities: np.ndarray
    is_number: np.ndarray


@kernel
def _find_unmatched(numbers: np.ndarray, offsets: np.ndarray, spare: np.ndarray, unmatched: np.ndarray) -> None:
    """Each item of the other text matches at most one of this text's."""
    for text in range(len(offsets) - 1):
        others = numbers[offsets[text ^ 1] : offsets[(text ^ 1) + 1]]
        for number in others:
            spare[number] += 1
        for token in range(offsets[text], offsets[text + 1]):
            unmatched[token] = spare[numbers[token]] == 0
            spare[numbers[token]] = max(0, spare[numbers[token]] - 1)
        for number in others:
            spare[number] = 0


def _unmatched(keys: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    unmatched = np.empty(len(keys), bool)
    _find_unmatched(number_distinct(keys)[1], offsets, np.zeros(len(keys), np.int32), unmatched)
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
def _compare_meanings(
    words: np.ndarray,
    offsets: np.ndarray,
    unmatched: np.ndarray,
    vectors: np.ndarray,
    sums: np.ndarray,
    gaps: np.ndarray,
    cosines: np.ndarray,
) -> None:
    """`gaps` gets how far each unmatched token is from the nearest of the other text, and from the nearest unmatched
    one. `cosines` gets how alike a pair's summed vectors are: of all its words, and of the unmatched."""
    for text in range(len(offsets) - 1):
        first, side = offsets[text ^ 1], text % 2
        sums[side][:] = 0
        for token in range(offsets[text], offsets[text + 1]):
            vector = vectors[words[token]]
            add_scaled(sums[side, 0], vector, np.float32(1))
            if unmatched[token]:
                add_scaled(sums[side, 1], vector, np.float32(1))
                nearest = nearest_unmatched = 0.0
                for other in range(first, min(first + _MOST_RIVALS, offsets[(text ^ 1) + 1])):
                    cosine = _cosine(vector, vectors[words[other]])
                    nearest, nearest_unmatched = max(nearest, cosine), max(nearest_unmatched, cosine * unmatched[other])
                gaps[0, token], gaps[1, token] = 1 - nearest, 1 - nearest_unmatched
        if side:
            for kind in range(2):
                cosines[text // 2, kind] = _cosine(sums[0, kind], sums[1, kind])


def match(texts: Sequences, words: np.ndarray, facts: WordFacts) -> tuple[Sequences, np.ndarray]:
    """Four texts for each pair: its own two, and the words of each that the other lacks. Also its match features.

    `words` gives each token's row in `facts`.
    """
    offsets, lengths = texts.offsets, np.diff(texts.offsets)
    owners, pairs = np.arange(len(lengths)).repeat(lengths), len(lengths) // 2
    unmatched, *longer = (_unmatched(keys, offsets) for keys in ngram_keys(texts.keys, offsets, _NGRAM_SIZES))
    gaps, cosines = np.zeros((2, len(words)), np.float32), np.empty((pairs, 2), np.float32)
    sums = np.empty((2, 2, facts.vectors.shape[1]), np.float32)
    _compare_meanings(words, offsets, unmatched, facts.vectors, sums, gaps, cosines)

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(owners, values, len(lengths))

    rarities, missing = facts.rarities[words], total(unmatched)
    shares = [total(values) / lengths.clip(1) for values in (unmatched, *longer, *gaps)]
    shares += [total(rarities * values) / total(rarities).clip(1e-6) for values in (unmatched, *gaps)]
    numbers = facts.is_number[words]
    amounts = lengths, missing, total(rarities * gaps[0]), total(numbers & unmatched), total(numbers & ~unmatched)
    by_text = np.stack([*(3 * share - 1 for share in shares), *map(np.log1p, amounts)], axis=1)
    by_text[:, len(shares)] -= 2.5  # Every feature is thus of about unit size.
    first, second = by_text[0::2], by_text[1::2]
    telling = [0, 1, 6, 7, 9, 10]
    features = np.hstack([first, second, 2 * abs(first - second)[:, telling], 3 * cosines - 1.5], dtype=np.float32)

    places = np.concatenate([np.arange(len(words)), np.flatnonzero(unmatched)])
    sizes = np.concatenate([lengths, missing.astype(np.int64)])
    order = np.arange(len(sizes)).reshape(2, pairs, 2).transpose(1, 0, 2).ravel()
    chosen, offsets = ragged_ranges((sizes.cumsum() - sizes)[order], sizes[order])
    places = places[chosen]
    return Sequences(texts.ids[places], texts.keys[places], texts.depths[places], offsets), features
