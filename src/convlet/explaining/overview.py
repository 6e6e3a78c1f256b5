"""What a model has learnt, as some texts show it: each label's typical phrases, and what each filter detects."""

from collections import Counter, defaultdict
from typing import Any, NamedTuple

import numpy as np

from convlet.errors import SettingError
from convlet.explaining.exact import Trace, is_exact
from convlet.explaining.reasons import CHUNK_CHARACTERS, MAX_EXACT_LENGTH, explain
from convlet.model import Model
from convlet.support.arrays import cut_by_cost
from convlet.tasks import Regression
from convlet.text.strings import lengths_of

MOST_ROWS = 20_000
_CANDIDATES = 40  # The strongest windows that are kept of each filter, of which many will be equal.


class Filter(NamedTuple):
    """`strength` is the most that it added to its label's score, beyond the mean of all labels."""

    number: int
    width: int
    label: Any
    strength: float
    phrases: list[str]


def _plain(phrase: str) -> str:
    return " ".join(phrase.casefold().split())


def spread_out(rows: list[Any]) -> list[Any]:
    """At most `MOST_ROWS`, from all over a file that may be sorted."""
    return rows[:: -(-len(rows) // MOST_ROWS) or 1]


def typical_phrases(model: Model, rows: list[Any], top: int, n_jobs: int | None) -> dict[Any, list[str]]:
    """For each label, the phrases that spoke for it most in all, among the rows that got it."""
    if isinstance(model.task, Regression):
        raise SettingError("Typical phrases belong to labels, and this model gives scores.")
    totals = defaultdict[Any, Counter[str]](Counter)
    for row in explain(model, spread_out(rows), n_jobs=n_jobs):
        for explanation in row if isinstance(row, tuple) else [row]:
            for start, end, weight in explanation.notable():
                totals[explanation.label][_plain(explanation.text[start:end])] += weight
    return {label: [phrase for phrase, _ in (+totals[label]).most_common(top)] for label in model.task.classes.tolist()}


def filters_of(model: Model, rows: list[Any], top: int) -> list[Filter]:
    """The strongest first, each with the windows that it responds to most. Only `auto` and Kim's models have any."""
    texts = [text[:MAX_EXACT_LENGTH] for text in model.inputs.texts_of(spread_out(rows))] if is_exact(model) else []
    if not texts:
        return []
    recipe, weights = model.network.recipe, model.arrays["output.weight"]
    widths = np.repeat(sorted(recipe.widths, reverse=True), recipe.maps)
    best = np.empty((4, 0, len(widths)))  # Activation, text, start and end, for each candidate of each filter.
    for part in cut_by_cost(lengths_of(texts) + 20, CHUNK_CHARACTERS):
        trace = Trace(model, texts[part])
        (activations, ends), spans = trace.winners, np.vstack([trace.spans, [0, 0]])
        starts, lengths = trace.offsets[:-1, None], np.diff(trace.offsets)[:, None]
        first, last = starts + (ends - widths + 1).clip(0), starts + np.minimum(ends, lengths - 1)
        numbers = np.broadcast_to(np.arange(part.start, part.stop)[:, None], ends.shape)
        best = np.concatenate([best, [activations * (lengths > 0), numbers, spans[first, 0], spans[last, 1]]], axis=1)
        best = np.take_along_axis(best, np.argsort(-best[:1], axis=1, kind="stable")[:, :_CANDIDATES], axis=1)
    pulls, found = weights - weights.mean(axis=0) * (len(weights) > 1), []
    for number, (strengths, *places) in enumerate(best.transpose(2, 0, 1)):
        windows = zip(*np.array(places, int)[:, strengths > 0].tolist(), strict=True)
        phrases = list(dict.fromkeys(_plain(texts[text][start:end]) for text, start, end in windows))[:top]
        label, strength = model.task.classes.tolist()[pulls[:, number].argmax()], pulls[:, number].max() * strengths[0]
        found.append(Filter(number, int(widths[number]), label, round(float(strength), 3), phrases))
    return sorted(found, key=lambda each: -each.strength)
