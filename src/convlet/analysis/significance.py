"""Whether a sweep's gaps in score are more than noise.

A gap has two sources of noise: the seeds of the runs, and the sample of test rows that scores them all. Each is
estimated by itself and gets its own t quantile, which errs on the safe side when there are few seeds.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

FALSE_ALARM_RATE = 0.05  # For all of a sweep's comparisons together.
_MAX_BLOCKS = 50


class Scores(NamedTuple):
    """The scores of one choice of settings, with two seeds or more.

    Attributes:
        by_seed: (seeds,) on all the test rows.
        left_out: (seeds, blocks) on the test rows without each block.
    """

    by_seed: np.ndarray
    left_out: np.ndarray


class Gap(NamedTuple):
    """A variant's mean score less the baseline's, and the half-width of its confidence interval."""

    size: float
    margin: float

    @property
    def is_significant(self) -> bool:
        return abs(self.size) > self.margin


def blocks_of(groups: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Return a block for each test row. Rows of one group, such as equal texts, are not independent and share one."""
    distinct, numbers = np.unique(groups, return_inverse=True)
    return random.permutation(len(distinct))[numbers] % _MAX_BLOCKS


def jackknife(score: Callable[[np.ndarray], float], blocks: np.ndarray) -> list[float]:
    """Return the score without each block in turn. `score` gets row indices, and need not be a mean over the rows."""
    return [score(np.flatnonzero(blocks != block)) for block in range(blocks.max() + 1)]


def gaps(baseline: Scores, variants: Sequence[Scores], comparisons: int) -> list[Gap]:
    """Compare the values of one setting with the baseline.

    `comparisons` counts those of the whole sweep, among which Bonferroni's correction divides the false-alarm rate.
    """
    from scipy.stats import t

    # Two or three seeds say too little of their own variance, so a setting's values pool theirs.
    by_seed = [scores.by_seed for scores in (baseline, *variants)]
    degrees_of_freedom = sum(len(scores) - 1 for scores in by_seed)
    pooled = sum(len(scores) * scores.var() for scores in by_seed) / degrees_of_freedom

    blocks, tail = baseline.left_out.shape[1], FALSE_ALARM_RATE / 2 / comparisons
    seed_quantile, row_quantile = t.isf(tail, [degrees_of_freedom, blocks - 1])
    results = []
    for variant in variants:
        # Both sides have the same rows, so only those that they answer differently add noise.
        left_out_gaps = variant.left_out.mean(axis=0) - baseline.left_out.mean(axis=0)
        from_rows = row_quantile * np.sqrt((blocks - 1) * left_out_gaps.var())
        # A choice that barely learns varies far more than the pool.
        seed_variance = max(pooled, variant.by_seed.var(ddof=1), baseline.by_seed.var(ddof=1))
        from_seeds = seed_quantile * np.sqrt(seed_variance * (1 / len(variant.by_seed) + 1 / len(baseline.by_seed)))
        size = variant.by_seed.mean() - baseline.by_seed.mean()
        results.append(Gap(float(size), float(np.hypot(from_seeds, from_rows))))
    return results
