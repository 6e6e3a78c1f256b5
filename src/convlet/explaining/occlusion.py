"""Each word's weight for any network: how far the output falls when the word is left out."""

import re
from collections.abc import Iterator
from itertools import islice, pairwise

import numpy as np

from convlet.model import Model
from convlet.model.prediction import WeightedSpans
from convlet.support.arrays import cut_by_cost, offsets_of
from convlet.text.alphabet import Alphabet
from convlet.text.mentions import EDGES
from convlet.text.strings import lengths_of
from convlet.text.tokeniser import scan

# A longer text is explained in this many runs of words, which keeps the cost linear in its length.
MAX_SPANS = 128
_SCANNED_CHARACTERS, _BATCH_CHARACTERS, _BATCH_LOGITS = 20_000, 4_000_000, 2**22
_WORD = re.compile(rf"[^\s{EDGES}]+")


def _spans(texts: list[str], alphabet: Alphabet) -> Iterator[list[tuple[int, int]]]:
    for part in cut_by_cost(lengths_of(texts) + 1, _SCANNED_CHARACTERS):
        tokens = scan(texts[part], alphabet)
        token_spans = tokens.spans(part.stop - part.start)
        for text, (first, last) in zip(texts[part], pairwise(tokens.offsets.tolist()), strict=True):
            words = [span for span in token_spans[first:last].tolist() if text[span[0]] not in EDGES]
            count = min(len(words), MAX_SPANS)
            cuts = (len(words) * run // max(1, count) for run in range(count + 1))
            yield [(words[start][0], words[end - 1][1]) for start, end in pairwise(cuts)]


def occlusion_weights(model: Model, texts: list[str], classes: np.ndarray, n_jobs: int | None) -> WeightedSpans:
    """Weigh the words of parsed texts for the class `classes[row]`."""
    width, spans = model.inputs.texts_per_row, list(_spans(texts, model.vocabulary.alphabet))

    def variants() -> Iterator[str]:
        for index, text in enumerate(texts):
            first = index - index % width
            for start, end in (0, 0), *spans[index]:
                yield from texts[first:index]
                # A space keeps a gap's neighbours from joining into one word, and those inside it hold a tree's shape.
                yield text[:start] + _WORD.sub(" ", text[start:end]) + text[end:]
                yield from texts[index + 1 : first + width]

    def outputs(rows: np.ndarray) -> np.ndarray:
        logits = model.predictor(n_jobs).text_logits(list(islice(stream, width * len(rows))), n_jobs)
        return model.task.explained_output(logits, classes[rows])

    sizes, stream = np.array(list(map(len, spans))), variants()
    rows = (np.arange(len(texts)) // width).repeat(sizes + 1)
    min_cost = _BATCH_CHARACTERS * len(model.task.classes) // _BATCH_LOGITS + 1
    costs = lengths_of(texts).reshape(-1, width).sum(axis=1)[rows] + min_cost
    values = np.concatenate([outputs(rows[part]) for part in cut_by_cost(costs, _BATCH_CHARACTERS)]).astype(np.float64)
    intact = offsets_of(sizes + 1)[:-1]
    flat = np.array([span for text_spans in spans for span in text_spans], int).reshape(-1, 2)
    return WeightedSpans(flat, values[intact].repeat(sizes) - np.delete(values, intact), offsets_of(sizes))
