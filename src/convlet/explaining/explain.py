"""From a prediction to its explanations."""

import re
from itertools import pairwise, repeat
from typing import Any

import numpy as np

from convlet.errors import SettingError
from convlet.explaining.explanation import Explanation, Explanations, Span
from convlet.explaining.occlusion import MAX_SPANS, occlusion_weights
from convlet.explaining.phrases import as_phrases
from convlet.explaining.records import by_record, spans_by_cell
from convlet.model import Model, Prediction
from convlet.model.prediction import WeightedSpans
from convlet.support.collector import collector_paused
from convlet.support.messages import first_few
from convlet.text.mentions import EDGES, Mention
from convlet.text.record_texts import RecordTexts
from convlet.text.records import Records

_EDGE = re.compile(f"[{EDGES}]")


def explain(
    model: Model, rows: Any, label: Any = None, phrases: bool = True, n_jobs: int | None = None
) -> Explanations:
    """Explain each row's likeliest label, or `label`."""
    classes = model.task.classes.tolist()
    if label is not None and not (model.task.has_labels and label in classes):
        raise SettingError(f"The model has no label {label!r}. It has {first_few(classes)}.")
    index = None if label is None else classes.index(label)
    return explanations_of(
        model, model.run(rows, n_jobs, attributions=True, explained_class=index), n_jobs, index, phrases
    )


def explanations_of(
    model: Model, prediction: Prediction, n_jobs: int | None, explained_class: int | None = None, phrases: bool = True
) -> Explanations:
    """Explain a prediction that was made with `attributions`. A network that has none is explained by occlusion."""
    (rows, texts), logits, task = prediction.parsed, prediction.logits, model.task
    if not len(logits):
        return Explanations()
    classes = logits.argmax(axis=1) if explained_class is None else np.full(len(logits), explained_class)
    schema = model.inputs.schema
    weighted = prediction.attributions or occlusion_weights(model, list(texts), classes, n_jobs)
    # Occlusion has already joined the words of a long text.
    may_join = (np.diff(weighted.offsets) < MAX_SPANS) | bool(prediction.attributions)
    if schema:
        assert isinstance(rows, Records)
        assert isinstance(texts, RecordTexts)
        weighted, shown = spans_by_cell(weighted, schema, rows, texts)
        may_join = may_join.repeat(len(schema.columns))
    elif model.inputs.kind == "relation":
        for row, marked, (first, last) in zip(rows, texts, pairwise(weighted.offsets.tolist()), strict=True):
            weighted.spans[first:last] = _in_original(weighted.spans[first:last], marked, row)
        shown = [row.text if isinstance(row, Mention) else row for row in rows]
    else:
        shown = [text for pair in rows for text in pair] if model.inputs.kind == "pair" else list(rows)
    if phrases:
        weighted = as_phrases(weighted, shown, may_join)
    labels = task.classes[classes] if task.has_labels else task.answers(logits)
    with collector_paused():  # So many new objects would set off collections that take longer than explaining.
        explanations = _explanations(weighted, shown, labels.repeat(len(shown) // len(labels)).tolist())
        if schema:
            return Explanations(by_record(explanations, schema))
    are_pairs = model.inputs.texts_per_row == 2
    return Explanations(zip(explanations[::2], explanations[1::2], strict=True) if are_pairs else explanations)


def _in_original(spans: np.ndarray, marked: str, row: Any) -> np.ndarray:
    """Move spans from a marked text, where an edge is one character, to a `Mention`'s text or a string with tags."""
    edges = [
        (edge.start(), -1 if isinstance(row, Mention) else 3 + EDGES.index(edge[0]) % 2)
        for edge in _EDGE.finditer(marked)
    ]
    return spans + sum((spans > position) * change for position, change in edges)


def _explanations(weighted: WeightedSpans, texts: list[str], labels: list[Any]) -> list[Explanation]:
    fields = zip(*weighted.spans.T.tolist(), weighted.weights.tolist(), strict=True)
    spans = list(map(tuple.__new__, repeat(Span), fields))  # Spares each a call of Python's.
    return [
        Explanation(spans[first:last], text, label)
        for text, label, (first, last) in zip(texts, labels, pairwise(weighted.offsets.tolist()), strict=True)
    ]
