"""How confident a prediction has to be, for the predictions that pass to have a given precision."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal

import numpy as np

from convlet.errors import SettingError
from convlet.support.arrays import require
from convlet.support.messages import counted

CONFIDENCE_LEVEL = 0.9  # Of the one-sided bounds on the precision.
_GROWTHS = np.geomspace(1.05, 100, 100)
_MIN_LEAD = 0.25  # Of the way from chance to certainty.
_REASONS = {
    "too few": "The model had too few different texts to hold any out for validation. It takes {rows}",
    "disabled": "The model has no validation rows, as it was trained with validation_fraction=0. Train it without that",
    "continued": "The model was last trained on only some of its classes. Train it again with dev rows of all of them",
    "compressed": "The model was compressed, which changed its confidences. Compress it again with labelled rows",
}
Reason = Literal["too few", "disabled", "continued", "compressed"]


def lower_bounds(answered: np.ndarray, correct: np.ndarray) -> np.ndarray:
    """Return Clopper and Pearson's exact lower confidence bound on each precision."""
    from scipy.special import betaincinv  # Slow to import, and prediction seldom needs it.

    return np.where(correct > 0, betaincinv(correct.clip(1e-9), answered - correct + 1, 1 - CONFIDENCE_LEVEL), 0)


def _faultless_rows(precision: float) -> int:
    """Return how many predictions, all of them right, put the lower bound at this precision."""
    return math.ceil(math.log(1 - CONFIDENCE_LEVEL) / math.log(precision))


@dataclass(frozen=True, eq=False)
class Calibration:
    """What the validation rows showed of a model's precision.

    Attributes:
        points: shape (thresholds, 4). Each has a threshold, a lower bound on the precision at or above it, and the
            numbers of predictions that reached it and that were right.
        labelled_rows: how many rows the user had labelled.
        reason: why there are no points, if there are none.
        is_bound: false for a model of format 1 to 3, whose points have only a threshold and an estimate.
        triples: for relations, the same for the predictions that name one. Those of "no relation" are often most of
            the rows, and would hide the errors among the rest.
    """

    points: np.ndarray
    labelled_rows: int = 0
    reason: Reason = "too few"
    is_bound: bool = True
    triples: "Calibration | None" = None

    @staticmethod
    def lacking(reason: Reason, labelled_rows: int = 0) -> "Calibration":
        return Calibration(np.empty((0, 4)), labelled_rows, reason)

    @staticmethod
    def from_json(stored: Any) -> "Calibration":
        if isinstance(stored, list):
            return Calibration(np.array(stored, np.float64).reshape(-1, 2), is_bound=False)
        require(stored["reason"] in _REASONS, "its calibration is not valid")
        points = np.array(stored["points"], np.float64).reshape(-1, 4)
        triples = Calibration.from_json(stored["triples"]) if "triples" in stored else None
        return Calibration(points, int(stored["labelled_rows"]), stored["reason"], triples=triples)

    def to_json(self) -> Any:
        if not self.is_bound:
            return self.points.tolist()
        stored = {"points": self.points.tolist(), "labelled_rows": self.labelled_rows, "reason": self.reason}
        return stored | ({"triples": self.triples.to_json()} if self.triples else {})

    def threshold_for(self, precision: Any, chance: float) -> float:
        """Return the lowest threshold that supports the precision, or infinity if none does."""
        if not isinstance(precision, Real) or not 0 < float(precision) < 1:
            raise SettingError(f"The precision is {precision!r}. Give a fraction between 0 and 1, such as 0.95.")
        thresholds, bounds = self.points.T[:2]
        fallback = math.inf if self.is_bound else thresholds.max(initial=float(precision))
        threshold = min(thresholds[bounds >= precision], default=fallback)
        # Where the validation rows are nearly all right, they would let any guess pass.
        return max(float(threshold), chance + _MIN_LEAD * (1 - chance))

    def _growth_needed(self, precision: float) -> float:
        """Return how many times as many rows would support the precision, if they were predicted as well."""
        # The few most confident predictions are all right by luck, which more rows would not repeat.
        points = self.points[self.points[:, 2] >= self.points[-1, 2] / 5]
        answered, correct = points.T[2:, None] * _GROWTHS[:, None]
        return float(_GROWTHS[(lower_bounds(answered, correct) >= precision).any(axis=1)].min(initial=math.inf))

    def shortfall(self, precision: float) -> str:
        """Say why no threshold supports the precision, and what would."""
        if not len(self.points):
            more = max(_faultless_rows(precision) - self.labelled_rows, 1)
            return _REASONS[self.reason].format(rows=f"at least {counted(more, 'more labelled row')}")
        best = f"The validation rows support a precision of at most {math.floor(1000 * self.points[:, 1].max()) / 1000}"
        growth = self._growth_needed(precision)
        if growth == math.inf:  # Even the most confident were wrong too often, so the model itself has to improve.
            more = max(_faultless_rows(precision), self.labelled_rows)
            return f"{best}, and the model errs too often for more. It takes {more:,} more labelled rows at the least"
        more = math.ceil((growth - 1) * self.labelled_rows)
        return f"{best}. It takes about {counted(int(float(f'{more:.2g}')), 'more labelled row')}"
