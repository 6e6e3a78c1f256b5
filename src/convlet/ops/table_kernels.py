"""Prediction kernels. Each text is computed alone and in a fixed order, so no answer depends on its batch.

An entry is a row of the int8 vectors: first the word pieces, then the words. Its table row holds its response to every
filter at every lag, in int8.
"""

import numpy as np

from convlet.support.arrays import add_scaled, to_int8
from convlet.support.jit import float_kernel, kernel, prefetch_row

AHEAD = 4  # Tokens. The tables are far larger than a core's own cache, and a row takes about that long to arrive.
_BLOCK_TEXTS = 8


@kernel
def _project(vector: np.ndarray, scale: np.float32, weights: np.ndarray, gains: np.ndarray, row: np.ndarray) -> None:
    """One entry's table row. The products are whole numbers, so they are the same on any processor."""
    for column in range(0, len(row), 4):
        w0, w1, w2, w3 = weights[column], weights[column + 1], weights[column + 2], weights[column + 3]
        s0 = s1 = s2 = s3 = np.int32(0)
        for axis in range(len(vector)):
            value = np.int32(vector[axis])
            s0 = np.int32(s0 + value * np.int32(w0[axis]))
            s1 = np.int32(s1 + value * np.int32(w1[axis]))
            s2 = np.int32(s2 + value * np.int32(w2[axis]))
            s3 = np.int32(s3 + value * np.int32(w3[axis]))
        for step, total in enumerate((s0, s1, s2, s3)):
            row[column + step] = to_int8(np.float32(total) * scale * gains[column + step])


@kernel
def fill_table(
    vectors: np.ndarray, scales: np.ndarray, weights: np.ndarray, gains: np.ndarray, table: np.ndarray
) -> None:
    for entry in range(len(table)):
        _project(vectors[entry], scales[entry], weights, gains, table[entry])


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
        if word >= 0:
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
    mixed: np.ndarray,
    row: np.ndarray,
) -> None:
    """The row of a word that is past the table, or unseen."""
    (pieces, piece_weights, piece_offsets), (first_word, vectors, scales) = mixtures, entries
    if word >= 0:
        _project(vectors[first_word + word], scales[first_word + word], weights, gains, row)
        return
    mixed[:] = 0
    for place in range(piece_offsets[~word], piece_offsets[~word + 1]):
        piece = pieces[place]
        if piece >= len(table):
            _project(vectors[piece], scales[piece], weights, gains, row)
        add_scaled(mixed, table[piece] if piece < len(table) else row, piece_weights[place])
    for index in range(len(row)):
        row[index] = to_int8(mixed[index])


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
    layout: np.ndarray,
    finish: np.ndarray,
    scratch: np.ndarray,
    out: np.ndarray,
    column: int,
    texts: int,
) -> None:
    """Write each filter's largest response to `out[:, column:]`.

    `Table` says what `layout` is. `finish` holds each filter's step, bias and floor.

    `sums[lag]` is the response so far of the windows that end `lag` tokens from now, and `sums[0]` the best finished
    one. Each token's row is thus read once, front to back.
    """
    lag_starts, lag_sizes = layout[0], layout[1]
    lags, filters, columns = len(lag_starts) - 1, lag_starts[1], table.shape[1]
    mixed = scratch[:columns].view(np.float32)
    spare = scratch[columns : 2 * columns].view(np.int8)[:columns]
    sums = scratch[2 * columns :].view(np.int16)
    best, steps, biases, floors = sums[:filters], finish[0], finish[1], finish[2]
    expected, tokens = 0, offsets[texts]
    for text in range(texts):
        sums[:] = 0
        best[:] = -(2**15) if offsets[text] < offsets[text + 1] else 0
        for token in range(offsets[text], offsets[text + 1]):
            expected = expect_rows(table, ids, pieces, piece_offsets, first_word, expected, min(token + AHEAD, tokens))
            word, row = ids[token], spare
            if 0 <= word < len(table) - first_word:
                row = table[first_word + word]
            else:
                mixtures, entries = (pieces, piece_weights, piece_offsets), (first_word, vectors, scales)
                compute_row(word, mixtures, entries, table, weights, gains, mixed, spare)
            earlier = sums[filters:]
            for index in range(filters):
                best[index] = max(best[index], np.int16(earlier[index] + row[index]))
            for lag in range(1, lags):
                part = row[lag_starts[lag] : lag_starts[lag + 1]]
                current, earlier = sums[lag * filters :], sums[(lag + 1) * filters :]
                for index in range(len(part)):
                    current[index] = earlier[index] + part[index]
        # The unfinished windows hang over the end of the text, where every word is zero.
        for lag in range(1, lags):
            current = sums[lag * filters :]
            for index in range(lag_sizes[lag]):
                best[index] = max(best[index], current[index])
        result = out[text, column:]
        for index in range(len(steps)):
            result[index] = max(np.float32(best[index]) * steps[index] + biases[index], floors[index])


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
    adds: bool,
    out: np.ndarray,
    column: int,
    texts: int,
) -> None:
    """Write each text's mean vector to `out[:, column:]`, or add it to what is there."""
    for text in range(texts):
        total = out[text, column : column + vectors.shape[1]]
        if not adds:
            total[:] = 0
        share = np.float32(1 / max(1, offsets[text + 1] - offsets[text]))
        for word in ids[offsets[text] : offsets[text + 1]]:
            if word >= 0:
                add_scaled(total, vectors[first_word + word], share * scales[first_word + word])
            else:
                for place in range(piece_offsets[~word], piece_offsets[~word + 1]):
                    add_scaled(total, vectors[pieces[place]], share * piece_weights[place] * scales[pieces[place]])


@float_kernel
def linear(
    inputs: np.ndarray, weights: np.ndarray, biases: np.ndarray, out: np.ndarray, column: int, texts: int
) -> None:
    """A BLAS product would round a text differently in different batches. Four outputs share each read of the input."""
    last = len(biases) - 1
    for block in range(0, texts, _BLOCK_TEXTS):
        for first in range(0, len(biases), 4):
            w0, w1 = weights[first], weights[min(first + 1, last)]
            w2, w3 = weights[min(first + 2, last)], weights[min(first + 3, last)]
            for text in range(block, min(block + _BLOCK_TEXTS, texts)):
                vector = inputs[text]
                s0 = s1 = s2 = s3 = np.float32(0)
                for axis in range(len(vector)):
                    s0 += vector[axis] * w0[axis]
                    s1 += vector[axis] * w1[axis]
                    s2 += vector[axis] * w2[axis]
                    s3 += vector[axis] * w3[axis]
                result = out[text, column:]
                result[first] = s0 + biases[first]
                if first + 1 <= last:
                    result[first + 1] = s1 + biases[first + 1]
                if first + 2 <= last:
                    result[first + 2] = s2 + biases[first + 2]
                if first + 3 <= last:
                    result[first + 3] = s3 + biases[first + 3]
