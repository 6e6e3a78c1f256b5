"""From logits to the answers that a user asked for. Each task has a decoder of its own."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from convlet.errors import SettingError


class DecodingRule(NamedTuple):
    """Which labels to give.

    Attributes:
        top: how many of the likeliest to give.
        threshold: the confidence under which a label is withheld.
        is_for_precision: whether a precision chose the threshold, and not the user.
        parents: the separator in labels such as "LOC:city", whose longest start that is confident enough is given.
    """

    top: int = 1
    threshold: float | None = None
    is_for_precision: bool = False
    parents: str | None = None


class Decisions(NamedTuple):
    """The labels that were predicted. Each array has the shape (labels,), and `rows` is sorted."""

    rows: np.ndarray
    indices: np.ndarray
    confidences: np.ndarray


class Candidates(NamedTuple):
    """What a decoder chooses from.

    Attributes:
        decisions: the task's own, for these `logits`.
        may_answer: a mask of the rows that get a label if it reaches the rule's threshold.
    """

    logits: np.ndarray
    decisions: Decisions
    may_answer: np.ndarray


class Rank(NamedTuple):
    """One label for each row, as an index into `Decoder.labels`, with its confidence."""

    indices: np.ndarray
    confidences: np.ndarray


class Decoder(ABC):
    """Applies one `DecodingRule` to any number of rows.

    Attributes:
        labels: the classes, then any parents, and then None, which stands for abstention.
        n_ranks: how many columns `ranks` gives. It is 0 unless each row has exactly one label.
    """

    n_ranks = 0

    def __init__(self, classes: np.ndarray, rule: DecodingRule, parents: tuple[str, ...] = ()) -> None:
        if rule.parents is not None and (rule.threshold is None or not parents):
            raise SettingError(
                "Backing off to parents needs a precision or a threshold, and single labels that share a start "
                f"up to {rule.parents!r}."
            )
        self.rule, self.labels = rule, [*classes.tolist(), *parents, None]

    def ranks(self, candidates: Candidates) -> list[Rank]:
        """Return the likeliest labels as columns, which are quicker to write out than `answers`."""
        return []

    @abstractmethod
    def answers(self, candidates: Candidates) -> tuple[list[Any], list[Any]]:
        """Return each row's answer and its confidence, to four decimals. With several labels, both are lists."""

    @abstractmethod
    def decisions(self, candidates: Candidates) -> Decisions:
        """Return the labels that are given, by their indices in `labels`."""
