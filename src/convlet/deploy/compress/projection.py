"""Word vectors in fewer dimensions, for the networks whose every use of them is linear."""

from dataclasses import replace

import numpy as np

from convlet.deploy.compress.pruning import with_piece_tables
from convlet.kernels.quantisation import Quantised, quantise
from convlet.model import Model
from convlet.model.attribution import fused_textcnn
from convlet.ops.weights import Weights
from convlet.text.piece_table import PieceTable


def _matrix_root(gram: np.ndarray) -> np.ndarray:
    values, axes = np.linalg.eigh(gram.astype(np.float64))
    return (axes * np.sqrt(values.clip(0) + 1e-3 * values.mean() + 1e-12)) @ axes.T


class Projection:
    """For each source of vectors, the directions that keep most of the common words' responses, the best first."""

    def __init__(self, model: Model) -> None:
        network, dense, pieces = fused_textcnn(model.network), model.weights.dense, model.vocabulary.pieces
        assert network
        self._model, self._n_filters, size = model, network.filters.count, network.recipe.dimensions
        self._columns = pieces.columns if pieces else np.array([0, size])
        words = np.sum([table.dequantised() for table in model.weights.embeddings.values()], axis=0)
        words = words * (np.arange(len(words))[:, None] + 50) ** np.float32(-0.25)
        # A filter counts by the size of its output weights. A softmax ignores what all classes have in common.
        output = dense["output.weight"] - dense["output.weight"].mean(axis=0) * (not model.task.is_multi_label)
        filter_of_row = np.concatenate([np.arange(count) for count in np.diff(network.filters.lag_starts)])
        filters = dense["conv.weight"] * np.linalg.norm(output[:, filter_of_row], axis=0)[:, None]
        readers = np.vstack([filters, output[:, self._n_filters :].reshape(-1, size) / 3])
        self._for_words, self._for_weights = [], []
        for source in map(slice, self._columns, self._columns[1:]):
            left, right = (_matrix_root(matrix[:, source].T @ matrix[:, source]) for matrix in (words, readers))
            _, singular_values, axes = np.linalg.svd(left @ right)
            forward = right @ axes.T / np.sqrt(singular_values)
            forward *= np.linalg.norm(words[:, source]) / np.linalg.norm(words[:, source] @ forward)
            self._for_words.append(forward.astype(np.float32))
            self._for_weights.append(np.linalg.inv(forward).T.astype(np.float32))

    def model(self, dimensions: int) -> Model:
        """Return the model with about so many dimensions, and without step sizes."""
        model, columns, dense = self._model, self._columns, dict(self._model.weights.dense)
        sizes = np.diff(columns * dimensions // columns[-1]).clip(1)

        def projected(matrix: np.ndarray, maps: list[np.ndarray]) -> np.ndarray:
            parts = zip(np.split(matrix, columns[1:-1], axis=1), maps, sizes, strict=True)
            return np.hstack([part @ mapping[:, :size] for part, mapping, size in parts])

        def projected_pieces(index: int, table: PieceTable) -> PieceTable:
            vectors = Quantised(table.vectors, table.scales).dequantised() @ self._for_words[index][:, : sizes[index]]
            (values, scales), norm = quantise(vectors), np.median(np.linalg.norm(vectors, axis=1), keepdims=True)
            return table.replaced(vectors=values, scales=scales, norm=norm.astype(np.float32))

        embeddings = {
            name: quantise(projected(table.dequantised(), self._for_words))
            for name, table in model.weights.embeddings.items()
        }
        filters, means = np.split(dense["output.weight"], [self._n_filters], axis=1)
        dense["conv.weight"] = projected(dense["conv.weight"], self._for_weights)
        dense["output.weight"] = np.hstack([filters, projected(means, self._for_weights)]) if means.size else filters
        network = replace(model.network, recipe=replace(model.network.recipe, dimensions=int(sizes.sum())))
        return replace(with_piece_tables(model, projected_pieces), network=network, weights=Weights(embeddings, dense))
