"""Labels with their confidences, or none where a model is not sure enough."""

import math
from collections.abc import Sequence
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from convlet.errors import SettingError
from convlet.model.model import Model
from convlet.model.typicality import log_confidences, logit_margins, mean_vectors, read_in_chunks
from convlet.tasks import MultiLabel, Regression, SingleLabel, Targets

Rank = tuple[np.ndarray, np.ndarray]  # For each row, a place in `Answerer.labels` and its confidence.

_MOST_SCORES = 2**22


class Familiarity(NamedTuple):
    """For each row: whether the model knows a word of each of its texts, and its typicality."""

    has_known_words: np.ndarray
    typicality: np.ndarray


class Answerer:
    """With a `threshold`, a label of lower confidence is left out. A `precision` chooses the threshold, and also
    leaves out the label of a text that is off topic or has no known word.

    With `parents`, the separator in labels such as "LOC:city", the longest start that is sure enough is given instead.

    Attributes:
        labels: the classes, then their parents, and then None.
        shortfall: if no threshold supports the precision, a message that says why.
    """

    def __init__(
        self,
        model: Model,
        top: int = 1,
        precision: float | None = None,
        parents: str | None = None,
        threshold: float | None = None,
    ) -> None:
        task, classes = model.task, model.task.classes.tolist()
        if not (type(top) is int and top >= 1):
            raise SettingError(f"top is {top!r}. Give 1 or more, as in --top 3.")
        if precision is not None and threshold is not None:
            raise SettingError("A precision chooses the threshold. Give one of the two.")
        if (precision is not None or threshold is not None) and isinstance(task, Regression):
            raise SettingError("A precision or a threshold is for labels, and this model gives scores.")
        if threshold is not None and not (isinstance(threshold, Real) and 0 <= float(threshold) <= 1):
            raise SettingError(f"The threshold is {threshold!r}. Give a confidence from 0 to 1, such as 0.8.")
        self._model, self.top, self._parents = model, min(top, len(classes)), dict[str, list[int]]()
        self.precision, self.threshold, self.shortfall = precision, threshold, ""
        if precision is not None:
            self.threshold = model.calibration.threshold_for(task, precision)
            if self.threshold == math.inf:
                self.shortfall = (
                    f"No label can be given at the precision {precision:g}. {model.calibration.shortfall(precision)}. "
                    "Or ask for a lower precision, or set a threshold of your own."
                )
        if parents is not None:
            for place, label in enumerate(classes if parents and isinstance(task, SingleLabel) else ()):
                levels = str(label).split(parents)
                for depth in range(len(levels), 0, -1):
                    self._parents.setdefault(parents.join(levels[:depth]), []).append(place)
            self._parents = {name: own for name, own in self._parents.items() if len(own) > 1}
            if self.threshold is None or not self._parents:
                raise SettingError(
                    "Backing off to parents needs a precision or a threshold, and single labels that share a start "
                    f"up to {parents!r}."
                )
            self._parents = dict(sorted(self._parents.items(), key=lambda item: -len(item[0])))
        self.labels = [*classes, *self._parents, None]

    @cached_property
    def _is_word(self) -> np.ndarray:
        """For each id, with the last for all unseen ones."""
        return np.array([*(any(map(str.isalnum, word)) for word in self._model.words), False])

    def familiarity(self, rows: Sequence[Any], scores: np.ndarray) -> Familiarity:
        model, centroids, top = self._model, self._model.typicality.centroids, scores.argmax(axis=1)
        texts = model.inputs.texts_of(rows)
        has_known, similarities = np.empty(len(texts), bool), None if centroids is None else np.empty(len(texts))
        for part, buffers in read_in_chunks(model.plain_reader, texts):
            ids, offsets = buffers.tokens.ids, buffers.tokens.offsets
            known = np.append(0, self._is_word[ids[: offsets[-1]].clip(-1, len(model.words))].cumsum())
            has_known[part] = np.diff(known[offsets]) > 0
            if centroids is not None and similarities is not None:
                similarities[part] = np.einsum(
                    "ij,ij->i", mean_vectors(model.plain_reader, buffers), centroids[top[part]]
                )
        margins = logit_margins(scores)
        margins[model.empty_rows(scores)] = 0  # Theirs are only the classes' shares.
        by_row = has_known.reshape(-1, model.reader.layout.inputs_per_row).min(axis=1)
        return Familiarity(by_row, model.typicality.scores(margins, log_confidences(model.task, scores), similarities))

    def _may_answer(self, rows: Sequence[Any], scores: np.ndarray) -> np.ndarray:
        """A mask of the rows that get a label if it is confident enough."""
        if self.precision is None or self.shortfall:
            return ~np.isin(np.arange(len(scores)), self._model.empty_rows(scores))
        (has_known_words, typicality), least = self.familiarity(rows, scores), self._model.typicality.threshold
        return has_known_words if least is None else has_known_words & (typicality >= least)

    def ranks(self, rows: Sequence[Any], scores: np.ndarray) -> list[Rank]:
        """For one label per row: the `top` likeliest. Only the first is ever left out."""
        task = self._model.task
        ranks = [task.best(scores)]
        if self.top > 1:
            shares, order = task.probabilities(scores), np.argsort(-scores, axis=1, kind="stable").T[1 : self.top]
            ranks += [(places, shares[np.arange(len(places)), places]) for places in order]
        if self.threshold is not None:
            (places, confidences), readable = ranks[0], self._may_answer(rows, scores)
            unsure = np.flatnonzero(readable & (confidences < self.threshold))
            places[unsure] = places[~readable] = len(self.labels) - 1
            shares = task.probabilities(scores[unsure])
            for parent, own in enumerate(self._parents.values(), len(task.classes)):
                totals = shares[:, own].sum(axis=1)
                settled = (totals >= self.threshold) & (places[unsure] == len(self.labels) - 1)
                places[unsure[settled]], confidences[unsure[settled]] = parent, totals[settled]
        return ranks

    def best(self, rows: Sequence[Any], n_jobs: int | None) -> Rank:
        """The first of `ranks`, for any number of rows and classes."""
        size = 1 + _MOST_SCORES // len(self.labels)
        parts = (rows[start : start + size] for start in range(0, len(rows) or 1, size))
        places, confidences = zip(
            *(self.ranks(part, self._model.scores(part, n_jobs))[0] for part in parts), strict=True
        )
        return np.concatenate(places), np.concatenate(confidences)

    def _chosen(self, rows: Sequence[Any], scores: np.ndarray) -> np.ndarray:
        """For several labels per row: a mask of those to give. A user's threshold replaces each label's own."""
        task = self._model.task
        assert isinstance(task, MultiLabel)
        chosen = task.chosen(scores) | (self.top > 1 or (self.threshold is not None and self.precision is None))
        if self.threshold is not None:
            chosen &= (task.probabilities(scores) >= self.threshold) & self._may_answer(rows, scores)[:, None]
        if self.top > 1:
            np.put_along_axis(chosen, np.argsort(-scores, axis=1, kind="stable")[:, self.top :], False, axis=1)
        return chosen

    def given(self, rows: Sequence[Any], scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each label that is given: its row, and its index in `labels`."""
        if isinstance(self._model.task, MultiLabel):
            owners, indices = np.nonzero(self._chosen(rows, scores))
            return owners, indices
        indices = self.ranks(rows, scores)[0][0]
        return (owners := np.flatnonzero(indices < len(self.labels) - 1)), indices[owners]

    def likeliest(self, scores: np.ndarray) -> list[list[tuple[Any, float]]]:
        """Each row's `top` labels with their probabilities. A score has none."""
        task = self._model.task
        order = np.argsort(-scores, axis=1, kind="stable")[:, : 0 if isinstance(task, Regression) else self.top]
        shares = np.take_along_axis(task.probabilities(scores), order, axis=1).round(4)
        return [list(zip(*own, strict=True)) for own in zip(task.classes[order].tolist(), shares.tolist(), strict=True)]

    def answers(self, rows: Sequence[Any], scores: np.ndarray) -> tuple[list[Any], list[Any]]:
        """For any task, each row's answer and its confidence, to four decimals. With several labels both are lists:
        those above their thresholds or, if `top` is above 1, the likeliest."""
        task = self._model.task
        if isinstance(task, Regression):
            answers = [float(f"{answer:.6g}") for answer in task.answers(scores)]
            return answers, task.confidences(scores).round(4).tolist()
        if not isinstance(task, MultiLabel):
            places, confidences = self.ranks(rows, scores)[0]
            return [self.labels[place] for place in places.tolist()], confidences.round(4).tolist()
        shares, (owners, places) = task.probabilities(scores), self.given(rows, scores)
        order = np.lexsort((-scores[owners, places], owners))
        found = Targets.of_pairs(owners, order, len(scores))
        return found.lists(task.classes[places]), found.lists(shares[owners, places].round(4))
