"""Each word's weight for any network: how far a score falls when the word is left out."""

import re
from collections.abc import Callable, Iterator
from itertools import islice, pairwise

import numpy as np

from convlet.explaining.phrases import Weighed
from convlet.model import Model
from convlet.support.arrays import cut_by_cost, offsets_of
from convlet.text.mentions import EDGES
from convlet.text.strings import lengths_of
from convlet.text.tokeniser import scan

# A longer text is explained in this many runs of words, which keeps the cost linear in its length.
MAX_SPANS = 128
_BATCH_CHARACTERS, _BATCH_SCORES = 4_000_000, 2**22
_WORD = re.compile(rf"[^\s{EDGES}]+")

Measure = Callable[[np.ndarray, np.ndarray], np.ndarray]  # From some scores and their rows to one number for each.


def _spans(model: Model, texts: list[str]) -> Iterator[list[tuple[int, int]]]:
    tokens = scan(texts, model.alphabet)
    for text, (first, last) in zip(texts, pairwise(tokens.offsets.tolist()), strict=True):
        words = [span for span in tokens.spans[first:last].tolist() if text[span[0]] not in EDGES]
        count = min(len(words), MAX_SPANS)
        cuts = (len(words) * run // max(1, count) for run in range(count + 1))
        yield [(words[start][0], words[end - 1][1]) for start, end in pairwise(cuts)]


def occluded(model: Model, texts: list[str], places: np.ndarray, measure: Measure, n_jobs: int | None) -> Weighed:
    """For the texts at `places`. They are as the tokeniser sees them, with a pair's two in turn."""
    width, spans = model.reader.layout.inputs_per_row, list(_spans(model, [texts[place] for place in places]))

    def variants() -> Iterator[str]:
        for place, own in zip(places.tolist(), spans, strict=True):
            text, first = texts[place], place - place % width
            for start, end in (0, 0), *own:
                yield from texts[first:place]
                # A space keeps a gap's neighbours from joining into one word, and those inside it hold a tree's shape.
                yield text[:start] + _WORD.sub(" ", text[start:end]) + text[end:]
                yield from texts[place + 1 : first + width]

    sizes, stream = np.array(list(map(len, spans))), variants()
    rows, least = (places // width).repeat(sizes + 1), _BATCH_CHARACTERS * len(model.task.classes) // _BATCH_SCORES + 1
    characters = width * lengths_of([max(texts[row : row + width], key=len) for row in places - places % width])
    parts = cut_by_cost(characters.repeat(sizes + 1) + least, _BATCH_CHARACTERS)
    found = np.concatenate(
        [measure(model.own_scores(list(islice(stream, width * len(rows[own]))), n_jobs), rows[own]) for own in parts]
    )
    wholes = offsets_of(sizes + 1)[:-1]
    flat = np.array([span for own in spans for span in own], int).reshape(-1, 2)
    return Weighed(flat, found[wholes].repeat(sizes) - np.delete(found, wholes), offsets_of(sizes))
