"""The CPU training back end: kernels under autograd.

A sequence is one vector per distinct word of the batch. The convolution's matrix product is therefore per word and
not per position, and the gradient comes back for just the rows that the batch used.
"""

from collections.abc import Mapping
from functools import cache, reduce
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from convlet.ops import autograd_kernels as kernels
from convlet.ops.interface import Filters
from convlet.ops.torch_vectors import TorchVectorOps
from convlet.support.arrays import aligned_empty, quantise, round_up

_LANES = 64
_FEWEST_INT8_DIMENSIONS = 16  # There is nothing to gain below this, and with 1 torch's int8 product is wrong.
_LARGE_LAYER = 100_000  # In weights. Below this, converting to bfloat16 costs more than it saves.


@cache
def processor_has(feature: str) -> bool:
    return bool(torch.cpu.get_capabilities().get(feature))


def _responses(vectors: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`vectors @ weights.T`, as a table and the scales of its rows and columns.

    With VNNI, int8 is several times faster than float32, and it is what prediction uses.
    """
    if vectors.shape[1] < _FEWEST_INT8_DIMENSIONS or not processor_has("avx512_vnni"):
        table = torch.from_numpy(vectors) @ torch.from_numpy(weights).T
        return table.numpy(), np.ones(len(vectors), np.float32), np.ones(len(weights), np.float32)
    (vectors, word_scales), (weights, row_scales) = quantise(vectors), quantise(weights)
    return torch._int_mm(torch.from_numpy(vectors), torch.from_numpy(weights.T)).numpy(), word_scales, row_scales


def as_array(tensor: Tensor) -> np.ndarray:
    return np.ascontiguousarray(tensor.numpy(force=True))


class _ConvMax(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, vectors: Tensor, weights: Tensor, ids: np.ndarray, offsets: np.ndarray, filters: Filters
    ) -> Tensor:
        arrays = as_array(vectors), as_array(weights)
        out = np.empty((len(offsets) - 1, filters.count), np.float32)
        ends = np.empty(out.shape, np.int32)
        sums = np.empty((len(filters.lag_starts), filters.count), np.float32)
        kernels.conv_max(ids, offsets, *_responses(*arrays), filters.lag_starts, sums, out, ends)
        context.saved = ids, offsets, filters.lag_starts, ends, *arrays
        return torch.from_numpy(out)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        ids, offsets, lag_starts, ends, vectors, weights = context.saved
        count, dimensions = vectors.shape
        space = aligned_empty((count + 1, 2, round_up(dimensions, _LANES)), np.float32)
        space.fill(0)
        words, rows = space[:count], space[count]
        words[:, 0, :dimensions] = vectors
        for_weights, texts, wanted = np.empty_like(weights), np.empty(len(ends), np.int64), context.needs_input_grad[0]
        kernels.conv_max_backward(
            ids, offsets, lag_starts, ends, as_array(gradient), weights, words, rows, texts, wanted, for_weights
        )
        return torch.from_numpy(words[:, 1, :dimensions]), torch.from_numpy(for_weights), None, None, None


class _Average(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, vectors: Tensor, ids: np.ndarray, offsets: np.ndarray) -> Tensor:
        out = np.zeros((len(offsets) - 1, vectors.shape[1]), np.float32)
        kernels.average(ids, offsets, as_array(vectors), out, False)
        context.saved = ids, offsets, vectors.shape
        return torch.from_numpy(out)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        ids, offsets, shape = context.saved
        for_vectors = np.zeros(shape, np.float32)
        kernels.average(ids, offsets, for_vectors, as_array(gradient), True)
        return torch.from_numpy(for_vectors), None, None


class AutogradOps(TorchVectorOps):
    """One batch. In `weights`, a per-word table holds only the batch's distinct words, which `ids` index.

    Dropout draws from `random`, and is off without it.
    """

    def __init__(
        self, weights: Mapping[str, Tensor], ids: np.ndarray, offsets: np.ndarray, random: np.random.Generator | None
    ) -> None:
        super().__init__(weights)
        self._ids, self._offsets, self._random = ids, offsets, random

    def lookup(self, *names: str) -> Tensor:
        return reduce(torch.add, (self._weights[name] for name in names))

    def conv_max(self, words: Tensor, name: str, filters: Filters) -> Tensor:
        responses = _ConvMax.apply(words, self._weights[f"{name}.weight"], self._ids, self._offsets, filters)
        return responses + self._weights[f"{name}.bias"]

    def pool(self, words: Tensor, kind: Literal["average"]) -> Tensor:
        return _Average.apply(words, self._ids, self._offsets)

    def linear(self, vector: Tensor, name: str) -> Tensor:
        weights = self._weights[f"{name}.weight"]
        if weights.numel() < _LARGE_LAYER or not processor_has("avx512_bf16"):
            return super().linear(vector, name)
        return torch.nn.functional.linear(vector.bfloat16(), weights.bfloat16()).float() + self._weights[f"{name}.bias"]

    def dropout(self, vector: Tensor, rate: float) -> Tensor:
        if self._random is None or not rate:
            return vector
        mask = np.empty(vector.numel(), np.float32)
        kernels.dropout_mask(int(self._random.random() * 2**32), rate, mask)
        return vector * torch.from_numpy(mask.reshape(vector.shape))
