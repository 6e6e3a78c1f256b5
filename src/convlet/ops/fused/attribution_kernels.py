"""Each token's part in a weighted sum of a fused network's features. Both kernels add to `out`, shape (tokens,)."""

import numpy as np

from convlet.kernels.jit import float_kernel
from convlet.ops.fused.table_rows import Entries, Mixtures, find_row


@float_kernel
def attribute_conv_max(
    ids: np.ndarray,
    offsets: np.ndarray,
    mixtures: Mixtures,
    entries: Entries,
    table: tuple[np.ndarray, np.ndarray, np.ndarray],
    lag_starts: np.ndarray,
    ends: np.ndarray,
    factors: np.ndarray,
    spare: np.ndarray,
    out: np.ndarray,
) -> None:
    """Credit each token with its responses in the winning windows. `ends` and `factors` are (texts, filters)."""
    rows, weights, gains = table
    for text in range(len(factors)):
        text_ends, text_factors = ends[text], factors[text]
        for position, word in enumerate(ids[offsets[text] : offsets[text + 1]]):
            entry, total = find_row(word, mixtures, entries, rows, weights, gains, spare, 0), np.float32(0)
            row = rows[entry] if entry >= 0 else spare[0]
            for lag in range(len(lag_starts) - 1):
                responses, end = row[lag_starts[lag] : lag_starts[lag + 1]], np.float32(position + lag)
                for index in range(len(responses)):
                    credit = text_factors[index] * np.float32(responses[index])
                    total += credit if text_ends[index] == end else np.float32(0)
            out[offsets[text] + position] += total


@float_kernel
def _dot(vector: np.ndarray, factors: np.ndarray) -> np.float32:
    total = np.float32(0)
    for axis in range(len(factors)):
        total += np.float32(vector[axis]) * factors[axis]
    return total


@float_kernel
def attribute_average(
    ids: np.ndarray, offsets: np.ndarray, mixtures: Mixtures, entries: Entries, factors: np.ndarray, out: np.ndarray
) -> None:
    """Credit each token with its part in the mean vector. `factors` has the shape (texts, dimensions)."""
    (pieces, piece_weights, piece_offsets), (first_piece, vectors, scales) = mixtures, entries
    for text in range(len(factors)):
        for token in range(offsets[text], offsets[text + 1]):
            word, total = ids[token], np.float32(0)
            if word >= 0:
                total = scales[word] * _dot(vectors[word], factors[text])
            else:
                for index in range(piece_offsets[~word], piece_offsets[~word + 1]):
                    piece = first_piece + pieces[index]
                    total += piece_weights[index] * scales[piece] * _dot(vectors[piece], factors[text])
            out[token] += total / (offsets[text + 1] - offsets[text])
