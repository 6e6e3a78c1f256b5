"""Each token's exact share of a score, for the networks that pool one convolution by its maximum.

Once each filter's winning window is known, the score is a sum over tokens: their responses in those windows, their
part in the mean vector, and their n-grams' weights.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from convlet.networks.kim import KimNonStatic
from convlet.ops.autograd_kernels import conv_max
from convlet.ops.dense import activated
from convlet.runtime import Model
from convlet.support.lanes import WIDE
from convlet.text.keys import number_distinct


class Winners(NamedTuple):
    """For each text and filter: its activation, and the token at which its window ends, counted in that text."""

    activations: np.ndarray
    ends: np.ndarray


def is_exact(model: Model) -> bool:
    return isinstance(model.network, KimNonStatic) and model.network.is_fused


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
        self._vectors = np.sum(
            [
                arrays[name][ids.clip(0)] * arrays[f"{name}.scales"][ids.clip(0), None]
                for name in network.frozen_by_channel
            ],
            axis=0,
        )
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
        gains = pulls[:, :count] * np.divide(rises, self._sums, out=np.zeros_like(rises), where=self._sums != 0)
        shares = np.zeros(offsets[-1])
        for lag, (first, last) in enumerate(zip(self._filters.lag_starts, self._filters.lag_starts[1:], strict=False)):
            places = self.winners.ends[:, : last - first] - lag
            texts, filters = np.nonzero((places >= 0) & (places < lengths[:, None]) & (gains[:, : last - first] != 0))
            tokens = offsets[texts] + places[texts, filters]
            amounts = gains[texts, filters] * self._responses[self._words[tokens], first + filters]
            shares += np.bincount(tokens, amounts, len(shares))
        if pulls.shape[1] > count:
            owners = np.arange(len(lengths)).repeat(lengths)
            shares += np.einsum("ij,ij->i", self._vectors[self._words], pulls[owners, count:]) / lengths[owners]
        return shares + (self._model.ngrams.shares(self._tokens, directions) if self._model.ngrams else 0)
