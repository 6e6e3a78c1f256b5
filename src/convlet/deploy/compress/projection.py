"""Word vectors in fewer dimensions, for the networks whose every use of them is linear."""

import numpy as np

from convlet.kernels.quantisation import quantise
from convlet.model import Model
from convlet.networks.kim import KimNonStatic
from convlet.text.pieces import prefix_of


def _root(gram: np.ndarray) -> np.ndarray:
    values, axes = np.linalg.eigh(gram.astype(np.float64))
    return (axes * np.sqrt(values.clip(0) + 1e-3 * values.mean() + 1e-12)) @ axes.T


class Projection:
    """For each source of vectors, the directions that keep most of the common words' responses, the best first."""

    def __init__(self, model: Model) -> None:
        assert isinstance(model.network, KimNonStatic)
        self._model, self._channels, arrays = model, list(model.network.frozen_by_channel), model.arrays
        self._filters, size = model.network.filters.count, model.network.recipe.dimensions
        self._columns = model.pieces.columns if model.pieces else np.array([0, size])
        words = np.sum([arrays[name] * arrays[f"{name}.scales"][:, None] for name in self._channels], axis=0)
        words = words * (np.arange(len(words))[:, None] + 50) ** np.float32(-0.25)
        # A filter counts by how much the output layer listens to it.
        output, lags = (
            arrays["output.weight"] - arrays["output.weight"].mean(axis=0) * (model.task.name != "multi-label"),
            model.network.filters.lag_starts,
        )
        heard = np.linalg.norm(output[:, np.concatenate([np.arange(count) for count in np.diff(lags)])], axis=0)
        readers = np.vstack([arrays["conv.weight"] * heard[:, None], output[:, self._filters :].reshape(-1, size) / 3])
        self._maps = []
        for own in map(slice, self._columns, self._columns[1:]):
            left, right = _root(words[:, own].T @ words[:, own]), _root(readers[:, own].T @ readers[:, own])
            _, strengths, second = np.linalg.svd(left @ right)
            forward = right @ second.T / np.sqrt(strengths)
            forward *= np.linalg.norm(words[:, own]) / np.linalg.norm(words[:, own] @ forward)
            self._maps.append((forward.astype(np.float32), np.linalg.inv(forward).T.astype(np.float32)))

    def arrays(self, dimensions: int) -> tuple[dict[str, np.ndarray], int]:
        """The arrays that change, and the dimensions that they have."""
        old, columns, new = self._model.arrays, self._columns, dict[str, np.ndarray]()
        sizes = np.diff(columns * dimensions // columns[-1]).clip(1)

        def mapped(matrix: np.ndarray, side: int) -> np.ndarray:
            parts = zip(np.split(matrix, columns[1:-1], axis=1), self._maps, sizes, strict=True)
            return np.hstack([part @ maps[side][:, :size] for part, maps, size in parts])

        for name in self._channels:
            new[name], new[f"{name}.scales"] = quantise(mapped(old[name] * old[f"{name}.scales"][:, None], 0))
        filters, means = np.split(old["output.weight"], [self._filters], axis=1)
        new["conv.weight"] = mapped(old["conv.weight"], 1)
        new["output.weight"] = np.hstack([filters, mapped(means, 1)]) if means.size else filters
        for index, table in enumerate(self._model.pieces.tables if self._model.pieces else ()):
            vectors, prefix = (
                (table.vectors * table.scales[:, None]) @ self._maps[index][0][:, : sizes[index]],
                prefix_of(index),
            )
            new[f"{prefix}vectors"], new[f"{prefix}scales"] = quantise(vectors)
            new[f"{prefix}norm"] = np.median(np.linalg.norm(vectors, axis=1), keepdims=True).astype(np.float32)
        return new, int(sizes.sum())
