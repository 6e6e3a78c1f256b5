"""From the weights of tokens to those of phrases."""

import re
from collections.abc import Sequence

import numpy as np

from convlet.kernels.jit import kernel
from convlet.model.prediction import WeightedSpans
from convlet.support.arrays import offsets_of
from convlet.text.strings import lengths_of

_PHRASE_WORDS = 4
_JOINING_FRACTION = 0.25  # Of the weight of a phrase's strongest word.
_INNER_APOSTROPHE = re.compile(r"['’](?<=\w.)(?=\w)")


def joined(words: WeightedSpans, follows: np.ndarray) -> WeightedSpans:
    """Make each span that `follows` part of the one before."""
    firsts = np.flatnonzero(~follows)
    spans = np.stack([words.spans[firsts, 0], words.spans[np.append(firsts, len(follows))[1:] - 1, 1]], axis=1)
    return WeightedSpans(spans, np.add.reduceat(words.weights, firsts), firsts.searchsorted(words.offsets))


@kernel
def _grow(
    weights: np.ndarray,
    offsets: np.ndarray,
    may_join: np.ndarray,
    order: np.ndarray,
    taken: np.ndarray,
    follows: np.ndarray,
) -> None:
    """`order` has each text's words from the strongest."""
    for text in range(len(may_join)):
        start, end = offsets[text], offsets[text + 1]
        for seed in order[start : end if may_join[text] else start]:
            if taken[seed]:
                continue
            first = last = seed
            taken[seed] = True
            while last - first + 1 < _PHRASE_WORDS and weights[seed]:
                left = weights[first - 1] / weights[seed] if first > start and not taken[first - 1] else 0.0
                right = weights[last + 1] / weights[seed] if last + 1 < end and not taken[last + 1] else 0.0
                if not max(left, right) >= _JOINING_FRACTION:
                    break
                first, last = (first, last + 1) if right >= left else (first - 1, last)
                taken[first] = taken[last] = True
            follows[first + 1 : last + 1] = True


def as_phrases(tokens: WeightedSpans, texts: Sequence[str], may_join: np.ndarray) -> WeightedSpans:
    """Join tokens into phrases, in the texts where `may_join`. The three tokens of "didn't" are one word.

    The strongest word that is left takes in its neighbours while their weights have its sign, and so on.
    """
    text_of_token, marks = tokens.texts, [match.start() for match in _INNER_APOSTROPHE.finditer("\n".join(texts))]
    starts, ends = tokens.spans.T + offsets_of(lengths_of(texts) + 1)[text_of_token]
    touches = (starts == np.append(-1, ends[:-1])) & may_join[text_of_token]
    words = joined(tokens, touches & (np.isin(starts, marks) | np.isin(starts - 1, marks)))
    order, follows = np.lexsort((-abs(words.weights), words.texts)), np.zeros(len(words.weights), bool)
    _grow(words.weights, words.offsets, may_join, order, np.zeros_like(follows), follows)
    return joined(words, follows)
