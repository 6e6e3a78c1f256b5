"""A matrix product in which each number is one sum in a fixed order. BLAS rounds a row differently in each batch."""

from typing import NamedTuple

import numpy as np

from convlet.kernels.jit import kernel
from convlet.kernels.simd import WIDE, load, multiply_add, store
from convlet.support.arrays import aligned_empty, round_up


class Layer(NamedTuple):
    """A weight matrix cut into panels of shape (inputs, WIDE), each of which stays in the cache while it is used."""

    panels: np.ndarray
    biases: np.ndarray

    @staticmethod
    def of(weights: np.ndarray, biases: np.ndarray | None = None) -> "Layer":
        """From weights of shape (outputs, inputs)."""
        outputs, inputs = weights.shape
        padded = np.zeros((round_up(outputs, WIDE), inputs), np.float32)
        padded[:outputs] = weights
        panels = aligned_empty((len(padded) // WIDE, inputs, WIDE), np.float32)
        panels[:] = padded.reshape(-1, WIDE, inputs).transpose(0, 2, 1)
        return Layer(panels, np.zeros(outputs, np.float32) if biases is None else biases)

    def apply(self, inputs: np.ndarray) -> np.ndarray:
        out = aligned_empty((len(inputs), len(self.biases)), np.float32)
        multiply(np.ascontiguousarray(inputs), *self, out, len(out))
        return out


@kernel
def multiply(inputs: np.ndarray, panels: np.ndarray, biases: np.ndarray, out: np.ndarray, rows: int) -> None:
    """Multiply the leading columns of `inputs`. Four rows share each read of the weights, and the last row stands in
    for any that are missing."""
    for block in range(0, rows, 64):
        for panel in range(len(panels)):
            column = panel * WIDE
            for first in range(block, min(block + 64, rows), 4):
                second, third, fourth = min(first + 1, rows - 1), min(first + 2, rows - 1), min(first + 3, rows - 1)
                x0, x1, x2, x3 = inputs[first], inputs[second], inputs[third], inputs[fourth]
                s0 = s1 = s2 = s3 = load(biases, (column,), WIDE)
                for axis in range(panels.shape[1]):
                    weights = load(panels, (panel, axis, 0), WIDE)
                    s0, s1 = multiply_add(x0[axis], weights, s0), multiply_add(x1[axis], weights, s1)
                    s2, s3 = multiply_add(x2[axis], weights, s2), multiply_add(x3[axis], weights, s3)
                store(out, (first, column), s0)
                store(out, (second, column), s1)
                store(out, (third, column), s2)
                store(out, (fourth, column), s3)
