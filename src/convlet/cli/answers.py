"""The columns that `convlet predict` adds."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from convlet.data.cells import Cells
from convlet.runtime import Model
from convlet.tasks import MultiLabel, Regression, SingleLabel

_STEPS = 10_000  # Confidences have four decimals.


class Answers:
    """Called with some rows' texts, it gives the columns that `names` lists.

    Attributes:
        unanswered: for each batch that had any, the number of rows whose entities were not found.
    """

    def __init__(self, model: Model, top: int, threads: int) -> None:
        self._model, self._top, self._threads = model, min(top, len(model.task.classes)), threads
        ranks = ["", *(f"_{rank}" for rank in range(2, self._top + 1))] if isinstance(model.task, SingleLabel) else [""]
        self.names = [f"{name}{rank}" for rank in ranks for name in ("prediction", "confidence")]
        self.names += ["evidence"] * bool(model.network.recipe.bags)
        self.unanswered: list[int] = []
        self._labels = Cells.of(model.task.classes.tolist())
        self._confidences = Cells.of(step / _STEPS for step in range(_STEPS + 1))

    def __call__(self, texts: Sequence[Any]) -> list[Iterable[Any]]:
        model = self._model
        if model.inputs.kind != "relation":
            return self._columns(model.scores(texts, self._threads))
        mentions = [mention for mention in texts if mention is not None]
        if model.network.recipe.bags:
            bags, verdicts = model.verdicts(mentions, self._threads)
            columns = [*self._columns(verdicts.scores[bags]), self._rounded(verdicts.weights)]
        else:
            columns = self._columns(model.scores(mentions, self._threads))
        if len(mentions) == len(texts):
            return columns
        self.unanswered.append(len(texts) - len(mentions))
        return [[None if mention is None else next(found) for mention in texts] for found in map(iter, columns)]

    def _rounded(self, confidences: np.ndarray) -> Cells:
        return self._confidences.take(np.rint(confidences * _STEPS).astype(np.int64).clip(0, _STEPS))

    def _columns(self, scores: np.ndarray) -> list[Iterable[Any]]:
        """A column of labels and one of confidences, for each rank."""
        task, top = self._model.task, self._top
        if isinstance(task, Regression):
            return [
                [float(f"{answer:.6g}") for answer in task.answers(scores)],
                self._rounded(task.confidences(scores)),
            ]
        if isinstance(task, MultiLabel):
            # Cells hold lists: the labels above their thresholds, or the likeliest `top` if more than one is asked for.
            orders = zip(np.argsort(-scores, axis=1, kind="stable"), task.chosen(scores), strict=True)
            places = [order[chosen[order]] if top == 1 else order[:top] for order, chosen in orders]
            shares = zip(task.probabilities(scores).round(4), places, strict=True)
            return [[task.classes[row].tolist() for row in places], [values[row].tolist() for values, row in shares]]
        if top == 1:
            best, confidence = task.best(scores)
            return [self._labels.take(best), self._rounded(confidence)]
        ranked = np.argsort(-scores, axis=1, kind="stable").T[:top]
        confidences, rows = task.probabilities(scores), np.arange(len(scores))
        return [
            column for best in ranked for column in (self._labels.take(best), self._rounded(confidences[rows, best]))
        ]
