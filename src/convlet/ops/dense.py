"""The operations on one vector per text, which read the same in NumPy and in torch."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from convlet.ops.tree_order import composition_rounds
from convlet.text.hypernyms import PER_NOUN


def activated(library: Any, x: Any, activation: str) -> Any:
    """Return one of `ACTIVATIONS` of `x`. `library` is the module `numpy` or `torch`."""
    match activation:
        case "relu":
            return np.maximum(x, 0) if library is np else x.relu()
        case "tanh":
            return library.tanh(x)
        case "sigmoid":
            return 0.5 + 0.5 * library.tanh(0.5 * x)
        case "cube":
            return x * x * x
        case "tanh-cube":  # Pei, Ge and Chang 2015.
            return library.tanh(x * x * x + x)
    return x


def activation_derivative(x: np.ndarray, y: np.ndarray, activation: str) -> np.ndarray:
    """Return the derivative of `activated` at `x`, where its value is `y`."""
    match activation:
        case "relu":
            return x > 0
        case "tanh":
            return 1 - y * y
        case "sigmoid":
            return y * (1 - y)
        case "cube":
            return 3 * x * x
        case "tanh-cube":
            return (1 - y * y) * (3 * x * x + 1)
    return np.ones_like(x)


class DenseOps(ABC):
    """The part of `Ops` that works on arrays of shape (texts, size). `library` is the module `numpy` or `torch`."""

    def __init__(self, library: Any, weights: Mapping[str, Any], row_features: Any) -> None:
        self._library, self._weights, self._row_features = library, weights, row_features

    @abstractmethod
    def _product(self, rows: Any, name: str, first: int = 0, biased: bool = True) -> Any:
        """Return `rows @ weights[:, first : first + rows.shape[-1]].T` for a layer, plus its bias if `biased`."""

    def linear(self, vector: Any, name: str) -> Any:
        return self._product(vector, name)

    def bilinear(self, vector: Any, name: str) -> Any:
        products, size = self._product(vector, name, biased=False), vector.shape[1]
        return (products.reshape(len(vector), products.shape[1] // size, size) * vector[:, None]).sum(axis=2)

    def concat(self, *vectors: Any) -> Any:
        return self._library.concatenate(vectors, axis=1) if len(vectors) > 1 else vectors[0]

    def add(self, first: Any, second: Any) -> Any:
        return first + second

    def compare(self, first: Any, second: Any) -> Any:
        return self.concat(first * second, abs(first - second))

    def deinterleave(self, vectors: Any, count: int) -> list[Any]:
        return [vectors[index::count] for index in range(count)]

    def row_features(self) -> Any:
        return self._row_features

    def _integer_features(self, columns: slice) -> Any:
        return self._library.asarray(self._row_features[:, columns], dtype=self._library.int64)

    def hypernyms(self, name: str) -> Any:
        table, ids = self._weights[name], self._integer_features(slice(4, None))
        return table[ids.reshape(-1, 2, PER_NOUN)].sum(axis=2).reshape(-1, 2 * table.shape[1])

    def _roots(self, leaves: Any, depths: np.ndarray, offsets: np.ndarray, compose: Callable[[Any], Any]) -> Any:
        """Return the root of each text's tree, of shape (texts, size), from leaves of shape (tokens, size)."""
        rounds, roots = composition_rounds(depths, offsets)
        # The last row stays zero, as the root of an empty text.
        inner = self._library.zeros((len(leaves) + 1, leaves.shape[1]), dtype=leaves.dtype, device=leaves.device)
        nodes = self._library.concatenate([leaves, inner])
        for parents, children in rounds:
            nodes[parents] = compose(nodes[children].reshape(len(parents), -1))
        return nodes[roots]
