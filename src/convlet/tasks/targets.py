"""The classes that rows are to be predicted as."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from convlet.support.arrays import offsets_of, ragged_ranges


class Targets(NamedTuple):
    """A sparse matrix of shape (rows, classes). Row i has the classes `indices[offsets[i]:offsets[i + 1]]`.

    Soft targets have a probability for each of those. For hard ones, `probabilities` is None and each counts as 1.
    """

    indices: np.ndarray
    offsets: np.ndarray
    probabilities: np.ndarray | None = None

    @staticmethod
    def one_per_row(indices: np.ndarray) -> "Targets":
        return Targets(indices, np.arange(len(indices) + 1))

    @staticmethod
    def from_pairs(rows: np.ndarray, indices: np.ndarray, n_rows: int) -> "Targets":
        """Build hard targets from (row, class) pairs in the order of their rows."""
        return Targets(indices, offsets_of(np.bincount(rows, minlength=n_rows)))

    @staticmethod
    def from_mask(mask: np.ndarray) -> "Targets":
        rows, indices = np.divmod(np.flatnonzero(mask), mask.shape[1])  # Several times as quick as `np.nonzero`.
        return Targets.from_pairs(rows, indices, len(mask))

    @property
    def n_rows(self) -> int:
        return len(self.offsets) - 1

    @property
    def rows(self) -> np.ndarray:
        """The row of each of `indices`."""
        return np.arange(self.n_rows).repeat(self.offsets[1:] - self.offsets[:-1])

    @property
    def values(self) -> np.ndarray:
        return np.ones(len(self.indices), np.float32) if self.probabilities is None else self.probabilities

    @property
    def first_indices(self) -> np.ndarray:
        """Each row's first class, shape (rows,). That of a row with none is arbitrary."""
        return np.append(self.indices, 0)[self.offsets[:-1]]

    def followed_by(self, other: "Targets") -> "Targets":
        is_hard = self.probabilities is None and other.probabilities is None
        offsets = np.append(self.offsets, self.offsets[-1] + other.offsets[1:])
        return Targets(
            np.append(self.indices, other.indices), offsets, None if is_hard else np.append(self.values, other.values)
        )

    def select(self, rows: np.ndarray) -> "Targets":
        entries, offsets = ragged_ranges(self.offsets[rows], self.offsets[rows + 1] - self.offsets[rows])
        probabilities = None if self.probabilities is None else self.probabilities[entries]
        return Targets(self.indices[entries], offsets, probabilities)

    def to_dense(self, n_classes: int) -> np.ndarray:
        matrix = np.zeros((self.n_rows, n_classes), np.float32)
        matrix[self.rows, self.indices] = self.values
        return matrix

    def to_sparse(self, n_classes: int) -> Any:
        from scipy.sparse import csr_array  # Slow to import, and prediction does without it.

        return csr_array((self.values, self.indices, self.offsets), (self.n_rows, n_classes))

    def lists(self, classes: np.ndarray) -> list[list[Any]]:
        """Return, for each row, the list of the items of `classes` that it has."""
        labels = classes[self.indices].tolist()
        return [labels[start:end] for start, end in pairwise(self.offsets.tolist())]
