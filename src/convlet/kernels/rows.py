"""Arithmetic on the rows of matrices."""

import numpy as np

from convlet.kernels.jit import float_kernel


@float_kernel
def add_scaled(total: np.ndarray, row: np.ndarray, factor: np.float32) -> None:
    for index in range(len(total)):
        total[index] += factor * np.float32(row[index])


@float_kernel
def _row_products(left: np.ndarray, lefts: np.ndarray, right: np.ndarray, rights: np.ndarray, out: np.ndarray) -> None:
    for index in range(len(out)):
        first, second, total = left[lefts[index]], right[rights[index]], np.float32(0)
        for axis in range(len(second)):
            total += np.float32(first[axis]) * second[axis]
        out[index] = total


def row_products(left: np.ndarray, lefts: np.ndarray, right: np.ndarray, rights: np.ndarray) -> np.ndarray:
    """`left[lefts[i]] @ right[rights[i]]` for each i, without copying the rows."""
    _row_products(left, lefts, right, rights, out := np.empty(len(lefts), np.float32))
    return out
