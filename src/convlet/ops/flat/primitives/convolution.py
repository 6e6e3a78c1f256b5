"""Convolutions and folding.

They see one long sequence. The caller puts `width - 1` rows of zeros round each text, which makes the convolution wide.
"""

import numpy as np
from numpy.lib.stride_tricks import as_strided

from convlet.kernels.jit import kernel
from convlet.kernels.simd import NARROW, WIDE, multiply_add, zeros
from convlet.kernels.simd_memory import load, store
from convlet.ops.flat.primitives import Result

_BLOCK_WINDOWS = 64  # The weights' gradient reads each window many times, so it takes as many as stay in the cache.


@kernel
def _add_windows(
    tables: tuple[np.ndarray, ...], ids: np.ndarray, columns: np.ndarray, out: np.ndarray, backward: bool
) -> None:
    """Write the result of `window_sums` to `out`. If `backward`, add the gradient in `out` to `tables` instead."""
    width = out.shape[1]
    for window in range(len(out)):
        for start in range(0, width, WIDE):
            total = load(out, (window, start), WIDE) if backward else zeros(WIDE)
            for table in range(len(tables)):
                for step, column in enumerate(columns):
                    if ids[table, window + step] >= 0:
                        part = tables[table][ids[table, window + step], column : column + width]
                        if backward:
                            store(part, (start,), load(part, (start,), WIDE) + total)
                        else:
                            total = total + load(part, (start,), WIDE)
            if not backward:
                store(out, (window, start), total)


def window_sums(*tables: np.ndarray, ids: np.ndarray, columns: np.ndarray, size: int) -> Result:
    """Convolve, given tables of the responses to each part of the filters, and `ids` of shape (tables, tokens).

    Row t of the result is the sum over tables and over i of `size` numbers from `table[ids[t + i], columns[i]]` on.
    """
    out = np.empty((ids.shape[1] - len(columns) + 1, size), np.float32)
    shapes = [table.shape for table in tables]
    _add_windows(tables, ids, columns, out, False)

    def backward(gradient: np.ndarray) -> tuple[np.ndarray, ...]:
        grad_tables = tuple(np.zeros(shape, np.float32) for shape in shapes)
        _add_windows(grad_tables, ids, columns, gradient, True)
        return grad_tables

    return out, backward


def gather(rows: np.ndarray, *, ids: np.ndarray) -> Result:
    """Return `rows[ids]`, with zeros for an id of -1."""
    return window_sums(rows, ids=ids[None], columns=np.zeros(1, np.int64), size=rows.shape[1])


@kernel
def _matmul_by_row(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """Write `np.einsum("acr,bcr->abr", left, right)` to `out`, for four values of a and two of b at a time."""
    last = len(left) - 1
    for a0 in range(0, len(left), 4):
        a1, a2, a3 = min(a0 + 1, last), min(a0 + 2, last), min(a0 + 3, last)
        for row in range(0, out.shape[2], NARROW):
            for b0 in range(0, len(right), 2):
                b1 = min(b0 + 1, len(right) - 1)
                s0 = s1 = s2 = s3 = t0 = t1 = t2 = t3 = zeros(NARROW)
                for c in range(left.shape[1]):
                    u, v = load(right, (b0, c, row), NARROW), load(right, (b1, c, row), NARROW)
                    x0, x1 = load(left, (a0, c, row), NARROW), load(left, (a1, c, row), NARROW)
                    x2, x3 = load(left, (a2, c, row), NARROW), load(left, (a3, c, row), NARROW)
                    s0, s1 = multiply_add(x0, u, s0), multiply_add(x1, u, s1)
                    s2, s3 = multiply_add(x2, u, s2), multiply_add(x3, u, s3)
                    t0, t1 = multiply_add(x0, v, t0), multiply_add(x1, v, t1)
                    t2, t3 = multiply_add(x2, v, t2), multiply_add(x3, v, t3)
                for a, first, second in (a0, s0, t0), (a1, s1, t1), (a2, s2, t2), (a3, s3, t3):
                    store(out, (a, b0, row), first)
                    store(out, (a, b1, row), second)


def _by_row(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    out = np.empty((len(left), len(right), left.shape[2]), np.float32)
    _matmul_by_row(left, right, out)
    return out


def _windows(tokens: np.ndarray, width: int, rows: int) -> np.ndarray:
    """Return a view of shape (windows, width x maps, rows)."""
    size = tokens.shape[1]
    return as_strided(tokens, (len(tokens) - width + 1, width * size // rows, rows), (4 * size, 4 * rows, 4))


def row_conv(tokens: np.ndarray, weights: np.ndarray, *, width: int) -> Result:
    """Convolve each row (dimension) of the vectors with filters of its own.

    `tokens` is (tokens, maps in x rows), `weights` is (maps out x width x maps in, rows), and the result is (windows,
    maps out x rows).
    """
    rows = weights.shape[1]
    windows = _windows(tokens, width, rows)
    filters = weights.reshape(-1, *windows.shape[1:])

    def backward(gradient: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        grad_maps = gradient.reshape(len(gradient), len(filters), rows)
        grad_weights = np.zeros(filters.shape, np.float32)
        for start in range(0, len(windows), _BLOCK_WINDOWS):
            block = slice(start, start + _BLOCK_WINDOWS)
            grad_weights += _by_row(grad_maps[block].transpose(1, 0, 2), windows[block].transpose(1, 0, 2))
        padded = np.zeros((len(tokens) + width - 1, gradient.shape[1]), np.float32)
        padded[width - 1 : len(tokens)] = gradient
        flipped = weights.reshape(len(filters), width, -1, rows)[:, ::-1].transpose(2, 1, 0, 3).copy()
        grad_tokens = _by_row(_windows(padded, width, rows), flipped.reshape(len(flipped), -1, rows))
        return grad_tokens.reshape(tokens.shape), grad_weights.reshape(weights.shape)

    return _by_row(windows, filters).reshape(len(windows), len(filters) * rows), backward


@kernel
def _add_neighbours(values: np.ndarray, sums: np.ndarray, backward: bool) -> None:
    """Write the sums of adjacent pairs. If `backward`, copy the gradient in `sums` to `values` instead."""
    if backward:
        for index in range(len(sums)):
            values[2 * index] = values[2 * index + 1] = sums[index]
    else:
        for index in range(len(sums)):
            sums[index] = values[2 * index] + values[2 * index + 1]


def fold(tokens: np.ndarray) -> Result:
    """Add columns 0 and 1, 2 and 3, and so on."""
    out, shape = np.empty((len(tokens), tokens.shape[1] // 2), np.float32), tokens.shape
    _add_neighbours(tokens.ravel(), out.ravel(), False)

    def backward(gradient: np.ndarray) -> tuple[np.ndarray]:
        grad_tokens = np.empty(shape, np.float32)
        _add_neighbours(grad_tokens.ravel(), gradient.ravel(), True)
        return (grad_tokens,)

    return out, backward
