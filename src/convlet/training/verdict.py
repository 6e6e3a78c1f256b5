"""What the held-out rows make of the present weights."""

from dataclasses import replace
from typing import Any

import numpy as np

from convlet.metrics.headline import headline
from convlet.tasks import MultiLabel, Regression, Task
from convlet.training.blend import NETWORK_ALONE, Blend, fit_blend
from convlet.training.calibration import Validation
from convlet.training.losses import Loss
from convlet.training.rows import Rows
from convlet.training.thresholds import best_thresholds


def verdict_on(
    task: Task,
    rows: Rows,
    held: np.ndarray,
    scores: tuple[np.ndarray, np.ndarray],
    loss: Loss,
    usual: Blend,
    negative: int | None,
    calibrates: bool,
) -> dict[str, Any]:
    """From the network's and the n-gram term's scores of the rows `held`: the blend, the thresholds, the score and
    each row's loss, and if it `calibrates`, the `Validation`. It is fit for JSON, so that a checkpoint can keep it.
    """
    # The losses are measured after rescaling, because growing confidence raises them long before accuracy falls.
    blend, losses = fit_blend(*scores, held, loss, usual)
    if rows.bags is not None or isinstance(task, Regression):  # Rescaling would change their answers.
        blend = NETWORK_ALONE
    logits, truth = blend.scores(*scores), rows.matrix[held].toarray()
    verdict: dict[str, Any] = {"blend": blend, "losses": losses.tolist()}
    if isinstance(task, MultiLabel):
        task = replace(task, thresholds=best_thresholds(logits, truth))
        verdict["thresholds"] = task.thresholds.tolist()
    if calibrates and not isinstance(task, Regression):
        counts = np.isin(held, rows.for_calibration(held))
        verdict["validation"] = Validation.of(task, held[counts], logits[counts], truth[counts]).to_json()
    return verdict | {"held_out": headline(task, rows.targets.select(held), logits, negative).to_json()}
