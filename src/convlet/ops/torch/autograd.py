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

from convlet.ops.flat.base import FlatOps, Ragged
from convlet.ops.flat.primitives import Result
from convlet.ops.flat.primitives.recurrence import scan
from convlet.ops.fused.primitives import conv_max, dropout_mask
from convlet.ops.interface import SCAN_WEIGHTS, Filters

_MIN_BFLOAT16_WEIGHTS = 100_000  # In a smaller layer, converting to bfloat16 costs more than it saves.


@cache
def processor_has(feature: str) -> bool:
    return bool(torch.cpu.get_capabilities().get(feature))


def as_array(tensor: Tensor) -> np.ndarray:
    return np.ascontiguousarray(tensor.numpy(force=True))


class _Primitive(torch.autograd.Function):
    """An autograd node that runs a NumPy primitive and its backward function."""

    @staticmethod
    def forward(context: Any, primitive: Callable[..., Result], options: dict[str, Any], *inputs: Tensor) -> Tensor:
        out, context.backward = primitive(*map(as_array, inputs), **options)
        return torch.from_numpy(out)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, *map(torch.from_numpy, context.backward(as_array(gradient)))


class AutogradOps(FlatOps):
    """The operations on one batch, without dropout if there is no `seed`.

    In `weights`, a per-word table holds only the batch's distinct words, which `ids` index.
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
        features = None if row_features is None else torch.from_numpy(row_features)
        super().__init__(torch, weights, offsets, depths, features)
        self._ids, self._seed, self._draws = ids, seed, count()

    def _run(self, primitive: Callable[..., Result], *arrays: Tensor, **options: Any) -> Tensor:
        return _Primitive.apply(primitive, options, *arrays)

    def _scan(self, inputs: Tensor, name: str, **options: Any) -> Tensor:
        return self._run(scan, inputs, *(self._weights[f"{name}.{part}"] for part in SCAN_WEIGHTS), **options)

    def _product(self, rows: Tensor, name: str, first: int = 0, biased: bool = True) -> Tensor:
        weights = self._weights[f"{name}.weight"]
        biases = self._weights[f"{name}.bias"] if biased else None
        if weights.shape[1] > rows.shape[1]:
            weights = weights[:, first : first + rows.shape[1]]
        if weights.numel() < _MIN_BFLOAT16_WEIGHTS or not processor_has("avx512_bf16"):
            return functional.linear(rows, weights, biases)
        product = functional.linear(rows.bfloat16(), weights.bfloat16()).float()
        return product if biases is None else product + biases

    def lookup(self, *names: str) -> Ragged:
        return Ragged(reduce(torch.add, (self._weights[name] for name in names)), self._offsets, self._ids)

    def conv_max(self, words: Ragged, name: str, filters: Filters) -> Tensor:
        batch = {"ids": words.token_ids, "offsets": words.offsets, "frozen": not words.rows.requires_grad}
        responses = self._run(conv_max, words.rows, self._weights[f"{name}.weight"], filters=filters, **batch)
        return responses + self._weights[f"{name}.bias"]

    def dropout(self, values: Any, rate: float) -> Any:
        if self._seed is None or not rate:
            return values
        if isinstance(values, Ragged):
            return Ragged(self.dropout(self._tokens(values), rate), values.offsets)
        return values * torch.from_numpy(dropout_mask(self._seed, next(self._draws), rate, values.shape))
