"""Errors and correlations between true and predicted numbers."""

import numpy as np

MAX_RANKED = 200_000


def pearson(true: np.ndarray, predicted: np.ndarray) -> float:
    """Return the correlation, or 0 if either side is constant."""
    return float(np.corrcoef(true, predicted)[0, 1]) if np.ptp(true) and np.ptp(predicted) else 0.0


def _ranks(values: np.ndarray) -> np.ndarray:
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (counts.cumsum() - counts / 2)[inverse]


def spearman(true: np.ndarray, predicted: np.ndarray) -> float:
    """Equal values share their mean rank."""
    return pearson(_ranks(true), _ranks(predicted))


class RunningRegressionScores:
    """The errors and both correlations, for rows that come in batches. Spearman's is from a random sample."""

    def __init__(self) -> None:
        self._rows, self._random, self._sample = 0, np.random.default_rng(0), np.empty((3, 0))
        self._origin, self._moments = np.zeros((2, 1)), np.zeros((3, 3))
        self._squared_error = self._absolute_error = 0.0

    def add(self, true: np.ndarray, predicted: np.ndarray) -> None:
        both = np.stack([true, predicted])
        self._origin = self._origin if self._rows else both[:, :1].copy()  # Large numbers would cancel in the sums.
        terms = np.vstack([both - self._origin, np.ones(len(true))])
        self._moments += terms @ terms.T
        self._rows, self._squared_error = self._rows + len(true), self._squared_error + ((true - predicted) ** 2).sum()
        self._absolute_error += abs(true - predicted).sum()
        self._sample = np.hstack([self._sample, [*both, self._random.random(len(true))]])
        if self._sample.shape[1] > MAX_RANKED:
            self._sample = self._sample[:, self._sample[2].argpartition(MAX_RANKED)[:MAX_RANKED]]

    def figures(self) -> dict[str, float]:
        covariance = self._moments[:2, :2] - np.outer(self._moments[2, :2], self._moments[2, :2]) / self._rows
        scale = covariance.diagonal().clip(0).prod() ** 0.5
        return {
            "rows": self._rows,
            "pearson": float(np.clip(covariance[0, 1] / scale, -1, 1)) if scale else 0.0,
            "spearman": spearman(*self._sample[:2]),
            "mean_squared_error": float(self._squared_error / self._rows),
            "rmse": float(self._squared_error / self._rows) ** 0.5,
            "mae": float(self._absolute_error / self._rows),
        }
