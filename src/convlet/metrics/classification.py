"""Accuracy and F1, for one label or several per text."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple


class ClassScore(NamedTuple):
    label: Hashable
    rows: int
    precision: float
    recall: float
    f1: float


@dataclass(frozen=True)
class Evaluation:
    """`accuracy` is the share of rows whose labels are exactly right."""

    rows: int
    accuracy: float
    macro_f1: float
    micro_f1: float
    classes: list[ClassScore]


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole else 0.0


def evaluate(true: Sequence[Iterable[Hashable]], predicted: Sequence[Iterable[Hashable]]) -> Evaluation:
    """Compare each row's sets of labels. As in scikit-learn, the macro mean is over the labels found in either."""
    # scikit-learn has these scores, but importing it takes longer than the rest of `convlet evaluate`.
    outcomes = Counter(zip(map(frozenset, true), map(frozenset, predicted), strict=True))
    wanted, given, hits = Counter[Hashable](), Counter[Hashable](), Counter[Hashable]()
    for (truth, answer), rows in outcomes.items():
        for counter, labels in (wanted, truth), (given, answer), (hits, truth & answer):
            counter.update(dict.fromkeys(labels, rows))
    classes = [
        ClassScore(
            label,
            wanted[label],
            _ratio(hits[label], given[label]),
            _ratio(hits[label], wanted[label]),
            _ratio(2 * hits[label], wanted[label] + given[label]),
        )
        for label in sorted(wanted | given, key=str)
    ]
    return Evaluation(
        rows=len(true),
        accuracy=_ratio(sum(rows for (truth, answer), rows in outcomes.items() if truth == answer), len(true)),
        macro_f1=fmean(score.f1 for score in classes) if classes else 0.0,
        micro_f1=_ratio(2 * hits.total(), wanted.total() + given.total()),
        classes=classes,
    )
