"""Texts that another model has labelled."""

from typing import NamedTuple

import numpy as np

from convlet.tasks import Targets, Task

_MIN_PROBABILITY = 0.005  # Leaving out smaller ones keeps the targets small however many classes there are.


class SoftLabels(NamedTuple):
    """The network learns the other model's probabilities, `soft_targets`, and the n-gram term its answers, `targets`.

    The first `n_real_texts` of the texts are the user's own, and the rest are synthetic. Labels that
    `saw_labels` come from a model that was trained on the user's, and so would give cross-validation's folds away.
    """

    texts: list[str]
    targets: Targets
    soft_targets: Targets
    n_real_texts: int = 0
    saw_labels: bool = True

    @staticmethod
    def of(texts: list[str], task: Task, logits: np.ndarray, indices: np.ndarray) -> "SoftLabels":
        """`logits` are those of a model with this `task`, whose classes have these `indices` in the student's."""
        probabilities, predicted = task.probabilities(logits), task.predicted_mask(logits)
        is_kept = predicted | (probabilities > _MIN_PROBABILITY)
        hard, soft = Targets.from_mask(predicted), Targets.from_mask(is_kept)
        return SoftLabels(
            texts,
            hard._replace(indices=indices[hard.indices]),
            Targets(indices[soft.indices], soft.offsets, probabilities[is_kept].astype(np.float32)),
        )
