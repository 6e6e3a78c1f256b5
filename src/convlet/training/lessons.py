"""Texts that another model has labelled."""

from typing import NamedTuple

import numpy as np

from convlet.tasks import MultiLabel, Targets, Task

_LEAST_SHARE = 0.005  # Leaving out smaller ones keeps the targets small however many classes there are.


class Lessons(NamedTuple):
    """The network learns the `shares` that the model gave each class, and the n-gram term its `answers`.

    The first `originals` of the texts are the user's own, and the rest are made up.
    """

    texts: list[str]
    answers: Targets
    shares: Targets
    originals: int = 0

    @staticmethod
    def of(texts: list[str], task: Task, scores: np.ndarray, places: np.ndarray) -> "Lessons":
        """`scores` are those of a model with this `task`, and `places` says where its classes are in the student's."""
        shares = task.probabilities(scores)
        chosen = (
            task.chosen(scores) if isinstance(task, MultiLabel) else scores.argmax(1)[:, None] == range(len(places))
        )
        (rows, classes), (soft_rows, soft_classes) = np.nonzero(chosen), np.nonzero(chosen | (shares > _LEAST_SHARE))
        soft = Targets.of_pairs(soft_rows, places[soft_classes], len(scores))
        amounts = shares[soft_rows, soft_classes].astype(np.float32)
        return Lessons(texts, Targets.of_pairs(rows, places[classes], len(scores)), soft._replace(amounts=amounts))
