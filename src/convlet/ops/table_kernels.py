"""Prediction kernels. Each text is computed alone and in a fixed order, so no answer depends on its batch.

An entry is a row of the int8 vectors: first the word pieces, then the words. Its table row holds its response to every
filter at every lag, in int8.
"""

from typing import Any

import numpy as np

from convlet.support.arrays import as_table
from convlet.support.jit import kernel, opaque, prefetch_row
from convlet.support.lanes import (
    HALF,
    NARROW,
    WIDE,
    add_pair_products,
    as_floats,
    each_added_up,
    halves,
    if_greater,
    larger,
    load,
    multiply_add,
    store,
    store_bytes,
    whole_numbers_at,
    whole_zeros,
    width_of,
    zeros,
)

AHEAD = 16  # Tokens. The tables are far larger than a core's own cache, and a row takes about that long to arrive.
BLOCK = 2 * WIDE  # Filters.
STRETCH = 256  # Tokens at a time, which bounds the rows that are computed for them.
_BLOCK_TEXTS = 16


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
    s0 = s1 = s2 = s3 = whole_zeros()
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


@kernel
def _window(addresses: np.ndarray, last: int, columns: np.ndarray, like: Any) -> Any:
    """Some filters' responses to the window that ends at a token. `columns` has where each lag is in a row."""
    total = whole_numbers_at(addresses[np.uint64(opaque(last))] + columns[0], like)
    for lag in range(1, len(columns)):
        total = total + whole_numbers_at(addresses[np.uint64(opaque(last - lag))] + columns[lag], like)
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
        best = larger(best, _window(addresses, last, columns, like))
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
            if width - lane > NARROW:
                _add_mean(own, mixtures, entries, adds, lane, zeros(WIDE), result)
            else:
                _add_mean(own, mixtures, entries, adds, lane, zeros(NARROW), result)


@kernel
def _four_sums(inputs: np.ndarray, text: int, axis: int, weights: tuple[Any, ...], sums: tuple[Any, ...]) -> Any:
    x, (w0, w1, w2, w3), (s0, s1, s2, s3) = load(inputs, (text, axis), NARROW), weights, sums
    return multiply_add(x, w0, s0), multiply_add(x, w1, s1), multiply_add(x, w2, s2), multiply_add(x, w3, s3)


@kernel
def _write_four(sums: tuple[Any, ...], first: int, biases: np.ndarray, result: np.ndarray) -> None:
    total = each_added_up(sums)
    store(result[: len(biases)], (first,), total + load(biases, (first,), total))


@kernel
def linear(
    inputs: np.ndarray, panels: np.ndarray, biases: np.ndarray, out: np.ndarray, column: int, texts: int
) -> None:
    """A BLAS product would round a text differently in different batches. Four outputs share each read of an input, and
    four texts each read of the weights, which are as `panels_of` lays them out."""
    for block in range(0, texts, _BLOCK_TEXTS):
        end = min(block + _BLOCK_TEXTS, texts)
        for number, panel in enumerate(panels):
            for text in range(block, end, 4):
                is_alone, none = text + 1 == end, zeros(NARROW)
                second, third, fourth = min(text + 1, end - 1), min(text + 2, end - 1), min(text + 3, end - 1)
                a = b = c = d = none, none, none, none
                for step in range(len(panel)):
                    axis = opaque(step) * NARROW
                    w = load(panel, (step, 0, 0), NARROW), load(panel, (step, 1, 0), NARROW)
                    four = (*w, load(panel, (step, 2, 0), NARROW), load(panel, (step, 3, 0), NARROW))
                    a = _four_sums(inputs, text, axis, four, a)
                    if not is_alone:
                        b, c = _four_sums(inputs, second, axis, four, b), _four_sums(inputs, third, axis, four, c)
                        d = _four_sums(inputs, fourth, axis, four, d)
                if not is_alone:
                    _write_four(b, 4 * number, biases, out[second, column:])
                    _write_four(c, 4 * number, biases, out[third, column:])
                    _write_four(d, 4 * number, biases, out[fourth, column:])
                _write_four(a, 4 * number, biases, out[text, column:])


def panels_of(weights: np.ndarray) -> np.ndarray:
    """From (outputs, inputs) to (outputs / 4, inputs / `NARROW`, 4, `NARROW`), with zeros to fill them."""
    padded = np.pad(weights, ((0, -len(weights) % 4), (0, -weights.shape[1] % NARROW)))
    return as_table(padded.reshape(len(padded) // 4, 4, -1, NARROW).transpose(0, 2, 1, 3))
