"""Symmetric int8 quantisation, with one scale for each row."""

from typing import NamedTuple

import numpy as np

from convlet.kernels.jit import kernel


class Quantised(NamedTuple):
    """A matrix as int8 `values` of shape (rows, columns), times float32 `scales` of shape (rows,)."""

    values: np.ndarray
    scales: np.ndarray

    def dequantised(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return the chosen rows as float32."""
        return self.values[rows] * self.scales[rows, None]

    def select(self, rows: np.ndarray | slice) -> "Quantised":
        return Quantised(self.values[rows], self.scales[rows])


@kernel
def _to_int8(value: np.float32) -> np.int8:
    return np.int8(np.int32(np.rint(min(max(value, np.float32(-127)), np.float32(127)))))


@kernel
def _quantise(matrix: np.ndarray, values: np.ndarray, scales: np.ndarray) -> None:
    for index in range(len(matrix)):
        row, out = matrix[index], values[index]
        bits, max_bits = row.view(np.int32), np.int32(0)
        # Without their signs, floats sort as their bits do. That vectorises, and keeps a NaN.
        for axis in range(len(row)):
            max_bits = max(max_bits, np.int32(bits[axis] & 0x7FFFFFFF))
        scales.view(np.int32)[index] = max_bits
        scales[index] /= np.float32(127)
        inverse_scale = np.float32(1) / max(scales[index], np.float32(1e-30))
        for axis in range(len(row)):
            out[axis] = _to_int8(row[axis] * inverse_scale)


def quantise(matrix: np.ndarray) -> Quantised:
    """Return int8 values and one float32 scale per row, whose product is close to `matrix`."""
    values, scales = np.empty(matrix.shape, np.int8), np.empty(len(matrix), np.float32)
    _quantise(np.ascontiguousarray(matrix, np.float32), values, scales)
    return Quantised(values, scales)
