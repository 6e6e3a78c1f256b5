"""From the predictions on validation rows to the thresholds at which a model abstains."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from convlet.model.runner import Runner
from convlet.model.typicality import Scale, Typicality, logit_margins, pretrained_mean
from convlet.support.arrays import unit_rows
from convlet.tasks import Relation, Targets, Task
from convlet.tasks.abstention import Calibration, lower_bounds
from convlet.text.reader import Layout
from convlet.text.vocabulary import Vocabulary

OFF_TOPIC_QUANTILE = 0.055  # The model abstains on a text less typical than all but this much of the validation rows.
_MAX_POINTS = 200
_MIN_ROWS = 10
_CENTROID_ROWS, _MIN_ROWS_PER_CLASS, _MAX_ROWS_PER_CLASS = 50_000, 10, 500


def precision_bounds(confidences: np.ndarray, correct: np.ndarray, design_effect: float = 1.0) -> np.ndarray:
    """Return the points of a `Calibration`, from each prediction's confidence and whether it is right.

    Duplicates are right or wrong together, so it takes `design_effect` predictions to count as one.
    """
    order = np.argsort(-confidences, kind="stable")
    ranked, n_correct = confidences[order], correct[order].cumsum()
    ends = np.flatnonzero(np.diff(ranked, append=-1))  # A threshold cannot part equal confidences.
    ends = ends[np.unique(np.linspace(0, len(ends) - 1, min(len(ends), _MAX_POINTS)).round().astype(int))]
    answered, n_correct = (ends + 1) / design_effect, n_correct[ends] / design_effect
    bounds = lower_bounds(answered, n_correct)
    return np.stack(
        [np.floor(ranked[ends] * 1e9) / 1e9, bounds.round(6), answered.round(2), n_correct.round(2)], axis=1
    )


def _design_effect(groups: np.ndarray, correct: np.ndarray) -> float:
    """Return how many predictions count as one, by how far those of a group are right or wrong together.

    This is Korn and Graubard's effective sample size, held between no such link and a full one.
    """
    groups, residuals = np.unique(groups, return_inverse=True)[1], correct - correct.mean()
    sizes, sums = np.bincount(groups), np.bincount(groups, residuals)
    upper = sizes @ sizes / sizes.sum()
    return float(np.clip(sums @ sums / (residuals @ residuals), 1, upper) if residuals.any() else upper)


def abstention_thresholds(
    task: Task,
    logits: np.ndarray,
    targets: Targets,
    groups: np.ndarray,
    n_labelled: int,
    similarities: np.ndarray | None = None,
) -> tuple[Calibration, Typicality]:
    """Fit both rules to some validation rows. The precision is that of the rows that are typical enough to answer."""
    typicality, decisions = Typicality(), task.decisions(logits)
    rows, classes, confidences = decisions
    if len(logits) < _MIN_ROWS or not len(rows):
        return Calibration.lacking("too few", n_labelled), typicality

    def scale(values: np.ndarray, default: Scale) -> Scale:
        return Scale(float(values.mean()), max(float(values.std()), default.deviation / 10))

    margins, correct = logit_margins(logits), targets.to_dense(len(task.classes))[rows, classes] > 0
    typicality = replace(typicality, margin=scale(margins, typicality.margin))
    if similarities is not None:
        typicality = replace(typicality, similarity=scale(similarities, typicality.similarity))
    scores = typicality.scores(margins, task.log_confidences(decisions, len(logits)), similarities)
    threshold = float(np.quantile(scores, OFF_TOPIC_QUANTILE, method="lower"))
    is_typical = (scores >= threshold)[rows]
    design_effect = _design_effect(groups[rows], correct)

    def calibration_of(mask: np.ndarray) -> Calibration:
        if not mask.any():
            return Calibration.lacking("too few", n_labelled)
        return Calibration(precision_bounds(confidences[mask], correct[mask], design_effect), n_labelled)

    triples = calibration_of(classes != task.negative) if isinstance(task, Relation) else None
    return replace(calibration_of(is_typical), triples=triples), replace(typicality, threshold=threshold)


def _unit_means(vocabulary: Vocabulary, texts: Sequence[str], rows: np.ndarray, with_unseen: bool) -> np.ndarray:
    runner = Runner(vocabulary, Layout(), pretrained_mean(vocabulary, with_unseen))
    return runner.run([texts[row] for row in rows.tolist()], lambda workspace: unit_rows(workspace.outputs), 1)


def _class_sample(targets: Targets, n_classes: int, rows: np.ndarray) -> np.ndarray:
    """Return evenly spaced rows of each class, which are enough for its mean."""
    limit = int(np.clip(_CENTROID_ROWS // n_classes, _MIN_ROWS_PER_CLASS, _MAX_ROWS_PER_CLASS))
    by_class = targets.select(rows).to_sparse(n_classes).tocsc()
    classes = np.split(by_class.indices, by_class.indptr[1:-1])
    return rows[np.unique(np.concatenate([members[:: 1 + len(members) // limit] for members in classes]))]


def centroids_and_similarities(
    vocabulary: Vocabulary,
    texts: Sequence[str],
    targets: Targets,
    groups: np.ndarray,
    validation_rows: np.ndarray,
    logits: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the classes' centroids, and each validation row's cosine with its top class's, leaving its own group out.

    `targets` has the training rows, of which the first of each group counts. Words outside the vocabulary take no part
    in a centroid, which would otherwise give them away.
    """
    n_classes, top_classes, own_groups = logits.shape[1], logits.argmax(axis=1), groups[validation_rows]
    rows = _class_sample(targets, n_classes, np.flatnonzero(groups[: targets.n_rows] == np.arange(targets.n_rows)))
    labels, members = targets.select(rows).to_sparse(n_classes), _unit_means(vocabulary, texts, rows, with_unseen=False)
    sums = labels.T @ members
    others = sums[top_classes]
    if len(validation_rows):
        nearest = rows.searchsorted(own_groups).clip(max=len(rows) - 1)
        is_member = (rows[nearest] == own_groups) & (labels[nearest, top_classes] != 0)
        others[is_member] -= members[nearest[is_member]]
    others[np.abs(others).max(axis=1, initial=0) < 1e-5] = 0  # Rounding is all that is left of a class of one row.
    vectors = _unit_means(vocabulary, texts, validation_rows, with_unseen=True)
    return unit_rows(sums), np.einsum("ij,ij->i", vectors, unit_rows(others))
