"""Labels with their confidences, or none where a model is not sure enough."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from convlet.errors import SettingError
from convlet.runtime.model import Model
from convlet.support.arrays import cut_by_cost
from convlet.tasks import MultiLabel, Regression, SingleLabel, Targets
from convlet.tasks.abstention import decisions, threshold_for
from convlet.text.strings import lengths_of
from convlet.text.tokeniser import Tokens

Rank = tuple[np.ndarray, np.ndarray]  # For each row, a place in `Answerer.labels` and its confidence.

_CHUNK_CHARACTERS = 200_000
_MOST_SCORES = 2**22


class Answerer:
    """With a `precision`, a label under `threshold` is left out, as is that of a text in which no word is known.

    With `parents`, the separator in labels such as "LOC:city", the longest start that is sure enough is given instead.

    Attributes:
        labels: the classes, then their parents, and then None.
    """

    def __init__(self, model: Model, top: int = 1, precision: float | None = None, parents: str | None = None) -> None:
        task, classes = model.task, model.task.classes.tolist()
        if not (type(top) is int and top >= 1):
            raise SettingError(f"top is {top!r}. Give 1 or more, as in --top 3.")
        if precision is not None and isinstance(task, Regression):
            raise SettingError("A precision is for labels, and this model gives scores.")
        self._model, self.top, self._parents = model, min(top, len(classes)), dict[str, list[int]]()
        self.threshold = None if precision is None else threshold_for(task, model.calibration, precision)
        if parents is not None:
            for place, label in enumerate(classes if parents and isinstance(task, SingleLabel) else ()):
                levels = str(label).split(parents)
                for depth in range(len(levels), 0, -1):
                    self._parents.setdefault(parents.join(levels[:depth]), []).append(place)
            self._parents = {name: own for name, own in self._parents.items() if len(own) > 1}
            if precision is None or not self._parents:
                raise SettingError(
                    f"Backing off to parents needs a precision, and single labels that share a start up to {parents!r}."
                )
            self._parents = dict(sorted(self._parents.items(), key=lambda item: -len(item[0])))
        self.labels = [*classes, *self._parents, None]

    @cached_property
    def _is_word(self) -> np.ndarray:
        """For each id, with the last for all unseen ones."""
        return np.array([*(any(map(str.isalnum, word)) for word in self._model.words), False])

    def _has_known_words(self, rows: Sequence[Any]) -> np.ndarray:
        texts, found = self._model.inputs.texts_of(rows), [np.empty(0, bool)]
        for part in cut_by_cost((lengths := lengths_of(texts)) + 1, _CHUNK_CHARACTERS):
            tokens = Tokens(
                self._model.alphabet, self._model.reader.table, len(lengths[part]), int(lengths[part].sum())
            )
            tokens.read(texts[part])
            known = np.append(0, self._is_word[tokens.ids[: tokens.offsets[-1]].clip(-1)].cumsum())
            found.append(np.diff(known[tokens.offsets]) > 0)
        return np.concatenate(found).reshape(-1, self._model.reader.layout.inputs_per_row).min(axis=1)

    def ranks(self, rows: Sequence[Any], scores: np.ndarray) -> list[Rank]:
        """For one label per row: the `top` likeliest. Only the first is ever left out."""
        task = self._model.task
        ranks = [task.best(scores)]
        if self.top > 1:
            shares, order = task.probabilities(scores), np.argsort(-scores, axis=1, kind="stable").T[1 : self.top]
            ranks += [(places, shares[np.arange(len(places)), places]) for places in order]
        if self.threshold is not None:
            (places, confidences), readable = ranks[0], self._has_known_words(rows)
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

    def decisions(self, rows: Sequence[Any], scores: np.ndarray) -> tuple[np.ndarray, ...]:
        """For each label that the model predicts: its row, its place, its confidence, and the place of what is given
        at the threshold."""
        owners, places, confidences = decisions(self._model.task, scores)
        if not isinstance(self._model.task, MultiLabel):
            return owners, places, confidences, self.ranks(rows, scores)[0][0]
        passes = (confidences >= (self.threshold or 0)) & self._has_known_words(rows)[owners]
        return owners, places, confidences, np.where(passes, places, len(self.labels) - 1)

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
        shares, chosen = task.probabilities(scores), task.chosen(scores) | (self.top > 1)
        if self.threshold is not None:
            chosen &= (shares >= self.threshold) & self._has_known_words(rows)[:, None]
        if self.top > 1:
            np.put_along_axis(chosen, np.argsort(-scores, axis=1, kind="stable")[:, self.top :], False, axis=1)
        owners, places = np.nonzero(chosen)
        order = np.lexsort((-scores[owners, places], owners))
        found = Targets.of_pairs(owners, order, len(scores))
        return found.lists(task.classes[places]), found.lists(shares[owners, places].round(4))
