"""Prediction kernels. Each text is computed alone and in a fixed order, so no answer depends on its batch."""

from typing import Any

import numpy as np

from convlet.kernels.integer_simd import (
    halves,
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
from convlet.ops.fused.table_rows import AHEAD, compute_row, expect_rows

BLOCK = 2 * WIDE  # Filters.
STRETCH = 256  # Tokens at a time, which bounds the rows that are computed for them.


@kernel
def _window(addresses: np.ndarray, last: int, columns: np.ndarray, like: Any) -> Any:
    """Some filters' responses to the window that ends at a token. `columns` has where each lag is in a row."""
    total = load_int8_as_int16(addresses[np.uint64(opaque(last))] + columns[0], like)
    for lag in range(1, len(columns)):
        total = total + load_int8_as_int16(addresses[np.uint64(opaque(last - lag))] + columns[lag], like)
    return total


@kernel
def _pool(
    addresses: np.ndarray,
    windows: tuple[int, int],
    columns: np.ndarray,
    finish: np.ndarray,
    first: int,
    goes_on: bool,
    like: Any,
    result: np.ndarray,
) -> None:
    """For one stretch and the block of filters from `first`. If the text `goes_on`, `result` has its best so far."""
    best = _window(addresses, windows[0], columns, like)
    for last in range(windows[0] + 1, windows[1]):
        best = maximum(best, _window(addresses, last, columns, like))
    for half, sums in enumerate(halves(best)):
        lane = half * width_of(like)
        if lane < len(result):
            value = sums * load(finish, (0, first + lane), like) + load(finish, (1, first + lane), like)
            least = load(result, (lane,), like) if goes_on else load(finish, (2, first + lane), like)
            store(result, (lane,), if_greater(value, least, value, least))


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
    finish: np.ndarray,
    spare: np.ndarray,
    addresses: np.ndarray,
    out: np.ndarray,
    column: int,
    texts: int,
) -> None:
    """Write each filter's largest response to `out[:, column:]`.

    `blocks` are `Filters.blocks` of `BLOCK`, whose sums stay in registers along a text. `finish` holds each filter's
    step, bias and floor. `addresses` has the row of each token of a stretch. That is in the table or else in `spare`,
    whose first row is the zeros round a text.
    """
    gap, nothing, expected = blocks.shape[1] - 4, np.int64(spare.ctypes.data), 0
    mixtures, entries = (pieces, piece_weights, piece_offsets), (first_word, vectors, scales)
    for text in range(texts):
        own = ids[offsets[text] : offsets[text + 1]]
        for start in range(0, max(1, len(own)), STRETCH):
            end, used = min(start + STRETCH, len(own)), 1
            wanted = min(offsets[text] + end + AHEAD, offsets[texts])
            expected = expect_rows(table, ids, pieces, piece_offsets, first_word, expected, wanted)
            for lag in range(gap + 1):
                addresses[opaque(lag)] = addresses[gap + end - start + lag] = nothing
            for token in range(max(0, start - gap), end):
                word, place = own[np.uint64(token)], np.uint64(gap + token - start)
                if 0 <= word < len(table) - first_word:
                    addresses[place] = np.int64(table[np.uint64(first_word + word)].ctypes.data)
                else:
                    compute_row(word, mixtures, entries, table, weights, gains, spare[used : used + 1])
                    addresses[place], used = np.int64(spare[used].ctypes.data), used + 1
            for block in blocks:
                first, size, columns = block[0], block[1], block[3 : 3 + block[2]]
                result = out[text, column + first : column + first + size]
                windows = gap, gap + end - start + (len(columns) - 1 if end == len(own) else 0)
                if size > WIDE:
                    _pool(addresses, windows, columns, finish, first, start > 0, zeros(WIDE), result)
                else:
                    _pool(addresses, windows, columns, finish, first, start > 0, zeros(HALF), result)


@kernel
def _add_mean(
    ids: np.ndarray,
    mixtures: tuple[np.ndarray, np.ndarray, np.ndarray],
    entries: tuple[int, np.ndarray, np.ndarray],
    adds: bool,
    lane: int,
    total: Any,
    result: np.ndarray,
) -> None:
    (pieces, piece_weights, piece_offsets), (first_word, vectors, scales) = mixtures, entries
    for word in ids:
        if opaque(word) >= 0:
            entry = np.uint64(first_word + word)
            total = multiply_add(load(vectors, (entry, lane), total), scales[entry], total)
            continue
        for place in range(piece_offsets[~word], piece_offsets[~word + 1]):
            piece = opaque(pieces[place])
            total = multiply_add(load(vectors, (piece, lane), total), piece_weights[place] * scales[piece], total)
    total = total * np.float32(1 / max(1, len(ids)))
    store(result, (lane,), total + load(result, (lane,), total) if adds else total)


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
    adds: bool,
    out: np.ndarray,
    column: int,
    texts: int,
) -> None:
    """Write each text's mean of the first `width` columns to `out[:, column:]`, or add it to what is there."""
    mixtures, entries = (pieces, piece_weights, piece_offsets), (first_word, vectors, scales)
    for text in range(texts):
        result, own = out[text, column : column + width], ids[offsets[text] : offsets[text + 1]]
        for lane in range(0, width, WIDE):
            if width - lane > HALF:
                _add_mean(own, mixtures, entries, adds, lane, zeros(WIDE), result)
            elif width - lane > NARROW:
                _add_mean(own, mixtures, entries, adds, lane, zeros(HALF), result)
            else:
                _add_mean(own, mixtures, entries, adds, lane, zeros(NARROW), result)
