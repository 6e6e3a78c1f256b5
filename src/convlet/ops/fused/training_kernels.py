"""Training kernels. A batch's distinct words are numbered from 0, and `ids` uses those numbers."""

import numpy as np

from convlet.kernels.jit import kernel, opaque, select
from convlet.kernels.simd import WIDE, if_greater, multiply_add, zeros
from convlet.kernels.simd_memory import load, store

BLOCK = max(WIDE, 32)  # Filters at a time. Three vectors of them stay in registers.
_STRIP = 64  # Columns at a time. With fewer, each multiply-add would wait for the last.

# A matrix in compressed sparse row form: column indices, values and row offsets. An index may repeat within a row.
SparseMatrix = tuple[np.ndarray, np.ndarray, np.ndarray]


@kernel
def conv_max(
    ids: np.ndarray,
    offsets: np.ndarray,
    table: np.ndarray,
    word_scales: np.ndarray,
    row_scales: np.ndarray,
    blocks: np.ndarray,
    out: np.ndarray,
    window_ends: np.ndarray,
) -> None:
    """Write each filter's largest response to `out`, and the position at which that window ends to `window_ends`.

    Both are float32 of shape (texts, filters). A word's response to a row of weights is `table[word, row]` times both
    their scales. Ties go to the earlier window. `blocks` is `Filters.blocks(BLOCK)`.
    """
    for block in blocks:
        first, size, width = block[0], block[1], block[2]
        for text in range(len(offsets) - 1):
            words = ids[offsets[text] : offsets[text + 1]]
            best, end = zeros(BLOCK) - (np.inf if len(words) else 0), zeros(BLOCK)
            for position in range(len(words) + width - 1):
                total = zeros(BLOCK)
                for lag in range(max(0, position - len(words) + 1), min(width, position + 1)):
                    word, row = np.uint32(words[np.uint64(opaque(position - lag))]), block[np.uint64(3 + lag)]
                    responses = load(table, (word, row), BLOCK) * word_scales[word]
                    total = multiply_add(responses, load(row_scales, (row,), BLOCK), total)
                # The comparison lets a NaN replace the best so far, so that a diverged run is noticed.
                best, end = if_greater(best, total, best, total), if_greater(total, best, position, end)
            store(out[text, first : first + size], (0,), best)
            store(window_ends[text, first : first + size], (0,), end)


@kernel
def response_gradient(
    ids: np.ndarray,
    offsets: np.ndarray,
    lag_starts: np.ndarray,
    window_ends: np.ndarray,
    gradient: np.ndarray,
    out: SparseMatrix,
) -> None:
    """Write the gradient of the responses, of shape (rows of weights, words), which is zero outside the best windows.

    `window_ends` and `gradient` have the shape (filters, texts).
    """
    words, values, row_offsets = out
    count = np.uint64(0)
    for lag in range(len(lag_starts) - 1):
        for index in range(lag_starts[lag + 1] - lag_starts[lag]):
            row_offsets[lag_starts[lag] + index] = count
            ends, grad_filter = window_ends[index], gradient[index]
            for text in range(len(grad_filter)):
                # Dropout and ReLU zero about half of the gradient, at random, so a branch would often be mispredicted.
                token = offsets[text] + np.int64(ends[text]) - lag
                is_inside = (token >= offsets[text]) & (token < offsets[text + 1])
                words[count], values[count] = ids[np.uint64(select(is_inside, token, 0))], grad_filter[text]
                count += np.uint64(is_inside & (grad_filter[text] != 0))
    row_offsets[-1] = count


@kernel
def transpose(matrix: SparseMatrix, out: SparseMatrix) -> None:
    """Write the transpose of `matrix` to `out`, by a counting sort."""
    columns, values, offsets = matrix
    out_columns, out_values, out_offsets = out
    out_offsets[:] = 0
    for column in columns[: offsets[-1]]:
        out_offsets[np.uint32(column)] += 1
    for column in range(1, len(out_offsets)):
        out_offsets[column] += out_offsets[column - 1]
    for row in range(len(offsets) - 2, -1, -1):
        for index in range(offsets[row], offsets[row + 1]):
            column = np.uint32(opaque(columns[np.uint64(index)]))
            out_offsets[column] -= 1
            target = np.uint64(out_offsets[column])
            out_columns[target], out_values[target] = row, values[np.uint64(index)]


@kernel
def sparse_matmul(sparse: SparseMatrix, dense: np.ndarray, scales: np.ndarray, out: np.ndarray) -> None:
    """Write `sparse @ (dense * scales[:, None])` to `out`, a strip of columns at a time, which stays in the cache."""
    indices, values, offsets = sparse
    for start in range(0, out.shape[1], _STRIP):
        column = max(0, min(start, out.shape[1] - _STRIP))  # The last strip overlaps, since a whole one loads sooner.
        for row in range(len(out)):
            total = zeros(_STRIP)
            for entry in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
                source = np.uint32(opaque(indices[entry]))
                total = multiply_add(load(dense, (source, column), _STRIP), values[entry] * scales[source], total)
            store(out, (row, column), total)


@kernel
def fill_dropout_mask(seed: int, rate: float, mask: np.ndarray) -> None:
    """Fill a flat `mask` with zeros at the given rate, and elsewhere with the value that keeps its mean at 1."""
    scale, threshold = np.float32(1 / (1 - rate)), np.uint32(rate * 2**32)
    for index in range(len(mask)):
        # MurmurHash3's finaliser on a counter, which vectorises where NumPy's generators do not.
        bits = np.uint32(seed + index * 0x9E3779B9)
        bits = np.uint32((bits ^ bits >> 16) * 0x85EBCA6B)
        bits = np.uint32((bits ^ bits >> 13) * 0xC2B2AE35)
        mask[index] = scale if np.uint32(bits ^ bits >> 16) >= threshold else np.float32(0)
