"""Where to cut each label's score, with several labels per text."""

import numpy as np

_FEWEST_EXAMPLES = 5
_SOFTNESS = 0.25  # In logits.
_STEPS = np.linspace(-3, 2, 51)


def _common_threshold(scores: np.ndarray, truth: np.ndarray) -> float:
    """The cut that gives the best micro-F1."""
    order = np.argsort(-scores, axis=None, kind="stable")
    hits, ranked = np.cumsum(truth.ravel()[order]), scores.ravel()[order]
    best = int(np.argmax(hits / (np.arange(1, len(hits) + 1) + hits[-1])))
    return float(ranked[best : best + 2].mean()) if hits[-1] and best + 1 < len(hits) else 0.0


def best_thresholds(scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """For each label, the cut near the common one that gives it the best F1. One with few examples keeps the common.

    Rows near a cut count in part, because the exact optimum on a few rows is mostly luck.
    """
    thresholds = np.full(truth.shape[1], _common_threshold(scores, truth))
    for label in np.flatnonzero(truth.sum(axis=0) >= _FEWEST_EXAMPLES):
        cuts, wanted = thresholds[label] + _STEPS, truth[:, label].astype(np.float64)
        chosen = 0.5 + 0.5 * np.tanh((scores[:, label] - cuts[:, None]) / (2 * _SOFTNESS))
        thresholds[label] = cuts[np.argmax(chosen @ wanted / (chosen.sum(axis=1) + wanted.sum()))]
    return thresholds
