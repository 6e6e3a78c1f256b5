"""Product quantisation (Jégou, Douze and Schmid 2011) keeps a vector as one byte for each few of its dimensions."""

import numpy as np

from convlet.kernels.quantisation import Quantised
from convlet.support.arrays import table_empty

CENTROIDS = 256


def decoded(codes: np.ndarray, codebook: np.ndarray, norm: float) -> Quantised:
    """Return the vectors, rescaled to `norm`. The arithmetic is exact, so they are the same on every processor.

    `codes` is uint8 of shape (rows, parts), and `codebook` int8 of shape (parts, `CENTROIDS`, dimensions / parts).
    """
    values = table_empty((len(codes), len(codebook) * codebook.shape[2]), np.int8)
    centroids, rows = codebook.reshape(-1, codebook.shape[2]), codes + CENTROIDS * np.arange(len(codebook))
    centroids.take(rows.ravel(), axis=0, out=values.reshape(-1, codebook.shape[2]), mode="clip")
    squared_norms = (centroids.astype(np.int32) ** 2).sum(axis=1).take(rows).sum(axis=1)
    return Quantised(values, (norm / np.sqrt(squared_norms.clip(1))).astype(np.float32))
