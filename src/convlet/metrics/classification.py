"""Accuracy and F1, for one label or several per text."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

Labels = Iterable[Hashable]


class ClassScore(NamedTuple):
    label: Hashable
    rows: int
    precision: float
    recall: float
    f1: float


@dataclass(frozen=True)
class Evaluation:
    """`accuracy` is the fraction of rows whose labels are exactly right."""

    rows: int
    accuracy: float
    macro_f1: float
    micro_f1: float
    classes: list[ClassScore]


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole else 0.0


@dataclass
class LabelCounts:
    """Running counts: of the rows, of those that are exactly right, and for each label of the rows that truly have
    it, that are predicted to, and both."""

    rows: int = 0
    exact_matches: int = 0
    true: Counter[Hashable] = field(default_factory=Counter)
    predicted: Counter[Hashable] = field(default_factory=Counter)
    correct: Counter[Hashable] = field(default_factory=Counter)

    def evaluation(self) -> Evaluation:
        """Only the labels that some row truly has are classes here, and count in the macro mean.

        A label that was only predicted has no recall, and an F1 of 0 however rarely that happened.
        """
        true, predicted, correct = self.true, self.predicted, self.correct
        classes = [
            ClassScore(
                label,
                true[label],
                _ratio(correct[label], predicted[label]),
                _ratio(correct[label], true[label]),
                _ratio(2 * correct[label], true[label] + predicted[label]),
            )
            for label in sorted(true, key=str)
        ]
        return Evaluation(
            rows=self.rows,
            accuracy=_ratio(self.exact_matches, self.rows),
            macro_f1=fmean(score.f1 for score in classes) if classes else 0.0,
            micro_f1=_ratio(2 * correct.total(), true.total() + predicted.total()),
            classes=classes,
        )


def evaluate(true: Sequence[Labels], predicted: Sequence[Labels]) -> Evaluation:
    # scikit-learn has these scores, but importing it takes longer than the rest of `convlet evaluate`.
    counts = LabelCounts(len(true))
    for (truth, answer), rows in Counter(zip(map(frozenset, true), map(frozenset, predicted), strict=True)).items():
        counts.exact_matches += rows * (truth == answer)
        for counter, labels in (counts.true, truth), (counts.predicted, answer), (counts.correct, truth & answer):
            counter.update(dict.fromkeys(labels, rows))
    return counts.evaluation()
