"""Choosing the rows to hold out."""

from collections.abc import Hashable, Iterable

import numpy as np

from convlet.support.arrays import first_equals
from convlet.tasks import Targets

_DEFAULT_SHARE = 0.1
# By default: fewer than the first say nothing about a model, and more than the second add nothing.
_FEWEST, _MOST = 10, 5000


def held_out_rows(
    texts: Iterable[Hashable], targets: Targets, share: float | None, random: np.random.Generator
) -> np.ndarray:
    """A mask of rows drawn evenly from the classes. Equal texts stay together, and every class stays in training."""
    groups = first_equals(texts)
    distinct = np.flatnonzero(groups == np.arange(len(groups)))
    wanted = min(round(len(distinct) * _DEFAULT_SHARE), _MOST) if share is None else round(len(distinct) * share)
    if wanted < (_FEWEST if share is None else 1):
        return np.zeros(len(groups), bool)

    group_of_label = np.repeat(groups, np.diff(targets.offsets))
    order = random.permutation(len(targets.places))
    kept = group_of_label[order[np.unique(targets.places[order], return_index=True)[1]]]
    candidates = random.permutation(distinct[~np.isin(distinct, kept)])
    first_labels = np.append(targets.places, 0)[targets.offsets[candidates]]
    candidates = candidates[np.argsort(first_labels, kind="stable")]
    wanted = min(wanted, len(candidates))
    evenly = ((np.arange(wanted) + 0.5) * len(candidates) / max(wanted, 1)).astype(int)
    return np.isin(groups, candidates[evenly])
