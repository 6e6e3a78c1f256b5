"""From users' rows to their explanations."""

import re
from functools import partial
from itertools import pairwise, repeat
from typing import Any

import numpy as np

from convlet.errors import SettingError
from convlet.explaining.exact import Trace, is_exact
from convlet.explaining.explanation import Explanation, Explanations, Span
from convlet.explaining.occlusion import MAX_SPANS, occluded
from convlet.explaining.phrases import Weighed, as_phrases
from convlet.model import Model
from convlet.support.arrays import cut_by_cost
from convlet.support.collector import collector_paused
from convlet.support.messages import first_few
from convlet.support.threads import map_in_threads, thread_count
from convlet.tasks import MultiLabel, Regression, Task
from convlet.text.inputs import rows_of
from convlet.text.mentions import EDGES, Mention
from convlet.text.strings import lengths_of

MAX_EXACT_LENGTH = 200_000  # The exact way keeps a few kilobytes for each distinct word.
CHUNK_CHARACTERS = 20_000
_EDGE = re.compile(f"[{EDGES}]")


def _directions(task: Task, scores: np.ndarray, places: np.ndarray) -> np.ndarray:
    """How each row's log-odds for its label change with its scores."""
    own = np.arange(scores.shape[1]) == places[:, None]
    rivals = 0 if isinstance(task, MultiLabel) else task.probabilities(np.where(own, -np.inf, scores))
    return np.subtract(own, rivals, dtype=np.float32)


def _measure(task: Task, places: np.ndarray, scores: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """A pair's score, or the log-odds of each row's label."""
    if isinstance(task, Regression):
        return task.answers(scores)
    is_own = np.arange(scores.shape[1]) == places[rows, None]
    if isinstance(task, MultiLabel):
        return scores[is_own]
    rivals = np.where(is_own, -np.inf, scores)
    return scores[is_own] - rivals.max(axis=1) + np.log(task.best(rivals)[1])


def _in_original(spans: np.ndarray, marked: str, row: Any) -> np.ndarray:
    """An edge is one character here, none in a `Mention`'s text, and a tag in a string."""
    edges = [
        (edge.start(), -1 if isinstance(row, Mention) else 3 + EDGES.index(edge[0]) % 2)
        for edge in _EDGE.finditer(marked)
    ]
    return spans + sum((spans > place) * change for place, change in edges)


def _weighed(
    model: Model, texts: list[str], exact: np.ndarray, places: np.ndarray, scores: np.ndarray, n_jobs: int | None
) -> Weighed:
    """Each text's tokens. `exact` is a mask of the texts to trace."""

    def traced(rows: np.ndarray) -> Weighed:
        trace = Trace(model, [texts[row] for row in rows.tolist()])
        return Weighed(
            trace.spans.copy(), trace.shares(_directions(model.task, scores[rows], places[rows])), trace.offsets
        )

    def chunks(chosen: np.ndarray) -> list[np.ndarray]:
        return [np.flatnonzero(chosen)[part] for part in cut_by_cost(lengths[chosen] + 20, CHUNK_CHARACTERS)]

    lengths, measure = lengths_of(texts), partial(_measure, model.task, places)
    parts = map_in_threads(traced, chunks(exact), thread_count(n_jobs))
    parts += [occluded(model, texts, own, measure, n_jobs) for own in chunks(~exact)]
    return Weighed.gathered(parts, (~exact).argsort(kind="stable"))


def _explanations(weighed: Weighed, texts: list[str], labels: list[Any]) -> list[Explanation]:
    fields = zip(*weighed.spans.T.tolist(), weighed.weights.tolist(), strict=True)
    spans = list(map(tuple.__new__, repeat(Span), fields))  # Spares each a call of Python's.
    return [
        Explanation(spans[first:last], text, labels[place * len(labels) // len(texts)])
        for place, (text, (first, last)) in enumerate(zip(texts, pairwise(weighed.offsets.tolist()), strict=True))
    ]


def explain(
    model: Model, rows: Any, label: Any = None, phrases: bool = True, n_jobs: int | None = None
) -> Explanations:
    """For each row's likeliest label, or for `label`."""
    kind, classes = model.inputs.kind, model.task.classes.tolist()
    rows = rows_of(rows, kind, model.inputs.tokens)
    shown = [text for row in rows for text in row] if kind == "pair" else rows
    if label is not None and (isinstance(model.task, Regression) or label not in classes):
        raise SettingError(f"The model has no label {label!r}. It has {first_few(classes)}.")
    if not (texts := model.inputs.texts_of(rows)):
        return Explanations()
    scores = model.scores(rows, n_jobs) if kind == "relation" else model.own_scores(texts, n_jobs)
    places = scores.argmax(axis=1) if label is None else np.full(len(scores), classes.index(label))
    labels = (
        model.task.answers(scores).tolist()
        if isinstance(model.task, Regression)
        else [classes[at] for at in places.tolist()]
    )
    exact = (lengths_of(texts) <= MAX_EXACT_LENGTH) & is_exact(model)
    weighed = _weighed(model, texts, exact, places, scores, n_jobs)
    if kind == "relation":
        for row, marked, (first, last) in zip(shown, texts, pairwise(weighed.offsets.tolist()), strict=True):
            weighed.spans[first:last] = _in_original(weighed.spans[first:last], marked, row)
        shown = [row.text if isinstance(row, Mention) else row for row in shown]
    if phrases:  # Runs of words stay as they are.
        weighed = as_phrases(weighed, shown, exact | (np.diff(weighed.offsets) < MAX_SPANS))
    with collector_paused():  # So many new objects would set off collections that take longer than explaining.
        found = _explanations(weighed, shown, labels)
    return Explanations(zip(found[::2], found[1::2], strict=True) if kind == "pair" else found)
