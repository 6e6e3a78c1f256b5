"""From users' rows to their explanations."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from convlet.errors import SettingError
from convlet.explaining.exact import Trace, is_exact
from convlet.explaining.explanation import Explanation, Explanations, Span
from convlet.explaining.occlusion import MAX_SPANS, occluded
from convlet.runtime import Model
from convlet.support.arrays import cut_by_cost
from convlet.support.messages import first_few
from convlet.support.threads import map_in_threads, thread_count
from convlet.tasks import MultiLabel, Regression, Task
from convlet.text.inputs import rows_of
from convlet.text.mentions import EDGES, Mention
from convlet.text.strings import lengths_of

MAX_EXACT_LENGTH = 200_000  # The exact way keeps a few kilobytes for each distinct word.
CHUNK_CHARACTERS = 20_000
_PHRASE_TOKENS = 4
_JOINING_SHARE = 0.25  # Of the weight of a phrase's strongest word.
_INNER_APOSTROPHE = re.compile(r"(?<=\w)['’]\w")
_EDGE = re.compile(f"[{EDGES}]")


def _directions(task: Task, scores: np.ndarray, places: np.ndarray) -> np.ndarray:
    """How each row's log-odds for its label change with its scores."""
    own = np.arange(scores.shape[1]) == places[:, None]
    rivals = 0 if isinstance(task, MultiLabel) else task.probabilities(np.where(own, -np.inf, scores))
    return np.subtract(own, rivals, dtype=np.float32)


def _measure(task: Task, place: int, scores: np.ndarray) -> np.ndarray:
    if isinstance(task, Regression):
        return task.answers(scores)
    rivals = 0 if isinstance(task, MultiLabel) else np.logaddexp.reduce(np.delete(scores, place, axis=1), axis=1)
    return scores[:, place] - rivals


def _whole_words(tokens: list[Span], text: str) -> list[Span]:
    """The three tokens of "didn't" are one word."""
    words: list[Span] = []
    for token in tokens:
        if (
            words
            and words[-1].end == token.start
            and any(_INNER_APOSTROPHE.match(text, token.start - back) for back in (0, 1))
        ):
            token = Span(words[-1].start, token.end, words.pop().weight + token.weight)
        words.append(token)
    return words


def _as_phrases(words: list[Span]) -> list[Span]:
    """The strongest word that is left takes in its neighbours while they pull its way, and so on."""
    weights, free, phrases = [word.weight for word in words], [True] * len(words), []
    for seed in sorted(range(len(words)), key=lambda place: -abs(weights[place])):
        if not free[seed]:
            continue
        first = last = seed
        free[seed] = False
        while last - first + 1 < _PHRASE_TOKENS and weights[seed]:
            beside = (place for place in (first - 1, last + 1) if 0 <= place < len(words) and free[place])
            share, place = max(((weights[place] / weights[seed], place) for place in beside), default=(0, 0))
            if share < _JOINING_SHARE:
                break
            first, last, free[place] = min(first, place), max(last, place), False
        phrases.append(Span(words[first].start, words[last].end, sum(weights[first : last + 1])))
    return sorted(phrases)


def _in_original(spans: np.ndarray, marked: str, row: Any) -> np.ndarray:
    """An edge is one character here, none in a `Mention`'s text, and a tag in a string."""
    edges = [
        (edge.start(), -1 if isinstance(row, Mention) else 3 + EDGES.index(edge[0]) % 2)
        for edge in _EDGE.finditer(marked)
    ]
    return spans + sum((spans > place) * change for place, change in edges)


def _weighed(
    model: Model, texts: list[str], places: np.ndarray, scores: np.ndarray, n_jobs: int | None
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each text, its words' spans and weights."""
    width, lengths = len(texts) // len(places), lengths_of(texts)
    exact = np.flatnonzero(lengths <= MAX_EXACT_LENGTH) if is_exact(model) else np.empty(0, int)

    def traced(rows: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        trace = Trace(model, [texts[row] for row in rows])
        parts = trace.spans, trace.shares(_directions(model.task, scores[rows], places[rows]))
        return list(zip(*(np.split(part, trace.offsets[1:-1]) for part in parts), strict=True))

    chunks = [exact[part] for part in cut_by_cost(lengths[exact] + 20, CHUNK_CHARACTERS)]
    found = dict(
        zip(
            exact.tolist(),
            (own for chunk in map_in_threads(traced, chunks, thread_count(n_jobs)) for own in chunk),
            strict=True,
        )
    )
    for place in range(len(texts)):
        row, side = divmod(place, width)
        measure = partial(_measure, model.task, places[row])
        yield (
            found.pop(place)
            if place in found
            else occluded(model, texts[row * width : (row + 1) * width], side, measure, n_jobs)
        )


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
        model.task.answers(scores).tolist() if isinstance(model.task, Regression) else [classes[at] for at in places]
    )
    found = []
    for place, (spans, weights) in enumerate(_weighed(model, texts, places, scores, n_jobs)):
        row = shown[place]
        spans = _in_original(spans, texts[place], row) if kind == "relation" else spans
        words = list(map(Span, *spans.T.tolist(), weights.tolist()))
        are_runs = len(words) == MAX_SPANS and not (is_exact(model) and len(row) <= MAX_EXACT_LENGTH)
        text = row.text if isinstance(row, Mention) else row
        own = _as_phrases(_whole_words(words, text)) if phrases and not are_runs else words
        found.append(Explanation(own, text, labels[place * len(labels) // len(texts)]))
    return Explanations(zip(found[::2], found[1::2], strict=True) if kind == "pair" else found)
