"""How sure a prediction has to be, for the predictions that pass to have a given precision."""

from numbers import Real
from typing import Any

import numpy as np

from convlet.errors import SettingError
from convlet.tasks.base import Task
from convlet.tasks.multi_label import MultiLabel

_MOST_POINTS = 200
_PRIOR_ROWS = 20  # A few held-out rows cannot show a high precision, so the model's own confidence counts as these.
_LEAST_LEAD = 0.25  # Of the way from chance to certainty.

Calibration = list[list[float]]  # Falling thresholds, each with the precision to expect at or above it.


def decisions(task: Task, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The row, the class and the confidence of each predicted label."""
    if isinstance(task, MultiLabel):
        rows, places = np.nonzero(task.chosen(scores))
        return rows, places, task.probabilities(scores[rows, places])
    return np.arange(len(scores)), *task.best(scores)


def calibration_of(confidences: np.ndarray, correct: np.ndarray) -> Calibration:
    order, counts = np.argsort(-confidences, kind="stable"), np.arange(1, len(correct) + 1)
    precisions = (correct[order].cumsum() + _PRIOR_ROWS * confidences[order].cumsum() / counts) / (counts + _PRIOR_ROWS)
    # One standard error less, or the precision would be missed half of the time.
    precisions -= np.sqrt(precisions * (1 - precisions).clip(0) / (counts + _PRIOR_ROWS))
    kept = np.unique(np.linspace(0, len(order) - 1, min(len(order), _MOST_POINTS)).round().astype(int))
    return np.stack([confidences[order], precisions], axis=1)[kept].round(6).tolist()


def threshold_for(task: Task, calibration: Calibration, precision: Any) -> float:
    """Without a calibration, each prediction that passes has to claim that precision by itself."""
    if not isinstance(precision, Real) or not 0 < float(precision) < 1:
        raise SettingError(f"The precision is {precision!r}. Give a fraction between 0 and 1, such as 0.95.")
    reached = [threshold for threshold, own in calibration if own >= precision]
    threshold = min(reached) if reached else max([float(precision), *(threshold for threshold, _ in calibration)])
    # Where the held-out rows are nearly all right, they would let any guess pass.
    chance = 0 if isinstance(task, MultiLabel) else 1 / len(task.classes)
    return max(threshold, chance + _LEAST_LEAD * (1 - chance))
