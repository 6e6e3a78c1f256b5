"""Arranging mentions so that the network learns which way each relation runs.

Where labels such as `X(e1,e2)` allow it, every mention is put into text order. Otherwise the network reads them as they
come, and learns from reversed negatives: copies with the head and the tail swapped, and no relation.
"""

from dataclasses import replace

import numpy as np

from convlet.metrics.relations import direction_of
from convlet.tasks import Relation, Targets
from convlet.tasks.directions import NO_CLASS, Directions, opposites_of
from convlet.text.mentions import are_tail_first, swapped_where, with_roles_swapped
from convlet.training.reversals import Wordings, sample_by_stratum
from convlet.training.splits import ranks_within
from convlet.training.training_set import TrainingSet
from convlet.training.warm_start import ColdStart

# Reversed negatives add this fraction to the work of a large set. A small one needs more of them to learn from.
_REVERSED_FRACTION, _MIN_REVERSED = 0.07, 400
# They are only presumed to be negative, so a real row that looks the same must win.
_REVERSED_WEIGHT = 0.25


def with_entity_orders(rows: TrainingSet, task: Relation, start: ColdStart, seed: int) -> TrainingSet:
    """Return the rows as they are to be learnt, with a task that records the `Directions` in them."""
    opposites, is_relation = opposites_of(task.classes, task.negative), np.arange(len(task.classes)) != task.negative
    row_of_text = np.arange(len(rows.weights)).repeat(1 if rows.bags is None else np.diff(rows.bags))
    seen, symmetric = start.entity_orders(task)

    swaps = None if seen[1, is_relation].any() else _swaps_for_text_order(rows, row_of_text, opposites, is_relation)
    is_text_order = swaps is not None
    rows = _swapped(rows, _swaps_for_both_orders(rows, opposites) if swaps is None else swaps, row_of_text, opposites)

    trainable = np.flatnonzero(rows.is_trainable[row_of_text])
    labels, tail_first = rows.targets.indices[row_of_text[trainable]], are_tail_first(rows.texts)[trainable]
    seen[tail_first.astype(int), labels] = True
    # An order in which no relation was seen is ruled out in prediction, and so needs no learning.
    needs_negatives = seen[:, is_relation].max(axis=1)[1 - tail_first]
    if needs_negatives.any():
        wordings = Wordings([rows.texts[text] for text in trainable.tolist()], tail_first)
        symmetric |= wordings.symmetric(labels, len(task.classes)) & is_relation
        is_one_way = ~symmetric & (opposites == NO_CLASS)
        is_usable = needs_negatives & is_one_way[labels] & ~wordings.seen_reversed()
        is_usable &= rows.is_train[row_of_text[trainable]]
        count = int(rows.is_train.sum() * max(_REVERSED_FRACTION, _MIN_REVERSED / rows.is_train[row_of_text].sum()))
        sample = sample_by_stratum((2 * labels + tail_first)[is_usable], count, np.random.default_rng(seed))
        if len(texts := trainable[is_usable][sample]):
            rows = _with_reversed_negatives(rows, texts, row_of_text[texts], task.negative)
    directions = Directions(task.classes, task.negative, is_text_order, seen, symmetric)
    return replace(rows, task=replace(task, directions=directions))


def _swaps_for_text_order(
    rows: TrainingSet, row_of_text: np.ndarray, opposites: np.ndarray, is_relation: np.ndarray
) -> np.ndarray | None:
    """Return a mask of the rows to swap so that every head comes first, or None if some training row cannot be."""
    can_swap = opposites != NO_CLASS
    if not can_swap.any():
        return None
    # Beside a label without a direction, a negative row may be one whose relation runs the other way.
    can_swap[~is_relation] = all(direction_of(label)[1] for label in rows.task.classes[is_relation].tolist())
    fraction_tail_first = np.bincount(row_of_text, are_tail_first(rows.texts)) / np.bincount(row_of_text)
    swaps = (fraction_tail_first == 1) & can_swap[rows.targets.indices]
    return swaps if (swaps | (fraction_tail_first == 0))[rows.is_trainable].all() else None


def _swaps_for_both_orders(rows: TrainingSet, opposites: np.ndarray) -> np.ndarray:
    """Choose every second training row of each class that has an opposite. That teaches both orders at no cost."""
    labels = rows.targets.indices
    swaps = rows.is_train & (opposites[labels] != NO_CLASS)
    swaps[np.flatnonzero(swaps)] = ranks_within(labels[swaps]) % 2
    return swaps


def _swapped(rows: TrainingSet, swaps: np.ndarray, row_of_text: np.ndarray, opposites: np.ndarray) -> TrainingSet:
    """Swap the heads and the tails of a mask of rows, and give them the opposite labels."""
    labels = rows.targets.indices
    targets = Targets.one_per_row(np.where(swaps & (opposites[labels] != NO_CLASS), opposites[labels], labels))
    return replace(rows, texts=swapped_where(rows.texts, swaps[row_of_text]), targets=targets, soft_targets=targets)


def _with_reversed_negatives(
    rows: TrainingSet, texts: np.ndarray, parents: np.ndarray, negative: int | None
) -> TrainingSet:
    """Each copy is a bag of its own, or a selector would skip the hard ones."""
    copies, count = [with_roles_swapped(rows.texts[text]) for text in texts.tolist()], len(texts)
    if negative is not None:
        targets = Targets.one_per_row(np.full(count, negative))
        return rows.with_rows(copies, targets, rows.weights[parents] * _REVERSED_WEIGHT, parents, targets)
    # No class is right. The n-gram term learns to reject each, and the network to find them equally likely. That
    # favours no class over another, and so cannot outvote a real row at any weight.
    shape = count, len(rows.task.classes)
    uniform = Targets.from_mask(np.ones(shape))._replace(probabilities=np.full(shape, 1 / shape[1], np.float32).ravel())
    return rows.with_rows(copies, Targets.from_mask(np.zeros(shape)), rows.weights[parents], parents, uniform)
