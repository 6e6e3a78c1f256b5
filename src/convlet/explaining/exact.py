"""Each token's exact share of a score, for the networks that pool one convolution by its maximum.

Once each filter's winning window is known, the score is a sum over tokens: their responses in those windows, their
part in the mean vector, and their n-grams' weights.
"""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from convlet.kernels.jit import kernel
from convlet.kernels.rows import row_products
from convlet.kernels.simd import WIDE
from convlet.model import Model
from convlet.networks.kim import KimNonStatic
from convlet.ops.dense import activated
from convlet.ops.fused.training_kernels import conv_max
from convlet.text.keys import number_distinct


class Winners(NamedTuple):
    """For each text and filter: its activation, and the token at which its window ends, counted in that text."""

    activations: np.ndarray
    ends: np.ndarray


def is_exact(model: Model) -> bool:
    return isinstance(model.network, KimNonStatic) and model.network.is_fused


@kernel
def _credit_windows(
    words: np.ndarray,
    offsets: np.ndarray,
    responses: np.ndarray,
    lag_starts: np.ndarray,
    ends: np.ndarray,
    gains: np.ndarray,
    shares: np.ndarray,
) -> None:
    for text in range(len(offsets) - 1):
        for lag in range(len(lag_starts) - 1):
            for index in range(lag_starts[lag + 1] - lag_starts[lag]):
                token = offsets[text] + ends[text, index] - lag
                if offsets[text] <= token < offsets[text + 1]:
                    shares[token] += gains[text, index] * responses[words[token], lag_starts[lag] + index]


class Trace:
    """Some texts' way through the network."""

    def __init__(self, model: Model, texts: Sequence[str]) -> None:
        network = model.network
        assert isinstance(network, KimNonStatic)
        (ids, keys, _, self.offsets), buffers = model.reader.read(texts)
        self._model, self._filters, self._tokens = model, network.filters, buffers.tokens
        self.spans, arrays = buffers.tokens.spans[: len(ids)], model.arrays
        firsts, self._words = number_distinct(keys)
        ids, unseen = ids[firsts], ids[firsts] < 0
        channels = (
            arrays[name][ids.clip(0)] * arrays[f"{name}.scales"][ids.clip(0), None]
            for name in network.frozen_by_channel
        )
        self._vectors = reduce(np.add, channels)
        self._vectors[unseen] = (
            len(network.frozen_by_channel) * buffers.unseen_vectors(~ids[unseen]) if model.pieces else 0
        )
        self._responses = self._vectors @ arrays["conv.weight"].T
        self._sums, ends = np.empty((2, len(texts), self._filters.count), np.float32)
        ones, blocks = np.ones(max(self._responses.shape), np.float32), self._filters.blocks(WIDE)
        conv_max(self._words, self.offsets, self._responses, ones, ones, blocks, self._sums, ends)
        self._sums += arrays["conv.bias"]
        self.winners = Winners(activated(np, self._sums, network.recipe.activation), ends.astype(np.int32))

    def shares(self, directions: np.ndarray) -> np.ndarray:
        """What each token adds to its text's scores times that text's row of `directions`. Biases belong to none."""
        count, offsets, lengths = self._filters.count, self.offsets, np.diff(self.offsets)
        pulls = directions @ self._model.arrays["output.weight"]
        # A curved activation is taken as the straight line from 0 to where it is.
        rises = self.winners.activations - activated(np, np.zeros(1, np.float32), self._model.network.recipe.activation)
        gains = pulls[:, :count] * rises / (self._sums + (self._sums == 0))
        shares, lags = np.zeros(offsets[-1]), self._filters.lag_starts
        _credit_windows(self._words, offsets, self._responses, lags, self.winners.ends, gains, shares)
        if pulls.shape[1] > count:
            owners, means = np.arange(len(lengths)).repeat(lengths), np.ascontiguousarray(pulls[:, count:])
            shares += row_products(self._vectors, self._words, means, owners) / lengths[owners]
        return shares + (self._model.ngrams.shares(self._tokens, directions) if self._model.ngrams else 0)
