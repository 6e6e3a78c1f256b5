"""The decision threshold on each label's logit, with several labels per text."""

import numpy as np

_MIN_EXAMPLES = 5
_SOFTNESS = 0.25  # In logits.
_STEPS = np.linspace(-3, 2, 51)


def _common_threshold(logits: np.ndarray, truth: np.ndarray) -> float:
    """Return the one threshold that gives the best micro-F1."""
    order = np.argsort(-logits, axis=None, kind="stable")
    hits, ranked = np.cumsum(truth.ravel()[order]), logits.ravel()[order]
    best = int(np.argmax(hits / (np.arange(1, len(hits) + 1) + hits[-1])))
    return float(ranked[best : best + 2].mean()) if hits[-1] and best + 1 < len(hits) else 0.0


def best_thresholds(logits: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Return, for each label, the threshold near the common one that gives it the best F1.

    Both arrays have the shape (rows, classes). A label with few examples keeps the common threshold. Rows near a
    threshold count in part, because the exact optimum on a few rows is mostly luck.
    """
    thresholds = np.full(truth.shape[1], _common_threshold(logits, truth))
    for label in np.flatnonzero(truth.sum(axis=0) >= _MIN_EXAMPLES):
        candidates, has_label = thresholds[label] + _STEPS, truth[:, label].astype(np.float64)
        predicted = 0.5 + 0.5 * np.tanh((logits[:, label] - candidates[:, None]) / (2 * _SOFTNESS))
        thresholds[label] = candidates[np.argmax(predicted @ has_label / (predicted.sum(axis=1) + has_label.sum()))]
    return thresholds
