"""Measuring a model again on labelled rows, once compression has changed its answers."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from convlet.metrics.headline import headline
from convlet.model import Model
from convlet.tasks import Regression, Targets
from convlet.text.duplicates import find_duplicates
from convlet.text.mentions import bags_of
from convlet.training.calibration import Validation, calibrate
from convlet.training.splits import few_of_each, row_groups


def recalibrated(model: Model, rows: Sequence[Any], labels: Sequence[Sequence[Any]]) -> Model:
    """The model with the held-out score and the calibration that these rows give. Each has a list of its labels."""
    if isinstance(task := model.task, Regression):
        return model
    kind, logits = model.inputs.kind, model.scores(rows)
    header, indices = dict(model.header), {label: index for index, label in enumerate(task.classes.tolist())}
    truth = np.zeros(logits.shape, bool)
    for row, own in enumerate(labels):
        truth[row, [indices[label] for label in own if label in indices]] = True
    groups = row_groups(find_duplicates(model.inputs.texts_of(rows)), kind, bags_of(rows) if kind == "relation" else [])
    counted = few_of_each(groups)
    calibration, typicality = calibrate(
        Validation.of(task, counted, logits[counted], truth[counted]), groups, None, None
    )
    if all(label in indices for own in labels for label in own):
        owners, classes = np.nonzero(truth)
        score = headline(task, Targets.of_pairs(owners, classes, len(truth)), logits, model.negative)
        header["training"] = header["training"] | {"held_out": score.to_json()}
    return Model(header | {"calibration": calibration.to_json(), "typicality": typicality.to_json()}, model.arrays)
