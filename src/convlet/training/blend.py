"""Joining the network's scores with the n-gram term's, in the proportions that suit the held-out rows."""

import math
from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import minimize

from convlet.tasks import SingleLabel, Task
from convlet.training.losses import Loss


class Blend(NamedTuple):
    network: float
    ngrams: float
    shift: float  # Matters only with several labels per text.

    def scores(self, network: np.ndarray, ngrams: np.ndarray) -> np.ndarray:
        return self.network * network + self.ngrams * ngrams + self.shift


NETWORK_ALONE = Blend(1.0, 0.0, 0.0)
_BOUNDS = (0.05, None), (0, None), (None, None)


def usual_blend(task: Task) -> Blend:
    """What held-out rows typically choose. An SVM's margins stay near 1, but logits grow with the classes."""
    rivals = len(task.classes) if isinstance(task, SingleLabel) else 2
    return Blend(0.55, 0.5 + 0.5 * math.log(rivals), 0.0)


def fit_blend(
    network: np.ndarray, ngrams: np.ndarray, rows: np.ndarray, loss: Loss, usual: Blend
) -> tuple[Blend, np.ndarray]:
    """The blend with the least loss, and each row's loss under it. A few rows cannot pull it far from `usual`."""
    spread = np.array([0.25, 0.7 * usual.ngrams or 1, 1.0])

    def objective(values: np.ndarray) -> tuple[float, np.ndarray]:
        scores = torch.from_numpy(Blend(*values).scores(network, ngrams)).requires_grad_()
        with torch.enable_grad():
            total = loss(scores, rows).sum()
        slopes = torch.autograd.grad(total, scores)[0].numpy()
        gradient = np.array([(slopes * network).sum(), (slopes * ngrams).sum(), slopes.sum()])
        strayed = (values - usual) / spread
        return total.item() + strayed @ strayed / 2, gradient + strayed / spread

    found = minimize(objective, np.array(usual), jac=True, method="L-BFGS-B", bounds=_BOUNDS, tol=1e-5)
    blend = Blend(*found.x.tolist())
    return blend, loss(torch.from_numpy(blend.scores(network, ngrams)), rows).numpy()
