"""`FusedOps` for training, without autograd, whose calls would be a third of such a network's step.

In these networks each vector is used once, so it can simply carry its own way back.
"""

from collections.abc import Callable, Mapping
from functools import reduce
from itertools import accumulate, count
from typing import NamedTuple

import numpy as np

from convlet.ops.flat.primitives import pooling
from convlet.ops.interface import Filters
from convlet.ops.torch.autograd import conv_max, dropout_mask


class Taped(NamedTuple):
    """`back` takes the gradient of `values`."""

    values: np.ndarray
    back: Callable[[np.ndarray], None]


class TapedOps:
    """As `AutogradOps`, for ReLU and without dropout on the words. Going back adds to `gradients` those `wanted`."""

    def __init__(
        self, weights: Mapping[str, np.ndarray], ids: np.ndarray, offsets: np.ndarray, seed: int, wanted: list[str]
    ) -> None:
        self._weights, self._ids, self._offsets, self._wanted = weights, ids, offsets, wanted
        self._seed, self._draws, self._words_learn = seed, count(), False
        self.gradients: dict[str, np.ndarray] = {}

    def _add(self, name: str, gradient: np.ndarray) -> None:
        if name in self.gradients:
            self.gradients[name] += gradient
        elif name in self._wanted:
            self.gradients[name] = gradient

    def lookup(self, *names: str) -> Taped:
        learning = [name for name in names if name in self._wanted]
        self._words_learn = bool(learning)

        def back(gradient: np.ndarray) -> None:
            for place, name in enumerate(learning):
                self._add(name, gradient.copy() if place else gradient)

        return Taped(reduce(np.add, (self._weights[name] for name in names)), back)

    def conv_max(self, words: Taped, name: str, filters: Filters) -> Taped:
        batch = {"ids": self._ids, "offsets": self._offsets}
        weights, frozen = self._weights[f"{name}.weight"], not self._words_learn
        responses, backward = conv_max(words.values, weights, filters=filters, frozen=frozen, **batch)

        def back(gradient: np.ndarray) -> None:
            for_words, for_weights = backward(gradient)
            words.back(for_words)
            self._add(f"{name}.weight", for_weights)
            self._add(f"{name}.bias", gradient.sum(axis=0))

        return Taped(responses + self._weights[f"{name}.bias"], back)

    def average(self, words: Taped) -> Taped:
        means, backward = pooling.total(words.values, ids=self._ids, bounds=self._offsets, average=True)
        return Taped(means, lambda gradient: words.back(*backward(np.ascontiguousarray(gradient))))

    def _times(self, vector: Taped, factors: np.ndarray) -> Taped:
        return Taped(vector.values * factors, lambda gradient: vector.back(gradient * factors))

    def activate(self, vector: Taped, kind: str) -> Taped:
        assert kind == "relu"
        return self._times(vector, vector.values > 0)

    def dropout(self, vector: Taped, rate: float) -> Taped:
        if not rate:
            return vector
        return self._times(vector, dropout_mask(self._seed, next(self._draws), rate, vector.values.shape))

    def concat(self, *vectors: Taped) -> Taped:
        def back(gradient: np.ndarray) -> None:
            for vector, end in zip(vectors, accumulate(own.values.shape[1] for own in vectors), strict=True):
                vector.back(gradient[:, end - vector.values.shape[1] : end])

        return Taped(np.concatenate([vector.values for vector in vectors], axis=1), back)

    def linear(self, vector: Taped, name: str) -> Taped:
        weights = self._weights[f"{name}.weight"]

        def back(gradient: np.ndarray) -> None:
            vector.back(gradient @ weights)
            self._add(f"{name}.weight", gradient.T @ vector.values)
            self._add(f"{name}.bias", gradient.sum(axis=0))

        return Taped(vector.values @ weights.T + self._weights[f"{name}.bias"], back)
