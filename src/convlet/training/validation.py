"""What some rows that were not trained on make of a network and an n-gram term."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from convlet.metrics import Score
from convlet.model.record import Blend
from convlet.tasks import Targets, Task
from convlet.training.prepare import Prepared

_BLEND_BOUNDS = (0.05, None), (0, None), (None, None), (0, None)


class Outputs(NamedTuple):
    """The indices of some rows, with the network's logits and the n-gram term's margins, shape (rows, classes)."""

    rows: np.ndarray
    network: np.ndarray
    ngrams: np.ndarray


class ValidationResult(NamedTuple):
    """The blend and the decision thresholds that suit some rows, and how those rows then fare.

    Attributes:
        row_losses: each row's weighted loss at the best scale. Growing confidence raises the plain loss long before
            accuracy falls.
    """

    rows: np.ndarray
    blend: Blend
    task: Task
    logits: np.ndarray
    score: Score
    row_losses: np.ndarray


def blend_prior(prepared: Prepared) -> Blend:
    return prepared.ngrams.blend_prior if prepared.ngrams else Blend()


def validate(prepared: Prepared, outputs: Outputs) -> ValidationResult:
    rows, task = prepared.training_set, prepared.training_set.task
    targets = rows.targets.select(outputs.rows)
    blend, row_losses = _fit_blend(prepared, outputs, targets)
    if rows.bags is not None or not (task.has_labels or prepared.ngrams):  # Rescaling would change their answers.
        blend = Blend()
    logits = blend.logits(outputs.network, outputs.ngrams, prepared.log_prior)
    task = task.calibrated(logits, targets)
    return ValidationResult(outputs.rows, blend, task, logits, task.score(logits, targets), row_losses)


def _fit_blend(prepared: Prepared, outputs: Outputs, targets: Targets) -> tuple[Blend, np.ndarray]:
    """Return the blend with the least loss under a Gaussian prior, and each row's loss with it."""
    (rows, network, ngrams), prior, log_prior = outputs, blend_prior(prepared), prepared.log_prior
    task, weights = prepared.training_set.task, prepared.training_set.weights[rows]
    deviations = np.array([0.25, 0.7 * prior.ngrams or 1, 1.0, 0.5])

    def objective(values: np.ndarray) -> tuple[float, np.ndarray]:
        losses, by_logit = task.loss(Blend(*values).logits(network, ngrams, log_prior), targets)
        by_row = [np.einsum("ij,ij->i", by_logit, network), np.einsum("ij,ij->i", by_logit, ngrams), by_logit.sum(1)]
        by_row.append(-by_logit @ log_prior)
        distances = (values - prior) / deviations
        return losses @ weights + distances @ distances / 2, np.array(by_row) @ weights + distances / deviations

    best = minimize(objective, np.array(prior), jac=True, method="L-BFGS-B", bounds=_BLEND_BOUNDS, tol=1e-5)
    blend = Blend(*best.x.tolist())
    return blend, task.loss(blend.logits(network, ngrams, log_prior), targets)[0] * weights
