"""From the predictions on validation rows to the thresholds at which a model abstains."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from convlet.model.typicality import (
    Scale,
    Typicality,
    log_confidences,
    logit_margins,
    mean_vectors,
    read_in_chunks,
    unit_rows,
)
from convlet.tasks import Task
from convlet.tasks.abstention import Calibration, decisions, lower_bounds
from convlet.text.reader import Reader

OFF_TOPIC_QUANTILE = 0.055  # A text that is less typical than all but this share of the validation rows is declined.
_MOST_POINTS = 200
_FEWEST_FOR_SCALES = 10
_CENTROID_ROWS, _FEWEST_OF_A_CLASS, _MOST_OF_A_CLASS = 50_000, 10, 500


class Validation(NamedTuple):
    """What a model made of some rows that it had not learnt from.

    Attributes:
        rows, top_classes, margins, log_confidences: shape (rows,). Each row's index, its likeliest class, and that
            class's signs for `Typicality`.
        owners, confidences, correct: shape (predicted labels,). `owners` are positions in `rows`.
    """

    rows: np.ndarray
    top_classes: np.ndarray
    margins: np.ndarray
    log_confidences: np.ndarray
    owners: np.ndarray
    confidences: np.ndarray
    correct: np.ndarray

    @staticmethod
    def of(task: Task, rows: np.ndarray, logits: np.ndarray, truth: np.ndarray) -> "Validation":
        """`logits` and the boolean `truth` have the shape (rows, classes)."""
        owners, classes, confidences = decisions(task, logits)
        signs = logit_margins(logits), log_confidences(task, logits)
        return Validation(rows, logits.argmax(axis=1), *signs, owners, confidences, truth[owners, classes])

    def to_json(self) -> list[list[Any]]:
        return [column.tolist() for column in self]

    @staticmethod
    def from_json(columns: list[list[Any]]) -> "Validation":
        return Validation(*map(np.array, columns, (int, int, float, float, int, float, bool)))


def precision_bounds(confidences: np.ndarray, correct: np.ndarray, design_effect: float = 1.0) -> np.ndarray:
    """The points of a `Calibration`, from each prediction's confidence and whether it is right.

    Duplicates are right or wrong together, so it takes `design_effect` predictions to count as one.
    """
    order = np.argsort(-confidences, kind="stable")
    ranked, right = confidences[order], correct[order].cumsum()
    ends = np.flatnonzero(np.diff(ranked, append=-1))  # A threshold cannot part equal confidences.
    ends = ends[np.unique(np.linspace(0, len(ends) - 1, min(len(ends), _MOST_POINTS)).round().astype(int))]
    answered, right = (ends + 1) / design_effect, right[ends] / design_effect
    bounds = lower_bounds(answered, right)
    return np.stack([np.floor(ranked[ends] * 1e9) / 1e9, bounds.round(6), answered.round(2), right.round(2)], axis=1)


def _design_effect(groups: np.ndarray, correct: np.ndarray) -> float:
    """How many predictions count as one independent one, by how far those of a group are right or wrong together.

    This is Korn and Graubard's effective sample size, held between no such link and a full one.
    """
    groups, residuals = np.unique(groups, return_inverse=True)[1], correct - correct.mean()
    sizes, sums = np.bincount(groups), np.bincount(groups, residuals)
    most = sizes @ sizes / sizes.sum()
    return float(np.clip(sums @ sums / (residuals @ residuals), 1, most) if residuals.any() else most)


def _vectors(reader: Reader, texts: Sequence[str], rows: np.ndarray, with_unseen: bool) -> np.ndarray:
    chunks = read_in_chunks(reader, [texts[row] for row in rows.tolist()])
    vectors = [mean_vectors(reader, buffers, with_unseen) for _, buffers in chunks]
    return np.concatenate(vectors) if vectors else np.empty((0, reader.facts[0].shape[1]), np.float32)


def _class_sample(labels: sparse.csr_array, rows: np.ndarray) -> np.ndarray:
    """Evenly spaced rows of each class, which are enough for its mean."""
    most = int(np.clip(_CENTROID_ROWS // labels.shape[1], _FEWEST_OF_A_CLASS, _MOST_OF_A_CLASS))
    by_class = labels[rows].tocsc()
    members = np.split(by_class.indices, by_class.indptr[1:-1])
    return rows[np.unique(np.concatenate([own[:: 1 + len(own) // most] for own in members]))]


def centroids_and_similarities(
    reader: Reader, texts: Sequence[str], labels: sparse.csr_array, groups: np.ndarray, validation: Validation
) -> tuple[np.ndarray, np.ndarray]:
    """The classes' centroids, and each validation row's cosine with that of its top class, leaving its own group out.

    `labels` has the training rows, of which the first of each group counts. Words outside the vocabulary take no part
    in a centroid, which would otherwise give them away.
    """
    rows = _class_sample(labels, np.flatnonzero(groups[: labels.shape[0]] == np.arange(labels.shape[0])))
    members = _vectors(reader, texts, rows, with_unseen=False)
    sums = labels[rows].T.astype(np.float32) @ members
    others, own_groups = sums[validation.top_classes], groups[validation.rows]
    if len(validation.rows):
        own = rows.searchsorted(own_groups).clip(max=len(rows) - 1)
        is_member = (rows[own] == own_groups) & (labels[rows[own], validation.top_classes] != 0)
        others[is_member] -= members[own[is_member]]
    others[np.abs(others).max(axis=1, initial=0) < 1e-5] = 0  # Rounding is all that is left of a class of one row.
    vectors = _vectors(reader, texts, validation.rows, with_unseen=True)
    return unit_rows(sums), np.einsum("ij,ij->i", vectors, unit_rows(others))


def calibrate(
    validation: Validation, groups: np.ndarray, centroids: np.ndarray | None, similarities: np.ndarray | None
) -> tuple[Calibration, Typicality]:
    """The precision is that of the rows that are typical enough to be answered. `groups` has all rows' groups."""
    typicality, labelled_rows = Typicality(centroids), int(np.count_nonzero(np.bincount(groups)))
    if len(validation.rows) < _FEWEST_FOR_SCALES or not len(validation.owners):
        return Calibration.lacking("too few", labelled_rows), typicality

    def scale(values: np.ndarray, usual: Scale) -> Scale:
        return Scale(float(values.mean()), max(float(values.std()), usual.deviation / 10))

    typicality = replace(typicality, margin=scale(validation.margins, typicality.margin))
    if similarities is not None:
        typicality = replace(typicality, similarity=scale(similarities, typicality.similarity))
    scores = typicality.scores(validation.margins, validation.log_confidences, similarities)
    threshold = float(np.quantile(scores, OFF_TOPIC_QUANTILE, method="lower"))
    is_typical = (scores >= threshold)[validation.owners]
    design_effect = _design_effect(groups[validation.rows[validation.owners]], validation.correct)
    points = precision_bounds(validation.confidences[is_typical], validation.correct[is_typical], design_effect)
    return Calibration(points, labelled_rows), replace(typicality, threshold=threshold)
