"""Correlations between true and predicted numbers."""

import numpy as np


def pearson(true: np.ndarray, predicted: np.ndarray) -> float:
    """0 if either side is constant."""
    return float(np.corrcoef(true, predicted)[0, 1]) if np.ptp(true) and np.ptp(predicted) else 0.0


def _ranks(values: np.ndarray) -> np.ndarray:
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (counts.cumsum() - counts / 2)[places]


def spearman(true: np.ndarray, predicted: np.ndarray) -> float:
    """Equal values share their mean rank."""
    return pearson(_ranks(true), _ranks(predicted))
