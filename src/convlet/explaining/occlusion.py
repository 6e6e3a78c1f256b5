"""Each word's weight for any network: how far a score falls when the word is left out."""

import re
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from convlet.runtime import Model
from convlet.support.arrays import cut_by_cost
from convlet.text.mentions import EDGES
from convlet.text.tokeniser import scan

# A longer text is explained in this many runs of words, which keeps the cost linear in its length.
MAX_SPANS = 128
_BATCH_CHARACTERS = 4_000_000
_WORD = re.compile(rf"[^\s{EDGES}]+")


def occluded(
    model: Model, row: list[str], side: int, measure: Callable[[np.ndarray], np.ndarray], n_jobs: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """The spans of `row[side]`, and their weights. `row` is one text or a pair's two, as the tokeniser sees them."""
    text = row[side]
    tokens = scan([text], model.alphabet)
    words = np.array([span for span in tokens.spans[: tokens.offsets[1]].tolist() if text[span[0]] not in EDGES])
    cuts = np.linspace(0, len(words), min(len(words), MAX_SPANS) + 1).astype(int)
    spans = [(int(words[first, 0]), int(words[last - 1, 1])) for first, last in pairwise(cuts)]
    gaps, values = [(0, 0), *spans], []
    for part in cut_by_cost(np.full(len(gaps), sum(map(len, row))), _BATCH_CHARACTERS):
        # A space keeps a gap's neighbours from joining into one word, and the spaces inside it hold a tree's shape.
        variants = (text[:start] + _WORD.sub(" ", text[start:end]) + text[end:] for start, end in gaps[part])
        texts = [each for variant in variants for each in (*row[:side], variant, *row[side + 1 :])]
        values.append(measure(model.own_scores(texts, n_jobs)))
    found = np.concatenate(values)
    return np.array(spans, int).reshape(-1, 2), found[0] - found[1:]
