"""Why a text got its label: how far that label's score falls when each word is left out."""

import re
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from convlet.runtime.model import Model
from convlet.support.arrays import cut_by_cost
from convlet.tasks import SingleLabel
from convlet.text.tokeniser import scan

# A longer text is explained in this many runs of words, which keeps the cost linear in its length.
MAX_SPANS = 128
_BATCH_CHARACTERS = 4_000_000
_WORD = re.compile(r"\S+")


class Span(NamedTuple):
    """`text[start:end]` speaks for the predicted label if `weight` is positive, and against it if negative."""

    start: int
    end: int
    weight: float


def explain(model: Model, texts: Any, n_jobs: int | None = None) -> list[list[Span]]:
    return [_explain_one(model, text, n_jobs) for text in model.inputs.texts_of(texts)]


def _explain_one(model: Model, text: str, n_jobs: int | None) -> list[Span]:
    tokens = scan([text], model.alphabet)
    cuts = np.linspace(0, tokens.offsets[1], min(tokens.offsets[1], MAX_SPANS) + 1).astype(int)
    spans = [(int(tokens.spans[first, 0]), int(tokens.spans[last - 1, 1])) for first, last in pairwise(cuts)]
    gaps = [(0, 0), *spans]
    parts = cut_by_cost(np.full(len(gaps), len(text)), _BATCH_CHARACTERS)
    # A space keeps the neighbours of a gap from joining into one word, and the spaces inside it hold a tree's shape.
    variants = (
        [text[:start] + _WORD.sub(" ", text[start:end]) + text[end:] for start, end in gaps[part]] for part in parts
    )
    scores = np.concatenate([model.scores(batch, n_jobs) for batch in variants])
    label = scores[0].argmax()
    log_odds = scores[:, label]
    if isinstance(model.task, SingleLabel):
        log_odds = log_odds - np.logaddexp.reduce(np.delete(scores, label, axis=1), axis=1)
    return [Span(*span, weight) for span, weight in zip(spans, (log_odds[0] - log_odds[1:]).tolist(), strict=True)]
