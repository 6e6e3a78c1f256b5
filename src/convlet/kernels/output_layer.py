"""The output layer in prediction, which has many inputs and may have few outputs."""

from typing import Any

import numpy as np

from convlet.kernels.jit import kernel, opaque
from convlet.kernels.simd import (
    NARROW,
    horizontal_sums,
    load,
    multiply_add,
    store,
    zeros,
)
from convlet.support.arrays import as_table

_BLOCK_TEXTS = 16


def panels_of(weights: np.ndarray) -> np.ndarray:
    """From (outputs, inputs) to (outputs / 4, inputs / `NARROW`, 4, `NARROW`), with zeros to fill them."""
    padded = np.pad(weights, ((0, -len(weights) % 4), (0, -weights.shape[1] % NARROW)))
    return as_table(padded.reshape(len(padded) // 4, 4, -1, NARROW).transpose(0, 2, 1, 3))


@kernel
def _four_sums(inputs: np.ndarray, text: int, axis: int, weights: tuple[Any, ...], sums: tuple[Any, ...]) -> Any:
    x, (w0, w1, w2, w3), (s0, s1, s2, s3) = load(inputs, (text, axis), NARROW), weights, sums
    return multiply_add(x, w0, s0), multiply_add(x, w1, s1), multiply_add(x, w2, s2), multiply_add(x, w3, s3)


@kernel
def _write_four(sums: tuple[Any, ...], first: int, biases: np.ndarray, result: np.ndarray) -> None:
    total = horizontal_sums(sums)
    store(result[: len(biases)], (first,), total + load(biases, (first,), total))


@kernel
def linear(
    inputs: np.ndarray, panels: np.ndarray, biases: np.ndarray, out: np.ndarray, column: int, texts: int
) -> None:
    """A BLAS product would round a text differently in different batches. Four outputs share each read of an input, and
    four texts each read of the weights, which are as `panels_of` lays them out."""
    for block in range(0, texts, _BLOCK_TEXTS):
        end = min(block + _BLOCK_TEXTS, texts)
        for number, panel in enumerate(panels):
            for text in range(block, end, 4):
                is_alone, none = text + 1 == end, zeros(NARROW)
                second, third, fourth = min(text + 1, end - 1), min(text + 2, end - 1), min(text + 3, end - 1)
                a = b = c = d = none, none, none, none
                for step in range(len(panel)):
                    axis = opaque(step) * NARROW
                    w = load(panel, (step, 0, 0), NARROW), load(panel, (step, 1, 0), NARROW)
                    four = (*w, load(panel, (step, 2, 0), NARROW), load(panel, (step, 3, 0), NARROW))
                    a = _four_sums(inputs, text, axis, four, a)
                    if not is_alone:
                        b, c = _four_sums(inputs, second, axis, four, b), _four_sums(inputs, third, axis, four, c)
                        d = _four_sums(inputs, fourth, axis, four, d)
                if not is_alone:
                    _write_four(b, 4 * number, biases, out[second, column:])
                    _write_four(c, 4 * number, biases, out[third, column:])
                    _write_four(d, 4 * number, biases, out[fourth, column:])
                _write_four(a, 4 * number, biases, out[text, column:])
