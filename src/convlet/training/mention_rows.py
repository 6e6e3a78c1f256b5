"""The rows of a run on relations, arranged so that the network learns which way each relation runs."""

from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from convlet.model import Model
from convlet.tasks import Targets, Task
from convlet.tasks.directions import NO_CLASS, Directions, opposites_of
from convlet.tasks.relations import direction_of
from convlet.text.mentions import are_tail_first, swapped_where, with_roles_swapped
from convlet.training.older_model import places_of
from convlet.training.reversals import Wordings, ranks_within, sample_by_stratum
from convlet.training.rows import Rows

if TYPE_CHECKING:
    from convlet.training.job import Job

# Reversed negatives add this share to the work of a large set. A small one needs more of them than that to learn from.
_REVERSED_SHARE, _REVERSED_AT_LEAST = 0.07, 400
# They are only presumed to be negative, so a real row that looks the same must win.
_REVERSED_WEIGHT = 0.25


class MentionRows(Rows):
    """Where labels such as `X(e1,e2)` allow it, every mention is put into text order. Otherwise the network reads them
    as they are given, and learns from reversed negatives: copies with the head and the tail swapped, and no relation.

    Attributes:
        directions: for the model to keep.
    """

    def __init__(self, job: "Job", random: np.random.Generator) -> None:
        super().__init__(job, random)
        self._negative = job.negative
        self._opposites = opposites_of(job.task.classes, job.negative)
        self._is_relation = np.arange(self._classes) != job.negative
        sizes = np.ones(len(self.own), int) if self.bags is None else np.diff(self.bags)
        self._row_of_text, self._tail_first = np.arange(len(sizes)).repeat(sizes), are_tail_first(self.texts)

        seen, symmetric = _inherited(job.options.older, job.task)
        swaps = None if seen[1, self._is_relation].any() else self._swaps_for_text_order(job.task.classes)
        self._swap(self._swaps_for_both_orders() if swaps is None else swaps)

        own = np.flatnonzero(self.own[self._row_of_text])
        labels, tail_first = self.targets.places[self._row_of_text[own]], self._tail_first[own]
        seen[tail_first.astype(int), labels] = True
        # An order in which no relation was seen is ruled out in prediction, and so needs no learning.
        needs_negatives = seen[:, self._is_relation].max(axis=1)[1 - tail_first]
        if needs_negatives.any():
            wordings = Wordings([self.texts[text] for text in own.tolist()], tail_first)
            symmetric |= wordings.symmetric(labels, self._classes) & self._is_relation
            is_one_way = ~symmetric & (self._opposites == NO_CLASS)
            usable = needs_negatives & is_one_way[labels] & ~wordings.seen_reversed()
            usable &= self.first[self._row_of_text[own]]
            self._add_reversed_negatives(own[usable], np.random.default_rng(job.options.seed))
        self.directions = Directions(job.task.classes, job.negative, swaps is not None, seen, symmetric)

    def _swaps_for_text_order(self, classes: np.ndarray) -> np.ndarray | None:
        """A mask of the rows to swap so that every head comes first, or None if some training row cannot be."""
        can_swap = self._opposites != NO_CLASS
        if not can_swap.any():
            return None
        # Beside a label without a direction, a negative row may be one whose relation runs the other way.
        can_swap[~self._is_relation] = all(direction_of(label)[1] for label in classes[self._is_relation].tolist())
        share_tail_first = np.bincount(self._row_of_text, self._tail_first) / np.bincount(self._row_of_text)
        swaps = (share_tail_first == 1) & can_swap[self.targets.places]
        return swaps if (swaps | (share_tail_first == 0))[self.own].all() else None

    def _swaps_for_both_orders(self) -> np.ndarray:
        """Every second training row of each class that has an opposite. That teaches both orders at no cost."""
        labels = self.targets.places
        rows = np.flatnonzero(self.first & (self._opposites[labels] != NO_CLASS))
        swaps = np.zeros(len(labels), bool)
        swaps[rows] = ranks_within(labels[rows]) % 2
        return swaps

    def _swap(self, rows: np.ndarray) -> None:
        """Swap the heads and the tails of a mask of rows, and give them the opposite labels."""
        self.texts = swapped_where(self.texts, rows[self._row_of_text])
        self._tail_first = are_tail_first(self.texts)
        labels = self.targets.places
        opposites = self._opposites[labels]
        self.targets = self.targets._replace(places=np.where(rows & (opposites != NO_CLASS), opposites, labels))
        self.matrix = self.soft = self._matrix(self.targets)

    def _add_reversed_negatives(self, candidates: np.ndarray, random: np.random.Generator) -> None:
        """From some of the texts `candidates`. Each is a bag of its own, or a selector would skip the hard ones."""
        rows, texts = int(self.first.sum()), int(self.first[self._row_of_text].sum())
        count = int(rows * max(_REVERSED_SHARE, _REVERSED_AT_LEAST / texts))
        strata = 2 * self.targets.places[self._row_of_text[candidates]] + self._tail_first[candidates]
        if not len(chosen := candidates[sample_by_stratum(strata, count, random)]):
            return
        self.reversed, sources, real = len(chosen), self._row_of_text[chosen], self.matrix
        if self.bags is not None:
            self.bags = np.append(self.bags, len(self.texts) + 1 + np.arange(len(chosen)))
        labels = self.targets.places[sources] if self._negative is None else np.full(len(chosen), self._negative)
        copies = [with_roles_swapped(self.texts[text]) for text in chosen.tolist()]
        # Without a negative they favour no class over another, and so cannot outvote a real row at any weight.
        weights = self.weights[sources] * (1 if self._negative is None else _REVERSED_WEIGHT)
        self._add(copies, Targets(labels, np.arange(len(chosen) + 1)), weights, sources)
        self.soft = self.matrix
        if self._negative is None:
            # No class is right. The n-gram term learns to reject each, and the network to find them equally likely.
            evenly = np.full((len(chosen), self._classes), 1 / self._classes, np.float32)
            self.matrix = sparse.vstack([real, sparse.csr_array(evenly.shape, dtype=bool)], format="csr")
            self.soft = sparse.vstack([real, sparse.csr_array(evenly)], format="csr", dtype=np.float32)


def _inherited(older: Model | None, task: Task) -> tuple[np.ndarray, np.ndarray]:
    """The `seen` and `symmetric` of an older model's `Directions`, for the classes of `task`."""
    seen, symmetric = np.zeros((2, len(task.classes)), bool), np.zeros(len(task.classes), bool)
    if older and (directions := older.orientation.directions):
        places = places_of(older.task, task)
        seen[:, places], symmetric[places] = directions.seen, directions.symmetric
    return seen, symmetric
