"""Prediction kernels. Each text is computed alone and in a fixed order, so no answer depends on its batch."""

from typing import Any

import numpy as np

from convlet.kernels.integer_simd import (
    float_halves,
    load_int8_as_int16,
    maximum,
)
from convlet.kernels.jit import kernel, opaque
from convlet.kernels.simd import (
    HALF,
    NARROW,
    WIDE,
    if_greater,
    load,
    multiply_add,
    store,
    width_of,
    zeros,
)
from convlet.ops.fused.table_rows import PREFETCH_DISTANCE, compute_row, prefetch_rows

BLOCK = 2 * WIDE  # Filters.
STRETCH = 256  # Tokens at a time, which bounds the rows that are computed for them.


@kernel
def _window(addresses: np.ndarray, last: int, columns: np.ndarray, like: Any) -> Any:
    """Return some filters' responses to the window that ends at a token. `columns` has where each lag is in a row."""
    total = load_int8_as_int16(addresses[np.uint64(opaque(last))] + columns[0], like)
    for lag in range(1, len(columns)):
        total = total + load_int8_as_int16(addresses[np.uint64(opaque(last - lag))] + columns[lag], like)
    return total


@kernel
def _pool(
    addresses: np.ndarray,
    windows: tuple[int, int],
    columns: np.ndarray,
    affine: np.ndarray,
    first: int,
    is_continued: bool,
    like: Any,
    result: np.ndarray,
) -> None:
    """Max-pool one stretch for the filters from `first` on. If `is_continued`, `result` has its best so far."""
    best = _window(addresses, windows[0], columns, like)
    for last in range(windows[0] + 1, windows[1]):
        best = maximum(best, _window(addresses, last, columns, like))
    for half, sums in enumerate(float_halves(best)):
        start = half * width_of(like)
        if start < len(result):
            value = sums * load(affine, (0, first + start), like) + load(affine, (1, first + start), like)
            floor = load(result, (start,), like) if is_continued else load(affine, (2, first + start), like)
            store(result, (start,), if_greater(value, floor, value, floor))


@kernel
def _pool_with_positions(
    addresses: np.ndarray,
    windows: tuple[int, int],
    columns: np.ndarray,
    affine: np.ndarray,
    first: int,
    position: int,
    result: np.ndarray,
    peaks: np.ndarray,
    ends: np.ndarray,
) -> None:
    """Do as `_pool` for the stretch from `position` on, and keep each filter's largest response and where it ends."""
    low = high = zeros(WIDE) - np.inf
    low_end = high_end = zeros(WIDE)
    for last in range(windows[0], windows[1] + (windows[0] == windows[1])):
        (next_low, next_high), end = float_halves(_window(addresses, last, columns, low)), position + last - windows[0]
        low, low_end = if_greater(next_low, low, next_low, low), if_greater(next_low, low, end, low_end)
        high, high_end = if_greater(next_high, high, next_high, high), if_greater(next_high, high, end, high_end)
    for start, sums, best_end in (0, low, low_end), (WIDE, high, high_end):
        if start < len(result):
            peak = sums * load(affine, (0, first + start), WIDE) + load(affine, (1, first + start), WIDE)
            if position:
                earlier = load(peaks, (start,), WIDE)
                best_end = if_greater(peak, earlier, best_end, load(ends, (start,), WIDE))
                peak = if_greater(peak, earlier, peak, earlier)
            floor = load(affine, (2, first + start), WIDE)
            store(result, (start,), if_greater(peak, floor, peak, floor))
            store(peaks, (start,), peak)
            store(ends, (start,), best_end)


@kernel
def conv_max(
    ids: np.ndarray,
    offsets: np.ndarray,
    pieces: np.ndarray,
    piece_weights: np.ndarray,
    piece_offsets: np.ndarray,
    first_word: int,
    vectors: np.ndarray,
    scales: np.ndarray,
    table: np.ndarray,
    weights: np.ndarray,
    gains: np.ndarray,
    blocks: np.ndarray,
    affine: np.ndarray,
    spare: np.ndarray,
    addresses: np.ndarray,
    winners: np.ndarray | None,
    out: np.ndarray,
    column: int,
    texts: int,
) -> None:
    """Write each filter's largest response to `out[:, column:]`.

    `blocks` are `Filters.blocks` of `BLOCK`, whose sums stay in registers along a text. `affine` holds each filter's
    step, bias and floor. `addresses` has the row of each token of a stretch. That is in the table or else in `spare`,
    whose first row is the zeros round a text. `winners` is as in `Destination`.
    """
    gap, zero_row, prefetched = blocks.shape[1] - 4, np.int64(spare.ctypes.data), 0
    mixtures, entries = (pieces, piece_weights, piece_offsets), (first_word, vectors, scales)
    for text in range(texts):
        words = ids[offsets[text] : offsets[text + 1]]
        for start in range(0, max(1, len(words)), STRETCH):
            end, used = min(start + STRETCH, len(words)), 1
            horizon = min(offsets[text] + end + PREFETCH_DISTANCE, offsets[texts])
            prefetched = prefetch_rows(table, ids, pieces, piece_offsets, first_word, prefetched, horizon)
            for lag in range(gap + 1):
                addresses[opaque(lag)] = addresses[gap + end - start + lag] = zero_row
            for token in range(max(0, start - gap), end):
                word, index = words[np.uint64(token)], np.uint64(gap + token - start)
                if 0 <= word < len(table) - first_word:
                    addresses[index] = np.int64(table[np.uint64(first_word + word)].ctypes.data)
                else:
                    compute_row(word, mixtures, entries, table, weights, gains, spare[used : used + 1])
                    addresses[index], used = np.int64(spare[used].ctypes.data), used + 1
            for block in blocks:
                first, size, columns = block[0], block[1], block[3 : 3 + block[2]]
                result = out[text, column + first : column + first + size]
                windows = gap, gap + end - start + (len(columns) - 1 if end == len(words) else 0)
                if winners is not None:
                    peaks, ends = winners[0, text, first : first + size], winners[1, text, first : first + size]
                    _pool_with_positions(addresses, windows, columns, affine, first, start, result, peaks, ends)
                elif size > WIDE:
                    _pool(addresses, windows, columns, affine, first, start > 0, zeros(WIDE), result)
                else:
                    _pool(addresses, windows, columns, affine, first, start > 0, zeros(HALF), result)


@kernel
def _add_mean(
    ids: np.ndarray,
    mixtures: tuple[np.ndarray, np.ndarray, np.ndarray],
    entries: tuple[int, np.ndarray, np.ndarray],
    accumulates: bool,
    start: int,
    total: Any,
    result: np.ndarray,
) -> None:
    (pieces, piece_weights, piece_offsets), (first_word, vectors, scales) = mixtures, entries
    for word in ids:
        if opaque(word) >= 0:
            entry = np.uint64(first_word + word)
            total = multiply_add(load(vectors, (entry, start), total), scales[entry], total)
            continue
        for index in range(piece_offsets[~word], piece_offsets[~word + 1]):
            piece = opaque(pieces[index])
            total = multiply_add(load(vectors, (piece, start), total), piece_weights[index] * scales[piece], total)
    total = total * np.float32(1 / max(1, len(ids)))
    store(result, (start,), total + load(result, (start,), total) if accumulates else total)


@kernel
def average(
    ids: np.ndarray,
    offsets: np.ndarray,
    pieces: np.ndarray,
    piece_weights: np.ndarray,
    piece_offsets: np.ndarray,
    first_word: int,
    vectors: np.ndarray,
    scales: np.ndarray,
    width: int,
    accumulates: bool,
    out: np.ndarray,
    column: int,
    texts: int,
) -> None:
    """Write each text's mean of the first `width` columns to `out[:, column:]`, or add it to what is there."""
    mixtures, entries = (pieces, piece_weights, piece_offsets), (first_word, vectors, scales)
    for text in range(texts):
        result, words = out[text, column : column + width], ids[offsets[text] : offsets[text + 1]]
        for start in range(0, width, WIDE):
            if width - start > HALF:
                _add_mean(words, mixtures, entries, accumulates, start, zeros(WIDE), result)
            elif width - start > NARROW:
                _add_mean(words, mixtures, entries, accumulates, start, zeros(HALF), result)
            else:
                _add_mean(words, mixtures, entries, accumulates, start, zeros(NARROW), result)
