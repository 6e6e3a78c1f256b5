"""The columns that `convlet predict` adds."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from convlet.data.cells import Cells
from convlet.explaining import explanations_of
from convlet.model import Model
from convlet.model.answers import Answerer

_STEPS = 10_000  # Confidences have four decimals.
_SHOWN_PHRASES = 5


class AnswerColumns:
    """Called with some rows' texts, it gives the columns that `names` lists.

    Attributes:
        unanswered: for each batch that had any, the number of rows with no text, or whose entities were not found.
        abstained: for each batch, the number of other rows on which the model abstained.
    """

    def __init__(self, model: Model, answerer: Answerer, explains: bool, threads: int) -> None:
        self._model, self._answerer, self._explains, self._threads = model, answerer, explains, threads
        self._has_bags = bool(model.network.recipe.bags)
        ranks = ["", *(f"_{rank}" for rank in range(2, answerer.n_ranks + 1))]
        self.names = [f"{name}{rank}" for rank in ranks for name in ("prediction", "confidence")]
        self.names += ["evidence"] * self._has_bags + ["explanation"] * explains
        self.unanswered, self.abstained = list[int](), list[int]()
        self._labels = Cells.of(answerer.labels)
        self._confidences = Cells.of([*(step / _STEPS for step in range(_STEPS + 1)), None])

    def __call__(self, texts: Sequence[Any]) -> list[Iterable[Any]]:
        if self._model.inputs.kind != "relation" or None not in texts:
            return self._columns(texts)
        columns = self._columns(mentions := [mention for mention in texts if mention is not None])
        self.unanswered.append(len(texts) - len(mentions))
        return [[None if mention is None else next(cells) for mention in texts] for cells in map(iter, columns)]

    def _columns(self, rows: Sequence[Any]) -> list[Iterable[Any]]:
        prediction = self._answerer.run(rows, self._threads, attributions=self._explains)
        if len(empty := prediction.empty_rows):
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
        if ranks := self._answerer.ranks(prediction):
            unlabelled = int(np.count_nonzero(ranks[0][0] == len(self._labels) - 1))
            for labels, confidences in ranks:
                columns += chosen(self._labels, labels), rounded(confidences)
        else:
            answers = self._answerer.answers(prediction)
            unlabelled = answers[0].count([])
            columns += map(listed, answers)
        if self._answerer.threshold is not None:
            self.abstained.append(unlabelled - len(empty))
        if prediction.bags:
            columns.append(rounded(prediction.bags.evidence))
        if self._explains:
            columns.append(listed(explanations_of(self._model, prediction, self._threads).to_json(_SHOWN_PHRASES)))
        return columns
