"""From the scores of sentences to those of their bags. No selector sees a gold label here."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from convlet.support.arrays import offsets_of


class Verdicts(NamedTuple):
    """What the sentences of some bags come to.

    Attributes:
        scores: (bags, classes), whose softmax gives each bag's answer.
        rankings: (bags, classes), each relation's own probability, for ranking facts. A row need not add up to 1.
        weights: each sentence's share in its bag's answer.
    """

    scores: np.ndarray
    rankings: np.ndarray
    weights: np.ndarray


def number_bags(bags: Sequence[Hashable]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's bag, numbered by first appearance. Then the rows in order of their bags, and the bags' offsets."""
    numbers: dict[Hashable, int] = {}
    own = np.fromiter((numbers.setdefault(bag, len(numbers)) for bag in bags), np.int64, len(bags))
    return own, own.argsort(kind="stable"), offsets_of(np.bincount(own))


def _log_softmax(scores: np.ndarray) -> np.ndarray:
    scores = scores - scores.max(axis=1, keepdims=True)
    return scores - np.log(np.exp(scores).sum(axis=1, keepdims=True))


def judge(
    selector: str | None, scores: np.ndarray, energies: np.ndarray, offsets: np.ndarray, negative: int | None
) -> Verdicts:
    """Bag i has the sentences `offsets[i]:offsets[i + 1]`. `energies` is how much each relation attends to each."""
    starts, sizes, scores = offsets[:-1], np.diff(offsets), scores.astype(np.float64)
    owners = np.arange(len(sizes)).repeat(sizes)
    if selector == "average":
        means = _log_softmax(np.add.reduceat(scores, starts) / sizes[:, None])
        return Verdicts(means, np.exp(means), 1 / sizes[owners])
    if selector == "attention":
        shares = np.exp(energies - np.maximum.reduceat(energies, starts)[owners], dtype=np.float64)
        shares /= np.add.reduceat(shares, starts)[owners]
        # Each relation asks in turn, and keeps its own entry of the answer. The output layer is linear, so the score
        # of a weighted sum of sentences is the weighted sum of their scores.
        own, against = np.empty((2, len(sizes), scores.shape[1]))
        for relation, share in enumerate(shares.T):
            answer = _log_softmax(np.add.reduceat(scores * share[:, None], starts))
            own[:, relation], against[:, relation] = answer[:, relation], answer[:, negative or 0]
        if negative is not None:
            # Nearly every bag has a sentence that states nothing, so the negative is judged as its best rival sees it.
            own[:, negative] = -np.inf
            own[:, negative] = against[np.arange(len(own)), own.argmax(axis=1)]
        return Verdicts(own, np.exp(own), shares[np.arange(len(shares)), own.argmax(axis=1)[owners]])
    # One sentence speaks: the surest of those that name a relation, or else the least sure that there is none.
    logs = _log_softmax(scores)
    sureness = np.exp(logs.max(axis=1)) * np.where(logs.argmax(axis=1) == negative, -1, 1)
    chosen, weights = np.lexsort((-sureness, owners))[starts], np.zeros(len(scores))
    weights[chosen] = 1
    return Verdicts(logs[chosen], np.exp(np.maximum.reduceat(logs, starts)), weights)
