"""From the logits of sentences to those of their bags. No selector sees a gold label here."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from convlet.support.arrays import offsets_of


class BagOutputs(NamedTuple):
    """The aggregated outputs of some bags.

    Attributes:
        logits: (bags, classes), whose softmax gives each bag's answer.
        rankings: (bags, classes), each relation's own probability, for ranking facts. A row need not add up to 1.
        weights: (sentences,), each sentence's weight in its bag's answer.
    """

    logits: np.ndarray
    rankings: np.ndarray
    weights: np.ndarray


def number_bags(bags: Sequence[Hashable]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each row's bag, numbered by first appearance, the rows in order of their bags, and the bags' offsets."""
    numbers: dict[Hashable, int] = {}
    indices = np.fromiter((numbers.setdefault(bag, len(numbers)) for bag in bags), np.int64, len(bags))
    return indices, indices.argsort(kind="stable"), offsets_of(np.bincount(indices))


def _log_softmax(logits: np.ndarray) -> np.ndarray:
    logits = logits - logits.max(axis=1, keepdims=True)
    return logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))


def aggregate(
    selector: str | None, logits: np.ndarray, energies: np.ndarray, offsets: np.ndarray, negative: int | None
) -> BagOutputs:
    """Bag i has the sentences `offsets[i]:offsets[i + 1]`. `energies` is how much each relation attends to each."""
    starts, sizes, logits = offsets[:-1], np.diff(offsets), logits.astype(np.float64)
    bag_of_sentence = np.arange(len(sizes)).repeat(sizes)
    if selector == "average":
        means = _log_softmax(np.add.reduceat(logits, starts) / sizes[:, None])
        return BagOutputs(means, np.exp(means), 1 / sizes[bag_of_sentence])
    if selector == "attention":
        attention = np.exp(energies - np.maximum.reduceat(energies, starts)[bag_of_sentence], dtype=np.float64)
        attention /= np.add.reduceat(attention, starts)[bag_of_sentence]
        # Each relation asks in turn, and keeps its own entry of the answer. The output layer is linear, so the
        # logits of a weighted sum of sentences are the weighted sum of their logits.
        scores, negative_scores = np.empty((2, len(sizes), logits.shape[1]))
        for relation, weights in enumerate(attention.T):
            answer = _log_softmax(np.add.reduceat(logits * weights[:, None], starts))
            scores[:, relation], negative_scores[:, relation] = answer[:, relation], answer[:, negative or 0]
        if negative is not None:
            # Most bags have a sentence that states nothing, so the negative is scored as its best rival sees it.
            scores[:, negative] = -np.inf
            scores[:, negative] = negative_scores[np.arange(len(scores)), scores.argmax(axis=1)]
        winners = scores.argmax(axis=1)[bag_of_sentence]
        return BagOutputs(scores, np.exp(scores), attention[np.arange(len(attention)), winners])
    # One sentence decides: the most confident that names a relation, or else the least confident of the negatives.
    log_probabilities = _log_softmax(logits)
    confidences = np.exp(log_probabilities.max(axis=1)) * np.where(log_probabilities.argmax(axis=1) == negative, -1, 1)
    chosen, weights = np.lexsort((-confidences, bag_of_sentence))[starts], np.zeros(len(logits))
    weights[chosen] = 1
    return BagOutputs(log_probabilities[chosen], np.exp(np.maximum.reduceat(log_probabilities, starts)), weights)
