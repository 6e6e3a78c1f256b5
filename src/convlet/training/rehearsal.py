"""Made-up texts that keep an older model's knowledge alive while it learns new rows.

A model keeps none of its training texts. What it makes of single words tells which are typical of each class.
"""

from collections.abc import Sequence
from itertools import islice

import numpy as np

from convlet.model import Model
from convlet.text.tokeniser import tokenise
from convlet.training.lessons import Lessons
from convlet.training.older_model import output_layer

_FEWEST_TEXTS, _MOST_TEXTS = 200, 50_000
_MOST_WORDS, _MOST_SCORES = 20_000, 20_000_000
_MOST_TOKENS = 60
_PATTERNS = 2000
_ZIPF_SHIFT = 10  # A word's frequency is taken as 1 / (its rank + this).
_SHARPNESS = 0.7
_KEPT_RANK, _MOST_KEPT = 30, 0.7  # The commonest words are the likeliest to stay.


def made_up_texts(older: Model, texts: Sequence[str], random: np.random.Generator, threads: int) -> list[str]:
    """Each is one of `texts` with its rarer words replaced. From bare lists of words, a network would learn that
    whatever reads well belongs to the new rows' classes."""
    classes = len(older.task.classes)
    words = np.array(older.words[: min(_MOST_WORDS, _MOST_SCORES // classes)], object)
    typical = (
        older.probabilities(words.tolist(), threads) ** _SHARPNESS / (np.arange(len(words)) + _ZIPF_SHIFT)[:, None]
    )
    count = int(np.clip(older.header["training"].get("rows", 0), _FEWEST_TEXTS, _MOST_TEXTS))
    chosen = older.inputs.texts_of([texts[row] for row in random.choice(len(texts), _PATTERNS)])
    chosen = [text[: 20 * _MOST_TOKENS] for text in chosen]
    patterns = [[word for word, _, _ in tokens[:_MOST_TOKENS]] or [""] for tokens in tokenise(chosen, older.alphabet)]
    stays = {word: _MOST_KEPT * _KEPT_RANK / (_KEPT_RANK + rank) for rank, word in enumerate(words)}
    made = []
    for shares, size in zip(typical.T + 1e-30, random.multinomial(count, np.full(classes, 1 / classes)), strict=True):
        own = [patterns[row] for row in random.integers(len(patterns), size=size)]
        flat = np.array([word for pattern in own for word in pattern], object)
        fresh = random.choice(words, len(flat), p=shares / shares.sum())
        mixed = iter(np.where(random.random(len(flat)) < [stays.get(word, 0) for word in flat], flat, fresh))
        made += [" ".join(islice(mixed, len(pattern))) for pattern in own]
    return made


def rehearsal(older: Model, texts: Sequence[str], places: np.ndarray, seed: int, threads: int) -> Lessons:
    """The network is to go on answering as it did alone, and the n-gram term as the whole model did."""
    made = made_up_texts(older, texts, np.random.default_rng(seed), threads)
    weight, bias = output_layer(older).values()
    alone = Lessons.of(made, older.task, older.embed(made, threads) @ weight.T + bias, places)
    return Lessons.of(made, older.task, older.scores(made, threads), places)._replace(shares=alone.shares)
