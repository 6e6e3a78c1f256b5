"""What a model has learnt, as some texts show it: each label's typical phrases, and what each filter detects."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from convlet.errors import SettingError
from convlet.explaining.explain import explain
from convlet.explaining.explanation import sides_of
from convlet.model import Model
from convlet.model.runner import Workspace
from convlet.ops.dense import activated

MAX_ROWS = 20_000
_CANDIDATES = 40  # The strongest windows that are kept of each filter, of which many will be equal.


class Filter(NamedTuple):
    """`strength` is the most that it added to its label's logit, beyond the mean of all labels."""

    number: int
    width: int
    label: Any
    strength: float
    phrases: list[str]


def _plain(phrase: str) -> str:
    return " ".join(phrase.casefold().split())


def _sample(rows: Sequence[Any]) -> Sequence[Any]:
    """Return at most `MAX_ROWS`, from all over a file that may be sorted."""
    return rows[:: -(-len(rows) // MAX_ROWS) or 1]


def typical_phrases(model: Model, rows: Sequence[Any], top: int, n_jobs: int | None) -> dict[Any, list[str]]:
    """Return, for each label, the phrases that spoke for it most in all, among the rows that got it."""
    if not model.task.has_labels:
        raise SettingError("Typical phrases belong to labels, and this model gives scores.")
    totals = defaultdict[Any, Any](Counter)
    for row in explain(model, _sample(rows), n_jobs=n_jobs):
        for explanation in sides_of(row):
            for start, end, weight in explanation.notable():
                totals[explanation.label][explanation.caption + _plain(explanation.text[start:end])] += weight
    return {label: [phrase for phrase, _ in (+totals[label]).most_common(top)] for label in model.task.classes.tolist()}


def filters_of(model: Model, rows: Sequence[Any], top: int, n_jobs: int | None) -> list[Filter]:
    """Return the filters of a fused TextCNN, the strongest first, each with the windows that it responds to most."""
    attributor, recipe, weights = (
        model.predictor(n_jobs).attributor,
        model.network.recipe,
        model.weights.dense["output.weight"],
    )
    if not (attributor and len(rows)):
        return []
    texts, widths = list(model.parse(_sample(rows)).texts), np.repeat(sorted(recipe.widths, reverse=True), recipe.maps)

    def winning_windows(workspace: Workspace) -> tuple[np.ndarray, ...]:
        """Return each filter's activation and its window's start and end, each of shape (texts, filters)."""
        (peaks, ends), tokens = workspace.winners(), workspace.reader.tokens
        firsts, lengths = tokens.offsets[: len(peaks), None], np.diff(tokens.offsets[: len(peaks) + 1])[:, None]
        spans, ends = np.vstack([tokens.spans(len(peaks)), np.zeros(2, np.int32)]), ends.astype(int)
        first, last = firsts + (ends - widths + 1).clip(0), firsts + np.minimum(ends, lengths - 1)
        return np.where(lengths > 0, activated(np, peaks, recipe.activation), 0), spans[first, 0], spans[last, 1]

    activations, starts, ends = attributor.runner.run(texts, winning_windows, n_jobs)
    effects, filters = weights - weights.mean(axis=0) * (len(weights) > 1), []
    for index, width in enumerate(widths.tolist()):
        strongest = np.argsort(-activations[:, index], kind="stable")[:_CANDIDATES].tolist()
        windows = (
            texts[row][starts[row, index] : ends[row, index]] for row in strongest if activations[row, index] > 0
        )
        label, strength = effects[:, index].argmax(), effects[:, index].max() * activations[strongest[0], index]
        phrases = list(dict.fromkeys(map(_plain, map(model.inputs.readable, windows))))[:top]
        filters.append(Filter(index, width, model.task.classes.tolist()[label], round(float(strength), 3), phrases))
    return sorted(filters, key=lambda each: -each.strength)
