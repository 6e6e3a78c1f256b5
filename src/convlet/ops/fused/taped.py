"""`FusedOps` for training without PyTorch, whose autograd calls would be a third of such a network's step.

Each value carries its own backward function. That is linear, so a value that is used twice is simply called twice.
"""

from collections.abc import Callable, Mapping
from functools import reduce
from itertools import count
from typing import NamedTuple

import numpy as np

from convlet.ops.dense import activated, activation_derivative
from convlet.ops.flat.primitives import convolution, pooling
from convlet.ops.fused.primitives import conv_max, dropout_mask
from convlet.ops.interface import Filters


class Taped(NamedTuple):
    """One vector per text, of shape (texts, size), and the function that takes its gradient."""

    values: np.ndarray
    backward: Callable[[np.ndarray], None]


class TapedWords(NamedTuple):
    """One vector per token: token t is `values[ids[t]]`. `backward` is None if the vectors are frozen."""

    values: np.ndarray
    backward: Callable[[np.ndarray], None] | None
    ids: np.ndarray


def _elementwise[Value: (Taped, TapedWords)](source: Value, values: np.ndarray, derivative: np.ndarray) -> Value:
    """Return `values`, an elementwise function of `source` with the given derivative."""
    if (backward := source.backward) is None:
        return source._replace(values=values)
    return source._replace(values=values, backward=lambda gradient: backward(gradient * derivative))


class TapedOps:
    """The operations on one batch. Each backward pass adds to `gradients`, for the weights named in `differentiated`.

    In `weights`, a per-word table holds only the batch's distinct words, which `ids` index. Dropout draws the same
    masks as in `AutogradOps`, and is off without a `seed`.
    """

    def __init__(
        self,
        weights: Mapping[str, np.ndarray],
        ids: np.ndarray,
        offsets: np.ndarray,
        seed: int | None,
        differentiated: list[str],
    ) -> None:
        self._weights, self._differentiated = weights, differentiated
        self._ids, self._offsets = ids, offsets
        self._seed, self._draws = seed, count()
        self.gradients: dict[str, np.ndarray] = {}

    def _accumulate(self, name: str, gradient: np.ndarray) -> None:
        if name in self.gradients:
            self.gradients[name] += gradient
        elif name in self._differentiated:
            self.gradients[name] = gradient

    def lookup(self, *names: str) -> TapedWords:
        channels = [name for name in names if name in self._differentiated]

        def backward(gradient: np.ndarray) -> None:
            for index, name in enumerate(channels):
                self._accumulate(name, gradient.copy() if index else gradient)

        vectors = reduce(np.add, (self._weights[name] for name in names))
        return TapedWords(vectors, backward if channels else None, self._ids)

    def conv_max(self, words: TapedWords, name: str, filters: Filters) -> Taped:
        weights, frozen = self._weights[f"{name}.weight"], words.backward is None
        responses, conv_backward = conv_max(
            words.values, weights, ids=words.ids, offsets=self._offsets, filters=filters, frozen=frozen
        )

        def backward(gradient: np.ndarray) -> None:
            grad_words, grad_weights = conv_backward(gradient)
            if words.backward:
                words.backward(grad_words)
            self._accumulate(f"{name}.weight", grad_weights)
            self._accumulate(f"{name}.bias", gradient.sum(axis=0))

        return Taped(responses + self._weights[f"{name}.bias"], backward)

    def average(self, words: TapedWords) -> Taped:
        means, mean_backward = pooling.segment_sum(words.values, ids=words.ids, offsets=self._offsets, average=True)

        def backward(gradient: np.ndarray) -> None:
            if words.backward:
                words.backward(*mean_backward(np.ascontiguousarray(gradient)))

        return Taped(means, backward)

    def activate[Value: (Taped, TapedWords)](self, source: Value, activation: str) -> Value:
        values = activated(np, source.values, activation)
        return _elementwise(source, values, activation_derivative(source.values, values, activation))

    def dropout[Value: (Taped, TapedWords)](self, source: Value, rate: float) -> Value:
        if self._seed is None or not rate:
            return source
        if isinstance(source, TapedWords):
            source = _row_per_token(source)
        mask = dropout_mask(self._seed, next(self._draws), rate, source.values.shape)
        return _elementwise(source, source.values * mask, mask)

    def concat(self, *vectors: Taped) -> Taped:
        def backward(gradient: np.ndarray) -> None:
            for vector in vectors:
                size = vector.values.shape[1]
                vector.backward(gradient[:, :size])
                gradient = gradient[:, size:]

        return Taped(np.concatenate([vector.values for vector in vectors], axis=1), backward)

    def linear(self, vector: Taped, name: str) -> Taped:
        weights = self._weights[f"{name}.weight"]

        def backward(gradient: np.ndarray) -> None:
            vector.backward(gradient @ weights)
            self._accumulate(f"{name}.weight", gradient.T @ vector.values)
            self._accumulate(f"{name}.bias", gradient.sum(axis=0))

        return Taped(vector.values @ weights.T + self._weights[f"{name}.bias"], backward)


def _row_per_token(words: TapedWords) -> TapedWords:
    """Give each token a row of its own, so that two uses of a word can get different masks."""
    tokens, gather_backward = convolution.gather(words.values, ids=words.ids)
    ids = np.arange(len(tokens), dtype=np.int32)
    if (backward := words.backward) is None:
        return TapedWords(tokens, None, ids)
    return TapedWords(tokens, lambda gradient: backward(*gather_backward(gradient)), ids)
