"""From a `Prediction` to labels with their confidences, or none where the model abstains."""

import math
from numbers import Real
from typing import Any, Unpack

import numpy as np

from convlet.errors import SettingError
from convlet.model.model import Model
from convlet.model.prediction import Extras, Prediction
from convlet.tasks.abstention import Calibration
from convlet.tasks.decoding import Candidates, Decisions, DecodingRule, Rank

_MAX_LOGITS = 2**22


def confidence_threshold(
    calibration: Calibration, chance: float, precision: float | None, threshold: float | None
) -> tuple[float | None, str]:
    """Return the threshold that a user asks for, and a message if no threshold supports the precision."""
    if precision is not None and threshold is not None:
        raise SettingError("A precision chooses the threshold. Give one of the two.")
    if threshold is not None and not (isinstance(threshold, Real) and 0 <= float(threshold) <= 1):
        raise SettingError(f"The threshold is {threshold!r}. Give a confidence from 0 to 1, such as 0.8.")
    if precision is None:
        return threshold, ""
    if (threshold := calibration.threshold_for(precision, chance)) < math.inf:
        return threshold, ""
    return threshold, (
        f"No label can be given at the precision {precision:g}. {calibration.shortfall(precision)}. "
        "Or ask for a lower precision, or set a threshold of your own."
    )


class Answerer:
    """With a `threshold`, a label of lower confidence is withheld. A `precision` chooses the threshold, and also
    withholds the label of a text that is off topic or has no known word. `DecodingRule` describes the rest.

    Attributes:
        labels, n_ranks: those of the task's `Decoder`.
        shortfall: if no threshold supports the precision, a message that says why.
        batch_rows: how many rows to predict at once, for their logits to take little memory.
    """

    def __init__(
        self,
        model: Model,
        top: int = 1,
        precision: float | None = None,
        parents: str | None = None,
        threshold: float | None = None,
    ) -> None:
        if not (type(top) is int and top >= 1):
            raise SettingError(f"top is {top!r}. Give 1 or more, as in --top 3.")
        self._model, self.precision = model, precision
        self.threshold, self.shortfall = confidence_threshold(
            model.calibration, model.task.chance, precision, threshold
        )
        self._checks_topic = precision is not None and not self.shortfall
        self._decoder = model.task.decoder(DecodingRule(top, self.threshold, precision is not None, parents))
        self.labels, self.n_ranks = self._decoder.labels, self._decoder.n_ranks
        self.batch_rows = 1 + _MAX_LOGITS // len(model.task.classes)

    def run(self, rows: Any, n_jobs: int | None, **extras: Unpack[Extras]) -> Prediction:
        """Run the model for a prediction that has all that the other methods need."""
        extras["typicality"] = self._checks_topic
        return self._model.predictor(n_jobs).run(rows, n_jobs, **extras)

    def _candidates(self, prediction: Prediction) -> Candidates:
        if self._checks_topic:
            assert prediction.has_known_words is not None
            assert prediction.typicality is not None
            minimum = self._model.typicality.threshold
            may_answer = prediction.has_known_words & (minimum is None or prediction.typicality >= minimum)
        else:
            may_answer = np.ones(len(prediction.logits), bool)
            may_answer[prediction.empty_rows] = False
        return Candidates(prediction.logits, prediction.decisions, may_answer)

    def reasons(self, prediction: Prediction) -> list[str]:
        """Return for each row why the model gave none of its classes, or "" if it did or has no threshold."""
        reasons = np.full(len(prediction.logits), "", object)
        if self.threshold is None:
            return reasons.tolist()
        reasons[:] = f"the confidence is under the threshold of {self.threshold:.1%}"
        if self.shortfall:
            reasons[:] = f"no threshold supports the precision {self.precision:g}"
        reasons[~self._candidates(prediction).may_answer] = "the text is unlike the training texts"
        rows, indices, _ = self.decisions(prediction)
        reasons[rows[indices < len(self._model.task.classes)]] = ""
        reasons[prediction.empty_rows] = "the text is empty"
        return reasons.tolist()

    def ranks(self, prediction: Prediction) -> list[Rank]:
        return self._decoder.ranks(self._candidates(prediction))

    def answers(self, prediction: Prediction) -> tuple[list[Any], list[Any]]:
        return self._decoder.answers(self._candidates(prediction))

    def decisions(self, prediction: Prediction) -> Decisions:
        return self._decoder.decisions(self._candidates(prediction))
