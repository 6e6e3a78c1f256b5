"""The CPU training back end: kernels under autograd.

A sequence is one vector per distinct word of the batch. The convolution's matrix product is therefore per word and
not per position, and the gradient comes back for just the rows that the batch used.
"""

from collections.abc import Callable, Mapping
from functools import cache, reduce
from itertools import count
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from convlet.kernels.quantisation import quantise
from convlet.kernels.simd import WIDE
from convlet.ops.flat.base import FlatOps, Ragged
from convlet.ops.flat.primitives import Result
from convlet.ops.flat.primitives.recurrence import scan
from convlet.ops.fused import training_kernels as kernels
from convlet.ops.interface import SCAN_WEIGHTS, Filters

Scaled = tuple[np.ndarray, np.ndarray]  # A matrix, and a scale for each of its rows.

_FEWEST_INT8_DIMENSIONS = 16  # There is nothing to gain below this, and with 1 torch's int8 product is wrong.
_LARGE_LAYER = 100_000  # In weights. Below this, converting to bfloat16 costs more than it saves.


@cache
def processor_has(feature: str) -> bool:
    return bool(torch.cpu.get_capabilities().get(feature))


def _scaled(vectors: np.ndarray, weights: np.ndarray) -> tuple[Scaled, Scaled]:
    """With VNNI, int8 is several times faster than float32, and it is what prediction uses."""
    if vectors.shape[1] < _FEWEST_INT8_DIMENSIONS or not processor_has("avx512_vnni"):
        return (vectors, np.ones(len(vectors), np.float32)), (weights, np.ones(len(weights), np.float32))
    return quantise(vectors), quantise(weights)


def _responses(vectors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    multiply = torch._int_mm if vectors.dtype == np.int8 else torch.mm
    return multiply(torch.from_numpy(vectors), torch.from_numpy(weights.T)).numpy()


def as_array(tensor: Tensor) -> np.ndarray:
    return np.ascontiguousarray(tensor.numpy(force=True))


def conv_max(
    vectors: np.ndarray, weights: np.ndarray, *, ids: np.ndarray, offsets: np.ndarray, filters: Filters, frozen: bool
) -> Result:
    (words, word_scales), (rows, row_scales) = _scaled(vectors, weights)
    out, ends = np.empty((2, len(offsets) - 1, filters.count), np.float32)
    kernels.conv_max(ids, offsets, _responses(words, rows), word_scales, row_scales, filters.blocks(WIDE), out, ends)

    def terms_for(matrix: np.ndarray) -> kernels.Terms:
        most = len(out) * len(rows) + 1
        return np.empty(most, np.int32), np.empty(most, np.float32), np.zeros(len(matrix) + 1, np.int64)

    def backward(gradient: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        by_row, by_word, for_words, for_rows = (
            terms_for(rows),
            terms_for(words),
            *map(np.empty_like, (vectors, weights)),
        )
        if len(ids):
            kernels.list_winners(ids, offsets, filters.lag_starts, ends.T.copy(), gradient.T.copy(), by_row)
        kernels.add_terms(by_row, words, word_scales, for_rows)
        if not frozen:
            kernels.transpose(by_row, by_word)
            kernels.add_terms(by_word, rows, row_scales, for_words)
        return for_words, for_rows

    return out, backward


def dropout_mask(seed: int, draw: int, rate: float, shape: tuple[int, ...]) -> np.ndarray:
    mask = np.empty(shape, np.float32)
    kernels.dropout_mask(hash((seed, draw)) % 2**32, rate, mask.ravel())
    return mask


class _Primitive(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, primitive: Callable[..., Result], options: dict[str, Any], *inputs: Tensor) -> Tensor:
        out, context.backward = primitive(*map(as_array, inputs), **options)
        return torch.from_numpy(out)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, *map(torch.from_numpy, context.backward(as_array(gradient)))


class AutogradOps(FlatOps):
    """One batch. In `weights`, a per-word table holds only the batch's distinct words, which `ids` index.

    Dropout is off without a `seed`.
    """

    def __init__(
        self,
        weights: Mapping[str, Tensor],
        ids: np.ndarray,
        offsets: np.ndarray,
        depths: np.ndarray,
        row_features: np.ndarray | None,
        seed: int | None,
    ) -> None:
        super().__init__(
            torch, weights, offsets, depths, None if row_features is None else torch.from_numpy(row_features)
        )
        self._ids, self._seed, self._draws = ids, seed, count()

    def _run(self, primitive: Callable[..., Result], *arrays: Tensor, **options: Any) -> Tensor:
        return _Primitive.apply(primitive, options, *arrays)

    def _scan(self, inputs: Tensor, name: str, **options: Any) -> Tensor:
        return self._run(scan, inputs, *(self._weights[f"{name}.{part}"] for part in SCAN_WEIGHTS), **options)

    def _product(self, rows: Tensor, name: str, first: int = 0, biased: bool = True) -> Tensor:
        weights, biases = self._weights[f"{name}.weight"], self._weights[f"{name}.bias"] if biased else None
        if weights.shape[1] > rows.shape[1]:
            weights = weights[:, first : first + rows.shape[1]]
        if weights.numel() < _LARGE_LAYER or not processor_has("avx512_bf16"):
            return functional.linear(rows, weights, biases)
        product = functional.linear(rows.bfloat16(), weights.bfloat16()).float()
        return product if biases is None else product + biases

    def lookup(self, *names: str) -> Ragged:
        return Ragged(reduce(torch.add, (self._weights[name] for name in names)), self._offsets, self._ids)

    def conv_max(self, words: Ragged, name: str, filters: Filters) -> Tensor:
        batch = {"ids": words.places, "offsets": words.offsets, "frozen": not words.rows.requires_grad}
        responses = self._run(conv_max, words.rows, self._weights[f"{name}.weight"], filters=filters, **batch)
        return responses + self._weights[f"{name}.bias"]

    def dropout(self, values: Any, rate: float) -> Any:
        if self._seed is None or not rate:
            return values
        if isinstance(values, Ragged):
            return Ragged(self.dropout(self._tokens(values), rate), values.offsets)
        return values * torch.from_numpy(dropout_mask(self._seed, next(self._draws), rate, values.shape))
