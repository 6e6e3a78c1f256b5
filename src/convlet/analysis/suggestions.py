"""Choosing the rows that are most worth labelling next.

A row's weight is the model's uncertainty, raised if it is likely to be of a rare class. Among the heaviest rows, each
choice is the one that is like the most weight that no earlier choice is like: greedy facility location.
"""

import heapq
from collections.abc import Iterator, Sequence
from itertools import chain, islice, zip_longest
from numbers import Integral
from typing import Any

import numpy as np

from convlet.errors import SettingError
from convlet.model import Model
from convlet.support.arrays import unit_rows
from convlet.text.duplicates import find_duplicates

_CANDIDATES_PER_CHOICE, _MIN_CANDIDATES, _MAX_COMPARED = 10, 500, 3000
_RARITY = 0.5  # The exponent of a class's inverse frequency.
_SHARPNESS = 4  # The exponent of a cosine, so that only near rows count as alike.
_BATCH_ROWS = 20_000


def _weights(model: Model, rows: Sequence[Any], n_jobs: int | None) -> np.ndarray:
    """A row without text has the weight -1."""
    prediction, task = model.run(rows, n_jobs), model.task
    probabilities = task.probabilities(prediction.logits)
    if task.is_multi_label:
        uncertainty = (4 * probabilities * (1 - probabilities)).max(axis=1)
    else:
        second, first = np.partition(np.pad(probabilities, ((0, 0), (1, 0))), -2)[:, -2:].T
        uncertainty = 1 - (first - second)
    rarity = model.class_prior.clip(1 / max(model.record.rows, 1)) ** -_RARITY
    weights = uncertainty * (probabilities @ rarity) / probabilities.sum(axis=1).clip(1e-30)
    weights[prediction.empty_rows] = -1
    return weights


def _distinct(model: Model, rows: Sequence[Any], order: np.ndarray, count: int) -> np.ndarray:
    """Return the first `count` of `order` that are no near-duplicate of an earlier one."""
    size = 2 * count
    while True:
        texts, step = model.parse([rows[row] for row in order[:size].tolist()]).texts, model.inputs.texts_per_row
        groups = find_duplicates([" ".join(texts[at : at + step]) for at in range(0, len(texts), step)]).near
        firsts = np.sort(np.unique(groups, return_index=True)[1])
        if len(firsts) >= count or size >= len(order):
            return order[firsts[:count]]
        size *= 4


def _by_coverage(vectors: np.ndarray, weights: np.ndarray) -> Iterator[int]:
    """Yield every row. A row's gain only ever falls, so a stale one is computed again only when it is on top."""
    vectors = unit_rows(vectors - vectors.mean(axis=0))
    likeness, covered = (vectors @ vectors.T).clip(0) ** _SHARPNESS, np.zeros(len(vectors), np.float32)
    heap = sorted(zip((-likeness @ weights).tolist(), range(len(vectors)), strict=True))
    while heap:
        _, row = heapq.heappop(heap)
        entry = -float((likeness[row] - covered).clip(0) @ weights), row
        if heap and entry > heap[0]:
            heapq.heappush(heap, entry)
        else:
            covered = np.maximum(covered, likeness[row])
            yield row


def suggest(model: Model, rows: Sequence[Any], count: Any, n_jobs: int | None) -> np.ndarray:
    """Return the positions of `count` rows, the most useful first, or fewer if there are no more distinct texts."""
    if not isinstance(count, Integral) or isinstance(count, bool) or count < 1:
        raise SettingError(f"The number of rows to suggest must be a whole number from 1, not {count!r}.")
    if not model.task.has_labels:
        raise SettingError("This model predicts a number, so it has no uncertainty to choose by. Label random rows.")
    batches = (rows[start : start + _BATCH_ROWS] for start in range(0, len(rows), _BATCH_ROWS))
    weights = np.concatenate([np.empty(0), *(_weights(model, batch, n_jobs) for batch in batches)]).astype(np.float32)
    order = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights >= 0)]
    if not len(order):
        return order
    candidates = _distinct(model, rows, order, max(_MIN_CANDIDATES, _CANDIDATES_PER_CHOICE * int(count)))
    n_parts, chosen = -(-len(candidates) // _MAX_COMPARED), []  # Each part's time and memory are quadratic.
    for part in (candidates[start::n_parts] for start in range(n_parts)):
        vectors = model.embed([rows[row] for row in part.tolist()], n_jobs)
        chosen.append(part[list(islice(_by_coverage(vectors, weights[part]), -(-int(count) // n_parts)))])
    return np.array([row for row in chain(*zip_longest(*chosen)) if row is not None][: int(count)], int)
