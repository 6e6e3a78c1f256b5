"""Measuring a model again on labelled rows, once compression has changed its answers."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from convlet.model import Model
from convlet.tasks import LabelLists, Targets
from convlet.text.duplicates import find_duplicates
from convlet.text.mentions import bags_of
from convlet.training.abstention import abstention_thresholds
from convlet.training.splits import few_of_each, row_groups

Dev = tuple[Sequence[Any], LabelLists]  # Some rows, and their labels.


def recalibrated(model: Model, dev: Dev) -> Model:
    """Return the model with the validation score and the rules for abstaining that these rows give."""
    if not (task := model.task).has_labels:
        return model
    (rows, labels), kind, indices = dev, model.inputs.kind, task.class_indices()
    prediction = model.run(rows)
    parsed, logits, truth = prediction.parsed, prediction.logits, np.zeros(prediction.logits.shape, bool)
    for row, row_labels in enumerate(labels):
        truth[row, [indices[label] for label in row_labels if label in indices]] = True
    groups = row_groups(find_duplicates(list(parsed.texts)), kind, bags_of(*parsed) if kind == "relation" else [])
    counted, targets = few_of_each(groups), Targets.from_mask(truth)
    calibration, typicality = abstention_thresholds(
        task, logits[counted], targets.select(counted), groups[counted], len(np.unique(groups))
    )
    if all(label in indices for row_labels in labels for label in row_labels):
        model = model.with_record(validation_score=task.score(logits, targets))
    return replace(model, calibration=calibration, typicality=typicality)
