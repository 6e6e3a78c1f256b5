"""Computing the rows of a table.

An entry is a row of the int8 vectors: first the word pieces, then the words. Its table row holds its response to every
filter at every lag, in int8.
"""

from typing import Any

import numpy as np

from convlet.kernels.integer_simd import (
    add_pair_products,
    as_floats,
    int32_zeros,
    store_bytes,
)
from convlet.kernels.jit import kernel, opaque, prefetch_row
from convlet.kernels.simd import (
    WIDE,
    if_greater,
    load,
    multiply_add,
    store,
    zeros,
)
from convlet.support.arrays import as_table

AHEAD = 16  # Tokens. The tables are far larger than a core's own cache, and a row takes about that long to arrive.


def pairs_of(weights: np.ndarray) -> np.ndarray:
    """From int8 of shape (columns, dimensions) to int16 of shape (columns / `WIDE`, dimensions / 2, `WIDE`, 2)."""
    padded = np.pad(weights, ((0, 0), (0, weights.shape[1] % 2))).astype(np.int16)
    return as_table(padded.reshape(len(padded) // WIDE, WIDE, -1, 2).transpose(0, 2, 1, 3))


@kernel
def _pair(vector: np.ndarray, first: np.uint64, second: np.uint64) -> int:
    return opaque(np.int64(vector[first]) & 0xFFFF | np.int64(vector[second]) << 16)


@kernel
def _responses(vectors: np.ndarray, scales: np.ndarray, entry: int, panel: np.ndarray) -> tuple[Any, ...]:
    """Those of four entries, of which the last stands in for any that are missing. The products are whole numbers, so
    they are the same on any processor."""
    last = len(vectors) - 1
    e1, e2, e3 = min(entry + 1, last), min(entry + 2, last), min(entry + 3, last)
    v0, v1, v2, v3 = vectors[entry], vectors[e1], vectors[e2], vectors[e3]
    s0 = s1 = s2 = s3 = int32_zeros()
    for pair in range(len(panel)):
        at = opaque(np.int64(panel.ctypes.data) + 4 * WIDE * pair)
        a, b = np.uint64(2 * pair), np.uint64(min(2 * pair + 1, len(v0) - 1))
        s0, s1 = add_pair_products(s0, at, _pair(v0, a, b)), add_pair_products(s1, at, _pair(v1, a, b))
        s2, s3 = add_pair_products(s2, at, _pair(v2, a, b)), add_pair_products(s3, at, _pair(v3, a, b))
    return (
        as_floats(s0) * scales[entry],
        as_floats(s1) * scales[e1],
        as_floats(s2) * scales[e2],
        as_floats(s3) * scales[e3],
    )


@kernel
def fill_table(
    vectors: np.ndarray, scales: np.ndarray, weights: np.ndarray, gains: np.ndarray, table: np.ndarray
) -> None:
    """`weights` are as `pairs_of` gives them."""
    for number, panel in enumerate(weights):
        for entry in range(0, len(table), 4):
            for step, responses in enumerate(_responses(vectors, scales, entry, panel)):
                if entry + step < len(table):
                    store_bytes(table, (entry + step, number * WIDE), responses * load(gains, (number * WIDE,), WIDE))


@kernel
def find_peaks(vectors: np.ndarray, scales: np.ndarray, weights: np.ndarray, peaks: np.ndarray) -> None:
    """Each column's largest response in size."""
    for number, panel in enumerate(weights):
        peak = zeros(WIDE)
        for entry in range(0, len(vectors), 4):
            for responses in _responses(vectors, scales, entry, panel):
                peak = if_greater(responses, peak, responses, if_greater(0 - responses, peak, 0 - responses, peak))
        store(peaks, (number * WIDE,), peak)


@kernel
def expect_rows(
    rows: np.ndarray,
    ids: np.ndarray,
    pieces: np.ndarray,
    piece_offsets: np.ndarray,
    first_word: int,
    start: int,
    end: int,
) -> int:
    """Start fetching the rows of some tokens, and return `end`."""
    for word in ids[start:end]:
        if opaque(word) >= 0:
            prefetch_row(rows, first_word + word)
        else:
            for piece in pieces[piece_offsets[~word] : piece_offsets[~word + 1]]:
                prefetch_row(rows, piece)
    return end


@kernel
def compute_row(
    word: int,
    mixtures: tuple[np.ndarray, np.ndarray, np.ndarray],
    entries: tuple[int, np.ndarray, np.ndarray],
    table: np.ndarray,
    weights: np.ndarray,
    gains: np.ndarray,
    row: np.ndarray,
) -> None:
    """The row of a word that is past the table, or unseen. `row` has the shape (1, columns)."""
    (pieces, piece_weights, piece_offsets), (first_word, vectors, scales) = mixtures, entries
    first, last = (0, 1) if word >= 0 else (piece_offsets[~word], piece_offsets[~word + 1])
    for lane in range(0, table.shape[1], WIDE):
        total = zeros(WIDE)
        for place in range(first, last):
            entry, weight = (first_word + word, np.float32(1)) if word >= 0 else (pieces[place], piece_weights[place])
            if opaque(entry) < len(table):
                responses = load(table, (entry, lane), WIDE)
            else:
                panel = weights[lane // WIDE : lane // WIDE + 1]
                fill_table(vectors[entry:], scales[entry:], panel, gains[lane:], row[:, lane : lane + WIDE])
                responses = load(row, (0, lane), WIDE)
            total = multiply_add(responses, weight, total)
        store_bytes(row, (0, lane), total)
