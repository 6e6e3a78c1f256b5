"""The third stage of `fit`: the blend, the decision thresholds and the rules for abstaining."""

from typing import NamedTuple

import numpy as np

from convlet.metrics import Score
from convlet.model.record import Blend
from convlet.model.typicality import Typicality
from convlet.tasks import Task
from convlet.tasks.abstention import Calibration
from convlet.training.abstention import abstention_thresholds, centroids_and_similarities
from convlet.training.config import TrainingConfig
from convlet.training.prepare import Prepared
from convlet.training.train import Trained
from convlet.training.validation import Outputs, blend_prior, validate

# The blend is fitted on models that have trained less than the final one, whose logits are larger.
_LOGIT_SCALE_AFTER_REFITTING, _LOGIT_SCALE_AFTER_FOLDS = 0.95, 0.84


class Calibrated(NamedTuple):
    """`class_frequencies`, shape (classes,), are those among the rows that the rest was fitted on."""

    task: Task
    blend: Blend
    score: Score | None
    calibration: Calibration
    typicality: Typicality
    class_frequencies: np.ndarray


def calibrate(prepared: Prepared, trained: Trained, out_of_fold: Outputs | None, config: TrainingConfig) -> Calibrated:
    """The score is that of the validation rows. All else uses the out-of-fold outputs, where there are some."""
    rows, task = prepared.training_set, prepared.training_set.task
    result = trained.validation and validate(prepared, trained.validation)
    score, scale = result and result.score, _LOGIT_SCALE_AFTER_REFITTING if trained.is_refitted else 1
    if out_of_fold:
        result, scale = validate(prepared, out_of_fold), _LOGIT_SCALE_AFTER_FOLDS

    blend, counted, logits = blend_prior(prepared), np.empty(0, np.int64), np.empty((0, len(task.classes)))
    if result:
        task, blend, counted = result.task, result.blend, rows.for_calibration(result.rows)
        logits = result.logits[result.rows.searchsorted(counted)]
    if task.is_single_label and rows.bags is None:
        blend = Blend(*(scale * part for part in blend))

    calibration, typicality = _abstention(prepared, task, counted, logits)
    if config.validation_fraction == 0 and not len(counted):
        calibration = Calibration.lacking("disabled")
    targets = rows.targets.select(counted if len(counted) else np.arange(len(rows.groups)))
    frequencies = np.bincount(targets.indices, minlength=len(task.classes)) / targets.n_rows
    return Calibrated(task, blend, score, calibration, typicality, frequencies)


def _abstention(
    prepared: Prepared, task: Task, counted: np.ndarray, logits: np.ndarray
) -> tuple[Calibration, Typicality]:
    if not task.has_labels:
        return Calibration.lacking("too few"), Typicality()
    rows, centroids, similarities = prepared.training_set, None, None
    if prepared.vocabulary.pieces and rows.inputs.kind == "text":
        training_targets = rows.targets.select(np.arange(rows.n_user_texts))
        centroids, similarities = centroids_and_similarities(
            prepared.vocabulary, rows.texts, training_targets, rows.groups, counted, logits
        )
    calibration, typicality = abstention_thresholds(
        task, logits, rows.targets.select(counted), rows.groups[counted], len(np.unique(rows.groups)), similarities
    )
    return calibration, typicality if centroids is None else typicality.with_centroids(centroids)
