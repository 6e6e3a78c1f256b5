"""Prediction kernels. Each text is computed alone and in a fixed order, so no answer depends on its batch."""

from typing import Any

import numpy as np

from convlet.kernels.integer_simd import as_floats, maximum
from convlet.kernels.jit import kernel, opaque, prefetch
from convlet.kernels.simd import if_greater, multiply_add, width_of, zeros
from convlet.kernels.simd_memory import load, load_int8_as_int16, load_unmasked, store
from convlet.ops.fused.table_rows import PREFETCH_DISTANCE, Mixtures, find_row

BLOCK = 64  # Filters whose sums stay in registers along a text. Their responses at one lag are one cache line.
STRETCH = 256  # Tokens at a time, which bounds the rows that are computed for them.


@kernel
def _responses(addresses: np.ndarray, last: int, columns: np.ndarray, lag: int) -> Any:
    """Also prefetch the same columns for a later token. Spread among the arithmetic so, fetching costs least."""
    prefetch(addresses[np.uint64(2 * last + 1)] + columns[lag])
    return load_int8_as_int16(addresses[np.uint64(2 * (last - lag))] + columns[lag], BLOCK)


@kernel
def _window(addresses: np.ndarray, last: int, columns: np.ndarray, width: int) -> Any:
    """Return a block's responses to the window that ends at a token. `columns` has where each lag is in a row."""
    total = _responses(addresses, last, columns, 0)
    if width > 1:  # Written out, since LLVM will not unroll more than once.
        total = total + _responses(addresses, last, columns, 1)
    for lag in range(2, width):
        total = total + _responses(addresses, last, columns, lag)
    return total


@kernel
def _largest(addresses: np.ndarray, first: int, end: int, columns: np.ndarray, width: int) -> Any:
    best = _window(addresses, first, columns, width)
    for last in range(first + 1, end):
        best = maximum(best, _window(addresses, opaque(last), columns, width))
    return best


@kernel
def _pool(
    addresses: np.ndarray,
    windows: tuple[int, int],
    columns: np.ndarray,
    affine: np.ndarray,
    first: int,
    is_continued: bool,
    result: np.ndarray,
) -> None:
    """Max-pool one stretch for the filters from `first` on. If `is_continued`, `result` has its best so far."""
    # With a constant width, the compiler drops the loop over the lags.
    if len(columns) == 1:
        best = _largest(addresses, windows[0], windows[1], columns, 1)
    elif len(columns) == 2:
        best = _largest(addresses, windows[0], windows[1], columns, 2)
    elif len(columns) == 3:
        best = _largest(addresses, windows[0], windows[1], columns, 3)
    else:
        best = _largest(addresses, windows[0], windows[1], columns, opaque(len(columns)))
    value = as_floats(best) * load_unmasked(affine, (0, first), BLOCK) + load_unmasked(affine, (1, first), BLOCK)
    floor = load(result, (0,), BLOCK) if is_continued else load_unmasked(affine, (2, first), BLOCK)
    store(result, (0,), if_greater(value, floor, value, floor))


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
    best, best_end = zeros(BLOCK) - np.inf, zeros(BLOCK)
    for last in range(windows[0], windows[1] + (windows[0] == windows[1])):
        sums, end = as_floats(_window(addresses, opaque(last), columns, len(columns))), position + last - windows[0]
        best, best_end = if_greater(sums, best, sums, best), if_greater(sums, best, end, best_end)
    peak = best * load_unmasked(affine, (0, first), BLOCK) + load_unmasked(affine, (1, first), BLOCK)
    if position:
        earlier = load(peaks, (0,), BLOCK)
        best_end = if_greater(peak, earlier, best_end, load(ends, (0,), BLOCK))
        peak = if_greater(peak, earlier, peak, earlier)
    floor = load_unmasked(affine, (2, first), BLOCK)
    store(result, (0,), if_greater(peak, floor, peak, floor))
    store(peaks, (0,), peak)
    store(ends, (0,), best_end)


@kernel
def conv_max(
    ids: np.ndarray,
    offsets: np.ndarray,
    pieces: np.ndarray,
    piece_weights: np.ndarray,
    piece_offsets: np.ndarray,
    first_piece: int,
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

    `blocks` are `Filters.blocks` of `BLOCK`. `affine` holds each filter's step, bias and floor, and then padding.
    `addresses` has the row of each token of a stretch, each followed by a row to prefetch. A row is in the table or
    else in `spare`, whose first is the zeros round a text. `winners` is as in `Destination`.
    """
    gap, zero_row, last_token = blocks.shape[1] - 4, np.int64(spare.ctypes.data), offsets[texts] - 1
    mixtures, entries = (pieces, piece_weights, piece_offsets), (first_piece, vectors, scales)
    first_row, row_size = np.int64(table.ctypes.data), table.shape[1]
    for text in range(texts):
        origin, length = offsets[text], offsets[text + 1] - offsets[text]
        for start in range(0, max(1, length), STRETCH):
            end = min(start + STRETCH, length)
            for lag in range(gap + 1):
                addresses[np.uint64(2 * opaque(lag))] = addresses[np.uint64(2 * (gap + end - start + lag))] = zero_row
            for token in range(origin + max(0, start - gap), origin + end):
                row, slot = int(ids[np.uint64(token)]), gap + token - origin - start
                address = first_row + row * row_size
                if np.uint64(row) >= np.uint64(len(table)):
                    row = find_row(ids[token], mixtures, entries, table, weights, gains, spare, slot + 1)
                    address = first_row + row * row_size if row >= 0 else zero_row + (slot + 1) * row_size
                ahead = ids[np.uint64(min(token + PREFETCH_DISTANCE, last_token))]
                addresses[np.uint64(2 * slot)] = address
                addresses[np.uint64(2 * slot + 1)] = first_row + ahead * row_size
            for block in blocks:
                first, size, columns = block[0], block[1], block[3 : 3 + block[2]]
                result = out[text, column + first : column + first + size]
                windows = gap, gap + end - start + (len(columns) - 1 if end == length else 0)
                if winners is None:
                    _pool(addresses, windows, columns, affine, first, start > 0, result)
                else:
                    peaks, ends = winners[0, text, first : first + size], winners[1, text, first : first + size]
                    _pool_with_positions(addresses, windows, columns, affine, first, start, result, peaks, ends)


@kernel
def _scale(scales: np.ndarray | None, entry: int) -> np.float32:
    return np.float32(1) if scales is None else scales[np.uint32(entry)]


@kernel
def _add_mean(
    ids: np.ndarray,
    tokens: tuple[int, int, int],
    mixtures: Mixtures,
    entries: tuple[int, np.ndarray, np.ndarray | None],
    accumulates: bool,
    start: int,
    total: Any,
    result: np.ndarray,
) -> None:
    """`tokens` are the text's first, the one after its last, and the last that may be read."""
    (pieces, piece_weights, piece_offsets), (first_piece, vectors, scales) = mixtures, entries
    first, end, last = tokens
    for token in range(first, end):
        ahead = ids[np.uint64(min(token + PREFETCH_DISTANCE, last))] * vectors.strides[0] + start * vectors.itemsize
        for line in range(0, width_of(total) * (4 if isinstance(vectors[0, 0], np.float32) else 1), 64):
            prefetch(np.int64(vectors.ctypes.data) + ahead + line)
        word = opaque(ids[np.uint64(token)])
        if word >= 0:
            total = multiply_add(load_unmasked(vectors, (word, start), total), _scale(scales, word), total)
            continue
        for index in range(piece_offsets[~word], piece_offsets[~word + 1]):
            piece = opaque(first_piece + pieces[index])
            factor = piece_weights[index] * _scale(scales, piece)
            total = multiply_add(load_unmasked(vectors, (piece, start), total), factor, total)
    total = total * (np.float32(1) / np.float32(max(1, end - first)))
    store(result, (start,), total + load(result, (start,), total) if accumulates else total)


@kernel
def average(
    ids: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    pieces: np.ndarray,
    piece_weights: np.ndarray,
    piece_offsets: np.ndarray,
    first_piece: int,
    vectors: np.ndarray,
    scales: np.ndarray | None,
    width: int,
    block: int | None,
    last_block: int,
    accumulates: bool,
    out: np.ndarray,
    column: int,
    texts: int,
) -> None:
    """Write each text's mean, over its tokens from `starts` to `ends`, of the first `width` columns.

    It goes to `out[:, column:]`, or is added to what is there. `vectors` must come from `table_empty`, since loads go
    past the end of a row. The blocks are those of `blocks_for`.
    """
    mixtures, entries = (pieces, piece_weights, piece_offsets), (first_piece, vectors, scales)
    last_start = (width - 1) // 64 * 64
    for text in range(texts):
        result, tokens = out[text, column : column + width], (starts[text], ends[text], len(ids) - 1)
        if block is not None:
            for start in range(0, last_start, 64):
                _add_mean(ids, tokens, mixtures, entries, accumulates, start, zeros(block), result)
        _add_mean(ids, tokens, mixtures, entries, accumulates, last_start, zeros(last_block), result)
