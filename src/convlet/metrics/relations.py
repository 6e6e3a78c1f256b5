"""SemEval-2010 Task 8's official score, and the held-out evaluation of ranked facts."""

import re
from collections import Counter
from collections.abc import Hashable, Sequence
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

_DIRECTED = re.compile(r"(.*)\(e(1,e2|2,e1)\)", re.DOTALL)


def direction_of(label: Any) -> tuple[Any, int]:
    """Return a label's relation, and 1 if it runs from e1 to e2, -1 for the other way, or 0 if it does not say."""
    directed = _DIRECTED.fullmatch(label) if isinstance(label, str) else None
    return (directed[1], 1 if directed[2][0] == "1" else -1) if directed else (label, 0)


def semeval_f1(true: Sequence[Hashable], predicted: Sequence[Hashable], negative: Hashable = "Other") -> float:
    """Return the mean F1 of the relations in `true`, but for the negative one. A hit needs the right direction too."""
    true_counts, predicted_counts = (
        Counter(direction_of(label)[0] for label in labels) for labels in (true, predicted)
    )
    hits = Counter(direction_of(truth)[0] for truth, answer in zip(true, predicted, strict=True) if truth == answer)
    scores = [2 * hits[name] / (true_counts[name] + predicted_counts[name]) for name in true_counts if name != negative]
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
    indices = {label: index for index, label in enumerate(classes)}
    facts = {(bag, label) for bag, label in zip(bags.tolist(), labels, strict=True) if label != negative}
    is_fact, relations = np.zeros(rankings.shape, bool), [label != negative for label in classes]
    for bag, label in facts:
        if label in indices:
            is_fact[bag, indices[label]] = True
    return Curve.of(rankings[:, relations], is_fact[:, relations], len(facts))
