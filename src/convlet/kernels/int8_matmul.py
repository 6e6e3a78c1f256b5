"""An exact matrix product of int8 values, which gives the same sums on every processor.

The values are widened to int16 and multiplied in adjacent pairs, for which x86 has one instruction: pmaddwd, or
vpdpwssd with VNNI.
"""

from typing import Any

import numpy as np

from convlet.kernels.integer_simd import TRANSPOSE_SIZE, add_pair_products, as_floats, int32_zeros, transpose_block
from convlet.kernels.jit import kernel, opaque
from convlet.kernels.simd import WIDE
from convlet.kernels.simd_memory import store
from convlet.support.arrays import aligned_empty, round_up

TILE_ROWS = 4


def widen(matrix: np.ndarray, row_multiple: int = 1) -> np.ndarray:
    """Return int8 (rows, columns) as int32 (rows, columns / 2) that hold two int16 each, padded with zeros."""
    rows, columns = matrix.shape
    widened = np.zeros((round_up(rows, row_multiple), round_up(columns, 2 * TRANSPOSE_SIZE)), np.int16)
    widened[:rows, :columns] = matrix
    return widened.view(np.int32)


@kernel
def _fill_panels(pairs: np.ndarray, panels: np.ndarray) -> None:
    for row in range(0, len(pairs), TRANSPOSE_SIZE):
        for pair in range(0, pairs.shape[1], TRANSPOSE_SIZE):
            transpose_block(pairs[row:, pair:], panels[row // WIDE, pair:, row % WIDE :])


def pack_int8(weights: np.ndarray) -> np.ndarray:
    """Return int8 weights of shape (outputs, inputs) as int16 pairs of shape (outputs / WIDE, inputs / 2, WIDE)."""
    pairs = widen(weights, WIDE)
    panels = aligned_empty((len(pairs) // WIDE, pairs.shape[1], WIDE), np.int32)
    _fill_panels(pairs, panels)
    return panels


@kernel
def _pair(row: np.ndarray, index: int) -> np.int64:
    """Return a pair of int16 from a widened row, or make it from a row of int8."""
    if isinstance(row[0], np.int32):
        return np.int64(row[np.uint64(index)])
    last = len(row) - 1  # The weights are zero beyond it.
    low, high = row[np.uint64(min(2 * index, last))], row[np.uint64(min(2 * index + 1, last))]
    return opaque(np.int64(low) & 0xFFFF | np.int64(high) << 16)


@kernel
def int8_tile(inputs: np.ndarray, first: int, panel: np.ndarray) -> tuple[Any, ...]:
    """Return the products of `TILE_ROWS` rows of `inputs` with one panel of `pack_int8`, as float SIMD vectors.

    `inputs` is int8 or, which is quicker, the result of `widen`. Its last row is repeated to fill the tile.
    """
    last = len(inputs) - 1
    x0, x1 = inputs[first], inputs[min(first + 1, last)]
    x2, x3 = inputs[min(first + 2, last)], inputs[min(first + 3, last)]
    s0 = s1 = s2 = s3 = int32_zeros()
    for pair in range(len(panel)):
        address = np.int64(panel.ctypes.data) + 4 * WIDE * pair
        s0, s1 = add_pair_products(s0, address, _pair(x0, pair)), add_pair_products(s1, address, _pair(x1, pair))
        s2, s3 = add_pair_products(s2, address, _pair(x2, pair)), add_pair_products(s3, address, _pair(x3, pair))
    return as_floats(s0), as_floats(s1), as_floats(s2), as_floats(s3)


@kernel
def _multiply(inputs: np.ndarray, panels: np.ndarray, out: np.ndarray) -> None:
    for index, panel in enumerate(panels):
        for first in range(0, len(out), TILE_ROWS):
            for row, sums in enumerate(int8_tile(inputs, first, panel), first):
                if row < len(out):
                    store(out, (row, index * WIDE), sums)


def multiply_packed(pairs: np.ndarray, panels: np.ndarray, n_outputs: int) -> np.ndarray:
    """Return the product of int16 inputs, laid out as by `widen`, with the weights of `pack_int8`, as float32."""
    out = aligned_empty((len(pairs), n_outputs), np.float32)
    _multiply(pairs, panels, out)
    return out


def int8_matmul(inputs: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return `inputs @ weights.T` as float32, for int8 of the shapes (rows, inputs) and (outputs, inputs)."""
    return multiply_packed(widen(inputs), pack_int8(weights), len(weights))
