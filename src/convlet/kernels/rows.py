"""Arithmetic on the rows of matrices."""

import numpy as np

from convlet.kernels.jit import float_kernel


@float_kernel
def add_scaled(total: np.ndarray, row: np.ndarray, factor: np.float32) -> None:
    """Add `factor * row` to `total`, in place."""
    for index in range(len(total)):
        total[index] += factor * np.float32(row[index])


@float_kernel
def _row_products(
    left: np.ndarray, left_rows: np.ndarray, right: np.ndarray, right_rows: np.ndarray, out: np.ndarray
) -> None:
    for index in range(len(out)):
        first, second = left[left_rows[index]], right[right_rows[index]]
        total = np.float32(0)
        for axis in range(len(second)):
            total += np.float32(first[axis]) * second[axis]
        out[index] = total


def row_products(left: np.ndarray, left_rows: np.ndarray, right: np.ndarray, right_rows: np.ndarray) -> np.ndarray:
    """Return `left[left_rows[i]] @ right[right_rows[i]]` for each i, without copying the rows."""
    out = np.empty(len(left_rows), np.float32)
    _row_products(left, left_rows, right, right_rows, out)
    return out
