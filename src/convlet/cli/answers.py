"""The columns that `convlet predict` adds."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from convlet.data.cells import Cells
from convlet.explaining import explain
from convlet.runtime import Model
from convlet.runtime.answers import Answerer
from convlet.tasks import SingleLabel

_STEPS = 10_000  # Confidences have four decimals.
_SHOWN_PHRASES = 5


class Answers:
    """Called with some rows' texts, it gives the columns that `names` lists.

    Attributes:
        unanswered: for each batch that had any, the number of rows whose entities were not found.
    """

    def __init__(self, model: Model, answerer: Answerer, explains: bool, threads: int) -> None:
        self._model, self._answerer, self._explains, self._threads = model, answerer, explains, threads
        self._is_single, self._has_bags = isinstance(model.task, SingleLabel), bool(model.network.recipe.bags)
        ranks = ["", *(f"_{rank}" for rank in range(2, answerer.top + 1) if self._is_single)]
        self.names = [f"{name}{rank}" for rank in ranks for name in ("prediction", "confidence")]
        self.names += ["evidence"] * self._has_bags + ["explanation"] * explains
        self.unanswered: list[int] = []
        self._labels = Cells.of(answerer.labels)
        self._confidences = Cells.of(step / _STEPS for step in range(_STEPS + 1))

    def __call__(self, texts: Sequence[Any]) -> list[Iterable[Any]]:
        if self._model.inputs.kind != "relation" or None not in texts:
            return self._columns(texts)
        columns = self._columns(mentions := [mention for mention in texts if mention is not None])
        self.unanswered.append(len(texts) - len(mentions))
        return [[None if mention is None else next(found) for mention in texts] for found in map(iter, columns)]

    def _rounded(self, confidences: np.ndarray) -> Cells:
        return self._confidences.take(np.rint(confidences * _STEPS).astype(np.int64).clip(0, _STEPS))

    def _columns(self, rows: Sequence[Any]) -> list[Iterable[Any]]:
        more: list[Iterable[Any]] = []
        if self._has_bags:
            bags, verdicts = self._model.verdicts(rows, self._threads)
            scores, more = verdicts.scores[bags], [self._rounded(verdicts.weights)]
        else:
            scores = self._model.scores(rows, self._threads)
        if self._explains:
            more.append(explain(self._model, rows, n_jobs=self._threads).to_json(_SHOWN_PHRASES))
        if not self._is_single:
            return [*self._answerer.answers(rows, scores), *more]
        ranks = self._answerer.ranks(rows, scores)
        return [
            *(column for best, shares in ranks for column in (self._labels.take(best), self._rounded(shares))),
            *more,
        ]
