"""Which mentions may be presumed to state nothing when their head and tail are swapped, and which of those to use."""

from collections.abc import Sequence

import numpy as np

from convlet.support.arrays import first_occurrences
from convlet.text.mentions import words_between
from convlet.training.splits import ranks_within

_STRAY_FRACTION = 0.05  # An order that is rarer than this among the rows of one wording is taken for a mistake.


class Wordings:
    """Marked texts, grouped by the words between their entities. One wording in both orders is the only sign that the
    rows give of a relation that holds both ways, or that has an inverse among the labels."""

    def __init__(self, texts: Sequence[str], tail_first: np.ndarray) -> None:
        self._wordings, self._orders = first_occurrences(map(words_between, texts)), tail_first.astype(int)

    def seen_reversed(self) -> np.ndarray:
        """Return a mask of the texts whose wording also has the other order, with any label."""
        return _order_counts(self._wordings, self._orders)[self._wordings, 1 - self._orders] > 0

    def symmetric(self, labels: np.ndarray, classes: int) -> np.ndarray:
        """Return a mask of the classes in which most rows with a recurring wording have one in both orders."""
        symmetric = np.zeros(classes, bool)
        for label in np.unique(labels):
            rows = labels == label
            counts = _order_counts(np.unique(self._wordings[rows], return_inverse=True)[1], self._orders[rows])
            counts = counts[counts.sum(axis=1) > 1]
            symmetric[label] = 2 * counts[counts.all(axis=1)].sum() > counts.sum()
        return symmetric


def _order_counts(wordings: np.ndarray, orders: np.ndarray) -> np.ndarray:
    """Count the rows with the head first and with the tail first, shape (wordings, 2)."""
    counts = np.bincount(2 * wordings + orders, minlength=2 * (wordings.max() + 1)).reshape(-1, 2)
    return counts * (counts >= _STRAY_FRACTION * counts.sum(axis=1, keepdims=True))


def sample_by_stratum(strata: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Return the indices of at most `count` items. Each stratum gives one, and then more in proportion to its size."""
    shuffled = random.permutation(len(strata))
    turns = ranks_within(strata[shuffled]) / np.bincount(strata)[strata[shuffled]]
    return np.sort(shuffled[turns.argsort(kind="stable")[:count]])
