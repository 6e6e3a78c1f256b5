"""Choosing validation rows and folds, so that duplicates stay on one side."""

from collections.abc import Hashable, Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from convlet.support.arrays import first_occurrences
from convlet.tasks import Targets
from convlet.text.duplicates import Duplicates
from convlet.text.inputs import Kind

_DEFAULT_FRACTION = 0.1
# By default: fewer than the first say nothing about a model, and more than the second add nothing.
_MIN_GROUPS, _MAX_GROUPS = 10, 5000
_COUNTED_OF_A_GROUP = 5
_HUGE_GROUP = 0.25  # Of the validation rows.


def _joined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the groups of rows that are linked by either of two groupings."""
    rows = np.tile(np.arange(len(first)), 2)
    links = sparse.coo_array((np.ones(len(rows), bool), (rows, np.append(first, second))), (len(first), len(first)))
    return first_occurrences(connected_components(links, directed=False)[1])


def row_groups(duplicates: Duplicates, kind: Kind, bags: Sequence[Hashable]) -> np.ndarray:
    """Return, for each row, the first of those that stay with it: its duplicates and, for relations, its bag.

    A group of over half of the rows would leave nothing to split, so it falls back to a stricter kind of likeness.
    """
    levels = [duplicates.near, duplicates.templates]
    if kind == "pair":
        sides = (np.sort(level.reshape(-1, 2), axis=1) for level in levels)
        levels = [pairs[:, 0] * len(duplicates.near) + pairs[:, 1] for pairs in sides]
    levels = list(map(first_occurrences, levels))
    if kind == "relation":
        by_bag = first_occurrences(bags)
        levels = [*(_joined(level, by_bag) for level in levels), by_bag]
    groups = levels[0]
    for stricter in levels[1:]:
        groups = np.where(np.bincount(groups)[groups] > len(groups) / 2, stricter, groups)
    return groups


def ranks_within(groups: np.ndarray) -> np.ndarray:
    """Return, for each item, how many earlier ones are in its group."""
    order = groups.argsort(kind="stable")
    ranks = np.empty(len(groups), int)
    ranks[order] = np.arange(len(groups)) - groups[order].searchsorted(groups[order])
    return ranks


def few_of_each(groups: np.ndarray) -> np.ndarray:
    """Return the indices of the first few rows of each group.

    A common kind of text then counts for more than a rare one, as it will in use, but no group outweighs the rest.
    """
    return np.flatnonzero(ranks_within(groups) < _COUNTED_OF_A_GROUP)


def _by_class(rows: np.ndarray, targets: Targets, random: np.random.Generator) -> np.ndarray:
    """Shuffle the rows, and then sort them by their first label."""
    rows = random.permutation(rows)
    return rows[np.argsort(targets.first_indices[rows], kind="stable")]


def validation_mask(
    groups: np.ndarray, targets: Targets, fraction: float | None, random: np.random.Generator
) -> np.ndarray:
    """Draw whole groups evenly from the classes. Every class stays in training, as does a huge group."""
    sizes = np.bincount(groups)
    distinct = np.flatnonzero(sizes)
    count = (
        min(round(len(distinct) * _DEFAULT_FRACTION), _MAX_GROUPS)
        if fraction is None
        else round(len(distinct) * fraction)
    )
    if count < (_MIN_GROUPS if fraction is None else 1):
        return np.zeros(len(groups), bool)

    group_of_label = np.repeat(groups, np.diff(targets.offsets))
    order = random.permutation(len(targets.indices))
    kept = group_of_label[order[np.unique(targets.indices[order], return_index=True)[1]]]
    is_huge = sizes[distinct] > np.median(sizes[distinct]) * max(_HUGE_GROUP * count, 3)
    candidates = _by_class(distinct[~np.isin(distinct, kept) & ~is_huge], targets, random)
    count = min(count, len(candidates))
    evenly = ((np.arange(count) + 0.5) * len(candidates) / max(count, 1)).astype(int)
    return np.isin(groups, candidates[evenly])


def folds_of(groups: np.ndarray, targets: Targets, count: int, random: np.random.Generator) -> np.ndarray:
    """Return each row's fold. A group shares one, and each class's groups are dealt out evenly.

    scikit-learn's `StratifiedGroupKFold` does this with a Python loop over the groups, which takes far longer.
    """
    order = _by_class(np.unique(groups), targets, random)
    folds = np.zeros(len(groups), int)
    folds[order] = np.arange(len(order)) % count
    return folds[groups]
