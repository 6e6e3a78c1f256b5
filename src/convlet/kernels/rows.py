"""Arithmetic on the rows of matrices."""

import numpy as np

from convlet.kernels.jit import float_kernel


@float_kernel
def add_scaled(total: np.ndarray, row: np.ndarray, factor: np.float32) -> None:
    """Add `factor * row` to `total`, in place."""
    for index in range(len(total)):
        total[index] += factor * np.float32(row[index])
