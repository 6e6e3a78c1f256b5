"""Computing the rows of a table.

An entry is a row of the int8 vectors: first the words, then the word pieces. Its table row holds its response to every
filter at every lag, in int8: the integer product with the weights, times the entry's scale and the column's gain.

An id that is not negative is an entry. An unseen word has the id `~i`, where i is its index in the mixtures of pieces.
"""

import numpy as np

from convlet.kernels.int8_matmul import TILE_ROWS, int8_tile, widen
from convlet.kernels.jit import kernel, opaque, prefetch_row
from convlet.kernels.simd import WIDE, if_greater, multiply_add, zeros
from convlet.kernels.simd_memory import load, load_unmasked, store, store_rounded

# The prefetch distance in tokens. The tables are far larger than a core's cache, and a row takes this long to arrive.
PREFETCH_DISTANCE = 32

Mixtures = tuple[np.ndarray, np.ndarray, np.ndarray]
Entries = tuple[int, np.ndarray, np.ndarray]


@kernel
def _fill_rows(
    inputs: np.ndarray, scales: np.ndarray, panels: np.ndarray, gains: np.ndarray, table: np.ndarray
) -> None:
    for index, panel in enumerate(panels):
        column = index * WIDE
        for first in range(0, len(table), TILE_ROWS):
            for entry, sums in enumerate(int8_tile(inputs, first, panel), first):
                if entry < len(table):
                    store_rounded(table, (entry, column), sums * scales[entry] * load(gains, (column,), WIDE))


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
def _compute_row(
    word: int,
    mixtures: Mixtures,
    entries: Entries,
    table: np.ndarray,
    panels: np.ndarray | None,
    gains: np.ndarray,
    row: np.ndarray,
) -> None:
    pieces, piece_weights, piece_offsets = mixtures
    first_piece, vectors, scales = entries
    first, last = (0, 1) if word >= 0 else (piece_offsets[~word], piece_offsets[~word + 1])
    for column in range(0, table.shape[1], WIDE):
        total = zeros(WIDE)
        for index in range(first, last):
            entry, weight = (word, np.float32(1)) if word >= 0 else (first_piece + pieces[index], piece_weights[index])
            if panels is None or opaque(entry) < len(table):
                responses = load_unmasked(table, (entry, column), WIDE)
            else:
                panel = panels[column // WIDE : column // WIDE + 1]
                _fill_rows(vectors[entry:], scales[entry:], panel, gains[column:], row[:, column : column + WIDE])
                responses = load_unmasked(row, (0, column), WIDE)
            total = multiply_add(responses, weight, total)
        store_rounded(row, (0, column), total)


@kernel
def find_row(
    word: int,
    mixtures: Mixtures,
    entries: Entries,
    table: np.ndarray,
    panels: np.ndarray | None,
    gains: np.ndarray,
    spare: np.ndarray,
    slot: int,
) -> int:
    """Return the table's row for a word. If it has none, compute the responses in `spare[slot]` and return -1."""
    entry = np.int64(word)
    if entry < 0:
        pieces, piece_weights, piece_offsets = mixtures
        first = piece_offsets[~word]
        prefetch_row(table, entries[0] + pieces[piece_offsets[~word + 1]])  # For the next unseen word.
        if piece_offsets[~word + 1] == first + 1 and piece_weights[first] == 1:
            entry = entries[0] + pieces[first]
    if np.uint64(entry) < np.uint64(len(table)):
        return entry  # type: ignore[return-value]
    _compute_row(word, mixtures, entries, table, panels, gains, spare[slot : slot + 1])
    return -1
