"""Computing the rows of a table.

An entry is a row of the int8 vectors: first the word pieces, then the words. Its table row holds its response to every
filter at every lag, in int8: the integer product with the weights, times the entry's scale and the column's gain.

A word's id is its row among the words. An unseen word has the id `~i`, where i is its index in the mixtures of pieces.
"""

import numpy as np

from convlet.kernels.int8_matmul import TILE_ROWS, int8_tile, widen
from convlet.kernels.integer_simd import store_as_int8
from convlet.kernels.jit import kernel, opaque, prefetch_row
from convlet.kernels.simd import WIDE, if_greater, load, multiply_add, store, zeros

# The prefetch distance in tokens. The tables are far larger than a core's cache, and a row takes this long to arrive.
PREFETCH_DISTANCE = 16


@kernel
def _fill_rows(
    inputs: np.ndarray, scales: np.ndarray, panels: np.ndarray, gains: np.ndarray, table: np.ndarray
) -> None:
    for index, panel in enumerate(panels):
        column = index * WIDE
        for first in range(0, len(table), TILE_ROWS):
            for entry, sums in enumerate(int8_tile(inputs, first, panel), first):
                if entry < len(table):
                    store_as_int8(table, (entry, column), sums * scales[entry] * load(gains, (column,), WIDE))


def fill_table(
    vectors: np.ndarray, scales: np.ndarray, panels: np.ndarray, gains: np.ndarray, table: np.ndarray
) -> None:
    """Write each entry's responses to the filters in `panels`, times `gains`, to the int8 `table`."""
    _fill_rows(widen(vectors), scales, panels, gains, table)


@kernel
def _find_peaks(inputs: np.ndarray, scales: np.ndarray, panels: np.ndarray, peaks: np.ndarray) -> None:
    for index, panel in enumerate(panels):
        peak = zeros(WIDE)
        for first in range(0, len(inputs), TILE_ROWS):
            for entry, sums in enumerate(int8_tile(inputs, first, panel), first):
                magnitude = if_greater(sums, 0, sums, 0 - sums) * scales[min(entry, len(scales) - 1)]
                peak = if_greater(magnitude, peak, magnitude, peak)
        store(peaks, (index * WIDE,), peak)


def max_abs_responses(vectors: np.ndarray, scales: np.ndarray, panels: np.ndarray, peaks: np.ndarray) -> None:
    """Write the largest absolute response in each column of the table to `peaks`."""
    _find_peaks(widen(vectors), scales, panels, peaks)


@kernel
def prefetch_rows(
    rows: np.ndarray,
    ids: np.ndarray,
    pieces: np.ndarray,
    piece_offsets: np.ndarray,
    first_word: int,
    start: int,
    end: int,
) -> int:
    """Prefetch the rows of the tokens from `start` to `end`, and return `end`."""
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
    panels: np.ndarray,
    gains: np.ndarray,
    row: np.ndarray,
) -> None:
    """Write the responses of a word that is unseen, or beyond the table, to `row`, of shape (1, columns)."""
    pieces, piece_weights, piece_offsets = mixtures
    first_word, vectors, scales = entries
    first, last = (0, 1) if word >= 0 else (piece_offsets[~word], piece_offsets[~word + 1])
    for column in range(0, table.shape[1], WIDE):
        total = zeros(WIDE)
        for index in range(first, last):
            entry, weight = (first_word + word, np.float32(1)) if word >= 0 else (pieces[index], piece_weights[index])
            if opaque(entry) < len(table):
                responses = load(table, (entry, column), WIDE)
            else:
                panel = panels[column // WIDE : column // WIDE + 1]
                _fill_rows(vectors[entry:], scales[entry:], panel, gains[column:], row[:, column : column + WIDE])
                responses = load(row, (0, column), WIDE)
            total = multiply_add(responses, weight, total)
        store_as_int8(row, (0, column), total)
