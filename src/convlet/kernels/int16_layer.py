"""A dense layer in 16-bit fixed point. x86 multiplies twice as many of those at a time as it does floats.

Each row of weights and of inputs is scaled to the norm `NORM`. So no element leaves int16 and, by the Cauchy-Schwarz
inequality, no sum leaves int32. An output's error is about 1e-5 of the product of the two rows' norms.
"""

from typing import NamedTuple

import numpy as np

from convlet.kernels.int8_matmul import TILE_ROWS, int8_tile, pack_int8
from convlet.kernels.jit import Step, bind, kernel
from convlet.kernels.simd import WIDE, first_element, horizontal_sums, multiply_add, zeros
from convlet.kernels.simd_memory import load, load_unmasked, store, store_rounded
from convlet.support.arrays import aligned_empty, round_up

NORM = 32_000
MIN_OUTPUTS = 13  # With fewer, rounding the inputs takes longer than it saves.
_STEP = 32  # Inputs at a time. It is the same on every processor, and so is the sum of their squares.


def steps_for(weights: np.ndarray) -> np.ndarray:
    """Return the quantisation step of each row of weights."""
    return (np.linalg.norm(weights.astype(np.float64), axis=1) / NORM).clip(1e-30).astype(np.float32)


@kernel
def _round_row(inputs: np.ndarray, rounded: np.ndarray) -> np.float32:
    """Write the inputs in units of the step that is returned."""
    squares = zeros(_STEP)
    for column in range(0, len(inputs), _STEP):
        values = load(inputs, (column,), _STEP)
        squares = multiply_add(values, values, squares)
    step = max(np.sqrt(first_element(horizontal_sums((squares,)))), np.float32(1e-15)) / np.float32(NORM)
    for column in range(0, len(inputs), _STEP):
        store_rounded(rounded, (column,), load(inputs, (column,), _STEP) * (np.float32(1) / step))
    return step


@kernel
def linear_int16(
    inputs: np.ndarray,
    panels: np.ndarray,
    affine: np.ndarray,
    rounded: np.ndarray,
    pairs: np.ndarray,
    steps: np.ndarray,
    out: np.ndarray,
    first_column: int,
    rows: int,
) -> None:
    """`pairs` is `rounded` as int32. `affine` holds each output's step and bias, and then padding."""
    n_outputs = affine.shape[1] - WIDE
    for row in range(rows):
        steps[row] = _round_row(inputs[row], rounded[row])
    for index, panel in enumerate(panels):
        column = index * WIDE
        for first in range(0, rows, TILE_ROWS):
            for row, sums in enumerate(int8_tile(pairs[:rows], first, panel), first):
                if row < rows:
                    factors = load_unmasked(affine, (0, column), WIDE) * steps[row]
                    outputs = multiply_add(sums, factors, load_unmasked(affine, (1, column), WIDE))
                    store(out[row, first_column : first_column + n_outputs], (column,), outputs)


def _buffers_for(inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rounded = aligned_empty((len(inputs), round_up(inputs.shape[1], _STEP)), np.int16)
    return rounded, rounded.view(np.int32), np.empty(len(inputs), np.float32)


class Int16Layer(NamedTuple):
    panels: np.ndarray
    affine: np.ndarray

    @staticmethod
    def of(weights: np.ndarray, biases: np.ndarray, steps: np.ndarray) -> "Int16Layer":
        """Return the layer for weights of shape (outputs, inputs), with steps no smaller than those of `steps_for`."""
        rounded = np.rint(weights / steps[:, None]).clip(-NORM, NORM).astype(np.int16)
        return Int16Layer(pack_int8(rounded), np.pad([steps, biases], ((0, 0), (0, WIDE))))

    def apply(self, inputs: np.ndarray) -> np.ndarray:
        """Return the outputs, of shape (rows, outputs), for inputs of shape (rows, inputs)."""
        out = aligned_empty((len(inputs), self.affine.shape[1] - WIDE), np.float32)
        linear_int16(np.ascontiguousarray(inputs), *self, *_buffers_for(inputs), out, 0, len(out))
        return out

    def step(self, inputs: np.ndarray, out: np.ndarray, column: int) -> Step:
        """Return a step that writes the outputs for so many rows of `inputs` to `out[:, column:]`."""
        return bind(linear_int16, inputs, *self, *_buffers_for(inputs), out, column)
