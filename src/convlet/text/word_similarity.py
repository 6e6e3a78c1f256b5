"""How alike the pretrained vectors of the words of two texts are."""

from typing import Any

import numpy as np

from convlet.kernels.jit import kernel, opaque
from convlet.kernels.simd import first_element, horizontal_sums, multiply_add, zeros
from convlet.kernels.simd_memory import load, load_unmasked, store_unmasked
from convlet.support.arrays import aligned_empty, round_up

_MAX_COMPARISONS = 200  # A word is compared with this many of the other text's, which keeps the cost linear.
_STEP = 32  # Dimensions at a time.

# The int8 vectors and scales of the words, the same of the pieces, and the unseen words' mixtures of pieces.
Sources = tuple[tuple[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray, np.ndarray]]
Buffers = tuple[np.ndarray, np.ndarray, np.ndarray]


def buffers_for(dimensions: int) -> Buffers:
    """Return room for the first vectors of each text and one more, for their inverse norms, and for four sums."""
    width, rows = round_up(dimensions, _STEP), 2 * (_MAX_COMPARISONS + 1)
    return aligned_empty((rows, width), np.float32), np.empty(rows, np.float32), aligned_empty((4, width), np.float32)


@kernel
def _total(vector: Any) -> np.float32:
    return first_element(horizontal_sums((vector,)))


@kernel
def _dot(rows: np.ndarray, first: int, second: int) -> np.float32:
    total = zeros(_STEP)
    for at in range(0, rows.shape[1], _STEP):
        one, other = load_unmasked(rows, (first, opaque(at)), _STEP), load_unmasked(rows, (second, at), _STEP)
        total = multiply_add(one, other, total)
    return _total(total)


@kernel
def _add_word(word: int, side: int, is_unmatched: bool, sources: Sources, buffers: Buffers, row: int) -> None:
    """Write a word's vector and inverse norm to `row`, and add the vector to its text's sums."""
    (words, word_scales), (pieces, piece_scales), (mixed, weights, offsets) = sources
    (vectors, inverse_norms, sums), squares, piece = buffers, zeros(_STEP), word - len(words)
    for at in range(0, vectors.shape[1], _STEP):
        if piece >= 0:
            vector = load(pieces, (piece, at), _STEP) * piece_scales[np.uint64(piece)]
        elif word >= 0:
            vector = load(words, (word, at), _STEP) * word_scales[np.uint64(word)]
        else:
            vector = zeros(_STEP)
            for entry in range(offsets[~word], offsets[~word + 1]):
                factor = weights[entry] * piece_scales[mixed[entry]]
                vector = multiply_add(load(pieces, (opaque(mixed[entry]), at), _STEP), factor, vector)
        store_unmasked(vectors, (row, at), vector)
        store_unmasked(sums, (side, at), vector + load_unmasked(sums, (side, at), _STEP))
        unmatched_sum = multiply_add(vector, np.float32(is_unmatched), load_unmasked(sums, (2 + side, at), _STEP))
        store_unmasked(sums, (2 + side, at), unmatched_sum)
        squares = multiply_add(vector, vector, squares)
    inverse_norms[np.uint64(row)] = np.float32(1) / np.sqrt(_total(squares) + np.float32(1e-12))


@kernel
def compare_words(
    ids: np.ndarray,
    first_length: int,
    unmatched: np.ndarray,
    sources: Sources,
    buffers: Buffers,
    distances: np.ndarray,
    cosines: np.ndarray,
) -> None:
    """Compare the two texts that are end to end in `ids`.

    `distances`, shape (2, tokens), gets each unmatched word's cosine distance from the nearest word of the other text,
    and from the nearest unmatched one. `cosines` gets that of the summed vectors: of all words, and of the unmatched.
    """
    (vectors, inverse_norms, sums), bounds = buffers, (0, first_length, len(ids))
    sums[:] = 0
    # The second time round, a word that has no row of its own passes through the spare one.
    for is_comparing in False, True:
        for side in range(2):
            first_other, other_rows = bounds[1 - side], (1 - side) * (_MAX_COMPARISONS + 1)
            for token in range(bounds[side], bounds[side + 1]):
                index, is_unmatched = min(token - bounds[side], _MAX_COMPARISONS), unmatched[np.uint64(token)]
                row = side * (_MAX_COMPARISONS + 1) + index
                if is_comparing == (index == _MAX_COMPARISONS):
                    _add_word(ids[np.uint64(token)], side, is_unmatched, sources, buffers, row)
                if is_comparing and is_unmatched:
                    nearest = nearest_unmatched = np.float32(0)
                    for other in range(min(bounds[2 - side] - first_other, _MAX_COMPARISONS)):
                        product = _dot(vectors, row, other_rows + other) * inverse_norms[np.uint64(other_rows + other)]
                        nearest = max(nearest, product)
                        nearest_unmatched = max(nearest_unmatched, product * unmatched[np.uint64(first_other + other)])
                    distances[0, token] = 1 - nearest * inverse_norms[row]
                    distances[1, token] = 1 - nearest_unmatched * inverse_norms[row]
    for subset in range(2):
        first, second = 2 * subset, 2 * subset + 1
        squares = _dot(sums, first, first) * _dot(sums, second, second)
        cosines[subset] = _dot(sums, first, second) / np.sqrt(squares + np.float32(1e-12))
