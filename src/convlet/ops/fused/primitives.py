"""The training operations that `TapedOps` and `AutogradOps` share, on NumPy arrays."""

import numpy as np

from convlet.kernels.int8_matmul import int8_matmul
from convlet.kernels.quantisation import quantise
from convlet.kernels.simd import HAS_AVX2
from convlet.ops.flat.primitives import Result
from convlet.ops.fused import training_kernels as kernels
from convlet.ops.interface import Filters

ScaledRows = tuple[np.ndarray, np.ndarray]  # A matrix of shape (rows, dimensions) and its scales, of shape (rows,).

_MIN_INT8_DIMENSIONS = 64  # Below this, quantising takes longer than it saves.


def uses_int8(dimensions: int) -> bool:
    """Return whether int8 is the quicker product. Only x86 has the instruction that makes it so."""
    return HAS_AVX2 and dimensions >= _MIN_INT8_DIMENSIONS


def _responses(vectors: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, ScaledRows, ScaledRows]:
    """Return the product of shape (words, rows of weights) before scaling, and the two operands that gave it."""
    if uses_int8(vectors.shape[1]):
        words, rows = quantise(vectors), quantise(weights)
        return int8_matmul(words.values, rows.values), words, rows
    word_scales, row_scales = np.ones(len(vectors), np.float32), np.ones(len(weights), np.float32)
    return vectors @ weights.T, (vectors, word_scales), (weights, row_scales)


def _empty_sparse(rows: int, capacity: int) -> kernels.SparseMatrix:
    return np.empty(capacity, np.int32), np.empty(capacity, np.float32), np.zeros(rows + 1, np.int64)


def conv_max(
    vectors: np.ndarray, weights: np.ndarray, *, ids: np.ndarray, offsets: np.ndarray, filters: Filters, frozen: bool
) -> Result:
    """Return each filter's largest response in each text, of shape (texts, filters), and the backward function.

    `vectors` is (words, dimensions) and `weights` is (rows, dimensions). In int8, the gradients are those at the
    dequantised values (a straight-through estimate). If the words are `frozen`, their gradient is not computed.
    """
    responses, (words, word_scales), (rows, row_scales) = _responses(vectors, weights)
    out, window_ends = np.empty((2, len(offsets) - 1, filters.count), np.float32)
    kernels.conv_max(ids, offsets, responses, word_scales, row_scales, filters.blocks(kernels.BLOCK), out, window_ends)

    def backward(gradient: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        capacity = len(out) * len(rows) + 1  # The kernel writes one entry ahead.
        by_row = _empty_sparse(len(rows), capacity)
        if len(ids):
            kernels.response_gradient(ids, offsets, filters.lag_starts, window_ends.T.copy(), gradient.T.copy(), by_row)
        grad_vectors, grad_weights = np.empty_like(vectors), np.empty_like(weights)
        kernels.sparse_matmul(by_row, words, word_scales, grad_weights)
        if not frozen:
            by_word = _empty_sparse(len(words), capacity)
            kernels.transpose(by_row, by_word)
            kernels.sparse_matmul(by_word, rows, row_scales, grad_vectors)
        return grad_vectors, grad_weights

    return out, backward


def dropout_mask(seed: int, draw: int, rate: float, shape: tuple[int, ...]) -> np.ndarray:
    """Return mask number `draw` of a seed: 0 with probability `rate`, and otherwise 1 / (1 - rate)."""
    mask = np.empty(shape, np.float32)
    kernels.fill_dropout_mask(hash((seed, draw)) % 2**32, rate, mask.ravel())
    return mask
