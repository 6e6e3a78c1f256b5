"""Accuracy and F1, for one label or several per text."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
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
    """`accuracy` is the share of rows whose labels are exactly right."""

    rows: int
    accuracy: float
    macro_f1: float
    micro_f1: float
    classes: list[ClassScore]


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole else 0.0


class Outcomes:
    """Compares each row's sets of labels, some rows at a time. It keeps only counts for each label."""

    def __init__(self) -> None:
        self._rows = self._right = 0
        self.wanted, self._row_features, self._hits = Counter[Hashable](), Counter[Hashable](), Counter[Hashable]()

    def add(self, outcomes: Mapping[tuple[Labels, Labels], int]) -> None:
        """How many rows have each pair of true and predicted labels."""
        for (true, predicted), rows in outcomes.items():
            truth, answer = set(true), set(predicted)
            self._rows, self._right = self._rows + rows, self._right + rows * (truth == answer)
            for counter, labels in (self.wanted, truth), (self._row_features, answer), (self._hits, truth & answer):
                for label in labels:
                    counter[label] += rows

    def result(self) -> Evaluation:
        """Only the labels that some row truly has are classes here, and count in the macro mean.

        A label that was only predicted has no recall, and an F1 of 0 however rarely that happened.
        """
        wanted, given, hits = self.wanted, self._row_features, self._hits
        classes = [
            ClassScore(
                label,
                wanted[label],
                _ratio(hits[label], given[label]),
                _ratio(hits[label], wanted[label]),
                _ratio(2 * hits[label], wanted[label] + given[label]),
            )
            for label in sorted(wanted, key=str)
        ]
        return Evaluation(
            rows=self._rows,
            accuracy=_ratio(self._right, self._rows),
            macro_f1=fmean(score.f1 for score in classes) if classes else 0.0,
            micro_f1=_ratio(2 * hits.total(), wanted.total() + given.total()),
            classes=classes,
        )


def evaluate(true: Sequence[Labels], predicted: Sequence[Labels]) -> Evaluation:
    # scikit-learn has these scores, but importing it takes longer than the rest of `convlet evaluate`.
    (outcomes := Outcomes()).add(Counter(zip(map(tuple, true), map(tuple, predicted), strict=True)))
    return outcomes.result()
