"""What the held-out rows make of the present weights."""

from dataclasses import replace
from typing import Any

import numpy as np

from convlet.metrics.headline import headline
from convlet.tasks import MultiLabel, Regression, Task
from convlet.tasks.abstention import calibration_of, decisions
from convlet.training.blend import NETWORK_ALONE, Blend, fit_blend
from convlet.training.losses import Loss
from convlet.training.rows import Rows
from convlet.training.thresholds import best_thresholds


def verdict_on(
    task: Task, rows: Rows, network: np.ndarray, ngrams: np.ndarray, loss: Loss, usual: Blend, negative: int | None
) -> dict[str, Any]:
    """From the two parts' scores: the blend, the thresholds, the calibration, the score and each row's loss.

    It is fit for JSON, so that a checkpoint can keep it.
    """
    # The losses are measured after rescaling, because growing confidence raises them long before accuracy falls.
    blend, losses = fit_blend(network, ngrams, rows.held, loss, usual)
    if rows.bags is not None or isinstance(task, Regression):  # Rescaling would change their answers.
        blend = NETWORK_ALONE
    scores, truth = blend.scores(network, ngrams), rows.matrix[rows.held].toarray()
    verdict: dict[str, Any] = {"blend": blend, "losses": losses.tolist(), "calibration": []}
    if isinstance(task, MultiLabel):
        task = replace(task, thresholds=best_thresholds(scores, truth))
        verdict["thresholds"] = task.thresholds.tolist()
    if not isinstance(task, Regression):
        own, places, confidences = decisions(task, scores)
        verdict["calibration"] = calibration_of(confidences, truth[own, places])
    return verdict | {"held_out": headline(task, rows.targets.select(rows.held), scores, negative).to_json()}
