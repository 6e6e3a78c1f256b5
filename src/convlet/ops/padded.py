"""The plain torch back end: padded, masked batches on any device. It is the reference that the kernels must match."""

from collections.abc import Mapping
from functools import reduce
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional

from convlet.ops.interface import Filters
from convlet.ops.torch_vectors import TorchVectorOps


class PaddedOps(TorchVectorOps):
    """One batch: `ids` is (texts, at least 1), and whatever follows a text's `lengths` tokens is ignored.

    A sequence is (texts, tokens, dimensions), with zeros for padding.
    """

    def __init__(self, weights: Mapping[str, Tensor], ids: Tensor, lengths: Tensor, training: bool = False) -> None:
        super().__init__(weights)
        self._ids, self._lengths, self._training = ids, lengths[:, None], training

    def _before(self, ends: Tensor, positions: int) -> Tensor:
        return torch.arange(positions, device=ends.device) < ends

    def lookup(self, *names: str) -> Tensor:
        vectors = reduce(torch.add, (functional.embedding(self._ids, self._weights[name]) for name in names))
        return vectors * self._before(self._lengths, self._ids.shape[1])[:, :, None]

    def conv_max(self, words: Tensor, name: str, filters: Filters) -> Tensor:
        weights, starts = self._weights[f"{name}.weight"], filters.lag_starts.tolist()
        pooled = []
        for bank, width in enumerate(sorted(filters.widths, reverse=True)):
            lags = [weights.narrow(0, start + bank * filters.maps, filters.maps) for start in starts[:width]]
            responses = functional.conv1d(words.transpose(1, 2), torch.stack(lags[::-1], dim=2), padding=width - 1)
            # An empty text keeps one window, of zeros.
            real = self._before((self._lengths + width - 1).clamp(min=1), responses.shape[2])
            pooled.append(responses.masked_fill(~real[:, None], -torch.inf).amax(dim=2))
        return torch.cat(pooled, dim=1) + self._weights[f"{name}.bias"]

    def pool(self, words: Tensor, kind: Literal["average"]) -> Tensor:
        return words.sum(dim=1) / self._lengths.clamp(min=1)

    def dropout(self, vector: Tensor, rate: float) -> Tensor:
        return functional.dropout(vector, rate, self._training)
