"""Synthetic texts that stand in for those that a model was trained on.

A model keeps none of its training texts. What it makes of single words tells which are typical of each class.
"""

from collections.abc import Sequence
from itertools import islice

import numpy as np

from convlet.model import Model
from convlet.text.tokeniser import tokenise

_MIN_TEXTS, _MAX_TEXTS = 200, 50_000
_MAX_WORDS, _MAX_LOGITS = 20_000, 20_000_000
_MAX_TOKENS = 60
_ZIPF_SHIFT = 10  # A word's frequency is taken as 1 / (its rank + this).
_SHARPNESS = 0.7
_KEPT_RANK, _MAX_KEEP_RATE = 30, 0.7  # The commonest words are the likeliest to stay.


def synthetic_texts(model: Model, texts: Sequence[str], random: np.random.Generator, threads: int) -> list[str]:
    """Return texts that are each one of `texts` with its rarer words replaced by typical ones of some class.

    From bare lists of words, a network would learn that whatever reads well belongs to the new rows' classes.
    """
    classes = len(model.task.classes)
    words = np.array(model.vocabulary.words[: min(_MAX_WORDS, _MAX_LOGITS // classes)], object)
    probabilities = model.probabilities(model.inputs.of_texts(words.tolist()), threads)
    typical = probabilities**_SHARPNESS / (np.arange(len(words)) + _ZIPF_SHIFT)[:, None]
    count = int(np.clip(model.record.rows, _MIN_TEXTS, _MAX_TEXTS))
    samples = [text[: 20 * _MAX_TOKENS] for text in model.parse(model.inputs.of_texts(texts)).texts]
    patterns = [
        [word for word, _, _ in tokens[:_MAX_TOKENS]] or [""] for tokens in tokenise(samples, model.vocabulary.alphabet)
    ]
    keep_rates = {word: _MAX_KEEP_RATE * _KEPT_RANK / (_KEPT_RANK + rank) for rank, word in enumerate(words)}
    synthetic = []
    for likelihoods, size in zip(
        typical.T + 1e-30, random.multinomial(count, np.full(classes, 1 / classes)), strict=True
    ):
        class_patterns = [patterns[row] for row in random.integers(len(patterns), size=size)]
        flat = np.array([word for pattern in class_patterns for word in pattern], object)
        fresh = random.choice(words, len(flat), p=likelihoods / likelihoods.sum())
        mixed = iter(np.where(random.random(len(flat)) < [keep_rates.get(word, 0) for word in flat], flat, fresh))
        synthetic += [" ".join(islice(mixed, len(pattern))) for pattern in class_patterns]
    return synthetic
