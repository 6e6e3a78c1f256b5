"""The columns that `convlet predict` adds."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from convlet.data.cells import Cells
from convlet.explaining import explain
from convlet.model import Model
from convlet.model.answers import Answerer
from convlet.tasks import SingleLabel

_STEPS = 10_000  # Confidences have four decimals.
_SHOWN_PHRASES = 5


class Answers:
    """Called with some rows' texts, it gives the columns that `names` lists.

    Attributes:
        unanswered: for each batch that had any, the number of rows with no text, or whose entities were not found.
        declined: for each batch, the number of other rows on which the model abstained.
    """

    def __init__(self, model: Model, answerer: Answerer, explains: bool, threads: int) -> None:
        self._model, self._answerer, self._explains, self._threads = model, answerer, explains, threads
        self._is_single, self._has_bags = isinstance(model.task, SingleLabel), bool(model.network.recipe.bags)
        ranks = ["", *(f"_{rank}" for rank in range(2, answerer.top + 1) if self._is_single)]
        self.names = [f"{name}{rank}" for rank in ranks for name in ("prediction", "confidence")]
        self.names += ["evidence"] * self._has_bags + ["explanation"] * explains
        self.unanswered, self.declined = list[int](), list[int]()
        self._labels = Cells.of(answerer.labels)
        self._confidences = Cells.of([*(step / _STEPS for step in range(_STEPS + 1)), None])

    def __call__(self, texts: Sequence[Any]) -> list[Iterable[Any]]:
        if self._model.inputs.kind != "relation" or None not in texts:
            return self._columns(texts)
        columns = self._columns(mentions := [mention for mention in texts if mention is not None])
        self.unanswered.append(len(texts) - len(mentions))
        return [[None if mention is None else next(found) for mention in texts] for found in map(iter, columns)]

    def _columns(self, rows: Sequence[Any]) -> list[Iterable[Any]]:
        if self._has_bags:
            bags, verdicts = self._model.verdicts(rows, self._threads)
            scores = verdicts.scores[bags]
        else:
            scores = self._model.scores(rows, self._threads)
        if len(empty := self._model.empty_rows(scores)):
            self.unanswered.append(len(empty))

        def chosen(cells: Cells, indices: np.ndarray) -> Cells:
            indices[empty] = -1  # The last cell is None.
            return cells.take(indices)

        def rounded(confidences: np.ndarray) -> Cells:
            return chosen(self._confidences, np.rint(confidences * _STEPS).astype(np.int64).clip(0, _STEPS))

        def listed(values: list[Any]) -> list[Any]:
            for row in empty.tolist():
                values[row] = None
            return values

        columns: list[Iterable[Any]] = []
        if self._is_single:
            ranks = self._answerer.ranks(rows, scores)
            unlabelled = int(np.count_nonzero(ranks[0][0] == len(self._labels) - 1))
            for labels, confidences in ranks:
                columns += chosen(self._labels, labels), rounded(confidences)
        else:
            answers = self._answerer.answers(rows, scores)
            unlabelled = answers[0].count([])
            columns += map(listed, answers)
        if self._answerer.threshold is not None:
            self.declined.append(unlabelled - len(empty))
        if self._has_bags:
            columns.append(rounded(verdicts.weights))
        if self._explains:
            columns.append(listed(explain(self._model, rows, n_jobs=self._threads).to_json(_SHOWN_PHRASES)))
        return columns
