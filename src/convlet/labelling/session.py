"""Which text to show next, and what the page is told of it and of the progress."""

import random
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.stats import binomtest

from convlet.errors import DataError
from convlet.explaining import explain
from convlet.explaining.explanation import sides_of
from convlet.labelling.answers import RANDOM, Answer, AnswerFile
from convlet.labelling.inbox import Inbox
from convlet.labelling.learner import Learner
from convlet.model import Model
from convlet.text.records import cell_text

MAX_LABEL_LENGTH, MAX_LABELS = 200, 100
_RANDOM_EVERY = 5
_MIN_ESTIMATED_ROWS, _MAX_ESTIMATED_ROWS = 10, 1000
_SHOWN_LABELS, _SHOWN_PHRASES, _SHOWN_CHARACTERS, _SHOWN_MATCHES = 5, 3, 20_000, 20


def _fields(row: Any) -> list[tuple[str | None, str]]:
    return [(name, cell_text(cell) or "") for name, cell in row.items()] if isinstance(row, dict) else [(None, row)]


class Session:
    """One thread at a time may call it. Tabs share it, and each is handed rows that no other has."""

    def __init__(
        self, inbox: Inbox, file: AnswerFile, descriptions: Mapping[str, str], learner: Learner, seed: int
    ) -> None:
        self._inbox, self._file, self._descriptions, self._learner = inbox, file, descriptions, learner
        self._shuffled = random.Random(seed).sample(inbox.ids, len(inbox.ids))
        self._handed_out: dict[str, str] = {}  # Each row's origin. A row that is never answered was skipped.
        self._position = 0
        self._estimate: tuple[Any, dict[str, Any] | None] = None, None
        learner.learn(file.labelled())

    def _is_free(self, key: str) -> bool:
        return key not in self._handed_out and key not in self._file.answers

    def _next_shuffled(self) -> str | None:
        while self._position < len(self._shuffled) and not self._is_free(self._shuffled[self._position]):
            self._position += 1
        return self._shuffled[self._position] if self._position < len(self._shuffled) else None

    def _choose(self) -> str | None:
        """Every fifth row is drawn at random, once there is a model to test. So is any other while none is queued."""
        latest, key = self._learner.latest, None
        is_random = latest is not None and len(self._handed_out) % _RANDOM_EVERY == _RANDOM_EVERY - 1
        if latest and not is_random:
            key = next(filter(self._is_free, latest.queue), None)
        if key := key or self._next_shuffled():
            self._handed_out[key] = RANDOM if is_random else "suggested"
        return key

    def _guesses(self, model: Model, row: Any) -> list[dict[str, Any]]:
        probabilities, guesses = model.probabilities([row], 1)[0], []
        for index in np.argsort(-probabilities, kind="stable")[:_SHOWN_LABELS].tolist():
            label = model.task.classes[index]
            sides = sides_of(explain(model, [row], label, n_jobs=1)[0])
            phrases = [phrase for side in sides for phrase in side.to_json(2 * _SHOWN_PHRASES) if phrase["weight"] > 0]
            phrases = sorted(phrases, key=lambda phrase: -phrase["weight"])[:_SHOWN_PHRASES]
            guesses.append({"label": label, "confidence": round(float(probabilities[index]), 3), "phrases": phrases})
        return guesses

    def _labels_of(self, key: str) -> list[str]:
        return self._file.answers[key].labels if key in self._file.answers else []

    def _row(self, key: str) -> dict[str, Any]:
        fields = [(name, text[:_SHOWN_CHARACTERS]) for name, text in _fields(self._inbox.inputs[key])]
        shown, latest = fields[0][1] if fields[0][0] is None else dict(fields), self._learner.latest
        guesses = self._guesses(latest.model, shown) if latest else []
        return {"id": key, "fields": fields, "labels": self._labels_of(key), "guesses": guesses}

    def _accuracy(self, labelled: Mapping[str, Answer]) -> dict[str, Any] | None:
        """Return the model's accuracy on the random rows, which it never learns from, with Wilson's interval."""
        inputs, latest = self._inbox.inputs, self._learner.latest
        drawn = [(key, each.labels) for key, each in labelled.items() if each.origin == RANDOM and key in inputs]
        if not latest or len(drawn := drawn[-_MAX_ESTIMATED_ROWS:]) < _MIN_ESTIMATED_ROWS:
            return None
        if self._estimate[0] != (state := (latest.model, drawn)):
            predicted = latest.model.label_lists([inputs[key] for key, _ in drawn], 1)
            right = sum(set(labels) == set(answer) for (_, labels), answer in zip(drawn, predicted, strict=True))
            low, high = binomtest(right, len(drawn)).proportion_ci(method="wilson")
            self._estimate = state, {"value": right / len(drawn), "low": low, "high": high, "rows": len(drawn)}
        return self._estimate[1]

    def progress(self) -> dict[str, Any]:
        labelled = self._file.labelled()
        counts = Counter(label for answer in labelled.values() for label in answer.labels)
        labels = [
            (label, counts[label], self._descriptions.get(label, ""))
            for label in sorted({*counts, *self._descriptions})
        ]
        return {
            "labelled": len(labelled),
            "rows": len(self._inbox.ids),
            "labels": labels,
            "accuracy": self._accuracy(labelled),
            "has_model": self._learner.latest is not None,
            "is_training": self._learner.is_busy,
        }

    def _checked_id(self, key: Any) -> str:
        if not isinstance(key, str) or key not in self._inbox.inputs:
            raise DataError("That text is not in this inbox. Load the page again.")
        return key

    def show(self, key: Any = None) -> dict[str, Any]:
        """Return the row with this id, or else the next one. It is None when none is left."""
        key = self._choose() if key is None else self._checked_id(key)
        return {"row": key and self._row(key), "progress": self.progress()}

    def answer(self, key: Any, labels: Any) -> None:
        """Store a row's labels, and return once they are on the disk. No labels take an answer back."""
        is_valid = type(labels) is list and len(labels) <= MAX_LABELS
        if not (
            is_valid
            and all(
                type(each) is str and each.strip() and each.isprintable() and len(each) <= MAX_LABEL_LENGTH
                for each in labels
            )
        ):
            raise DataError(f"Give up to {MAX_LABELS} labels, each a line of up to {MAX_LABEL_LENGTH} characters.")
        origin = self._handed_out.get(key := self._checked_id(key), "search")
        self._file.set(key, list(dict.fromkeys(map(str.strip, labels))), origin)
        self._learner.learn(self._file.labelled())

    def search(self, query: Any) -> list[dict[str, Any]]:
        if type(query) is not str or len(query) > MAX_LABEL_LENGTH:
            raise DataError(f"Search for up to {MAX_LABEL_LENGTH} characters.")
        keys = self._inbox.search(query, _SHOWN_MATCHES)
        starts = (" | ".join(text for _, text in _fields(self._inbox.inputs[key]) if text)[:200] for key in keys)
        return [
            {"id": key, "text": text, "labels": self._labels_of(key)} for key, text in zip(keys, starts, strict=True)
        ]
