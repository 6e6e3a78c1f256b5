"""SemEval-2010 Task 8's official score, and the held-out evaluation of ranked facts."""

from collections import Counter
from collections.abc import Hashable, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from convlet.tasks.relations import direction_of


def semeval_f1(true: Sequence[Hashable], predicted: Sequence[Hashable], negative: Hashable = "Other") -> float:
    """The mean F1 of the relations among `true`, leaving out the negative one. A hit needs the right direction too."""
    wanted, given = (Counter(direction_of(label)[0] for label in labels) for labels in (true, predicted))
    hits = Counter(direction_of(truth)[0] for truth, answer in zip(true, predicted, strict=True) if truth == answer)
    scores = [2 * hits[name] / (wanted[name] + given[name]) for name in wanted if name != negative]
    return fmean(scores) if scores else 0.0


class Curve(NamedTuple):
    """Precision and recall at each rank."""

    precision: np.ndarray
    recall: np.ndarray

    @staticmethod
    def of(scores: np.ndarray, is_fact: np.ndarray, facts: int) -> "Curve":
        """`facts` counts all true ones, including any that could not be scored."""
        hits = is_fact.ravel()[np.argsort(-scores, axis=None, kind="stable")].cumsum()
        return Curve(hits / np.arange(1, len(hits) + 1), hits / max(facts, 1))

    @property
    def auc(self) -> float:
        """The trapezoid area from the first rank on. No point is added at a recall of 0."""
        return float(np.trapezoid(self.precision, self.recall))

    @property
    def best_f1(self) -> float:
        return float((2 * self.precision * self.recall / (self.precision + self.recall).clip(1e-12)).max(initial=0))

    def precision_at(self, ranks: Sequence[int] = (100, 200, 300)) -> dict[int, float]:
        return {rank: float(self.precision[rank - 1]) for rank in ranks if rank <= len(self.precision)}


def held_out_curve(
    rankings: np.ndarray, classes: Sequence[Hashable], bags: np.ndarray, labels: Sequence[Hashable], negative: Hashable
) -> Curve:
    """Rank every (bag, relation) but the negative. The facts are the distinct (bag, label) of the rows."""
    places = {label: place for place, label in enumerate(classes)}
    facts = {(bag, label) for bag, label in zip(bags.tolist(), labels, strict=True) if label != negative}
    is_fact, relations = np.zeros(rankings.shape, bool), [label != negative for label in classes]
    for bag, label in facts:
        if label in places:
            is_fact[bag, places[label]] = True
    return Curve.of(rankings[:, relations], is_fact[:, relations], len(facts))
