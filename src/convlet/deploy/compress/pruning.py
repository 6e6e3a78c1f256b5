"""Leaving out a model's rarest words, word pieces and n-gram weights."""

import numpy as np

from convlet.model import Model
from convlet.support.arrays import Arrays, offsets_of, pack_strings
from convlet.text.ngram_terms import char_ngrams_of
from convlet.text.piece_table import BYTE_PIECES, WORD_START
from convlet.text.pieces import prefix_of

_KEY_BYTES, _WEIGHT_BYTES = 11.5, 1.5  # Once packed.
_PAIR_RATE, _RUN_RATE = (
    0.4,
    0.05,
)  # How often they occur, beside the word of the same rank. Only unseen words have runs.


def fewer_words(model: Model, arrays: Arrays, count: int) -> dict[str, np.ndarray]:
    """`count` is of the words, and for the model `ngrams` also of its n-grams."""
    words, keys = model.words[:count], arrays["ngram_keys"][:count]
    rows = np.append(np.arange(len(words)), len(model.words) + np.arange(len(keys)))
    tables = [name for name, parameter in model.network.parameters().items() if parameter.per_word]
    kept = {name + part: arrays[name + part][rows] for name in tables for part in ("", ".scales")}
    return kept | {"vocabulary": pack_strings(words), "ngram_keys": keys}


def fewer_pieces(model: Model, arrays: Arrays, count: int) -> dict[str, np.ndarray]:
    """Each table keeps its first ones, which are the commonest, and what it takes to spell any English word."""
    kept: dict[str, np.ndarray] = {}
    for index, table in enumerate(model.pieces.tables if model.pieces else ()):
        letters = np.array([len(name) == 1 and (name.isascii() or name == WORD_START) for name in table.names])
        rows = np.flatnonzero(letters | (np.arange(len(letters)) < max(count, BYTE_PIECES if table.merges else 1)))
        kept |= {
            prefix_of(index) + part: arrays[prefix_of(index) + part][rows]
            for part in ("vectors", "scales", "strengths")
        }
        kept[f"{prefix_of(index)}names"] = pack_strings(table.names[row] for row in rows)
    return kept


class NgramRanking:
    """The n-gram weights by their worth: a weight's square, times how often its term is likely to occur."""

    def __init__(self, model: Model) -> None:
        assert model.ngrams
        self._keys, self._factors = model.arrays["ngrams/keys"], np.abs(model.arrays["ngrams/factors"])
        self._words, is_run = len(self._factors) - len(self._keys), np.isin(self._keys, char_ngrams_of(model.words)[0])
        rates = np.where(is_run, _RUN_RATE / (is_run.cumsum() + 300), _PAIR_RATE / ((~is_run).cumsum() + 30))
        rates = np.append(1 / (np.arange(self._words) + 10), rates)
        rows, classes, weights = model.ngrams.entries(np.arange(len(rates)))
        order = np.argsort(-((weights * self._factors[rows, 0]) ** 2) * rates[rows], kind="stable")
        self._rows, self._classes, self._weights = (
            part[order[weights[order] != 0]] for part in (rows, classes, weights)
        )

    def arrays(self, words: int, size: float) -> dict[str, np.ndarray]:
        """A sparse term of about `size` bytes, for a model that keeps so many words."""
        words = min(words, self._words)
        usable = np.flatnonzero((self._rows < words) | (self._rows >= self._words))
        costs = np.full(len(usable), _WEIGHT_BYTES)
        rows, firsts = np.unique(self._rows[usable], return_index=True)
        costs[firsts[rows >= self._words]] += _KEY_BYTES
        chosen = usable[costs.cumsum() <= size]
        chosen = chosen[np.lexsort((self._classes[chosen], self._rows[chosen]))]
        kept = np.union1d(np.arange(words), self._rows[chosen])
        return {
            "ngrams/keys": self._keys[kept[words:] - self._words],
            "ngrams/factors": self._factors[kept],
            "ngrams/weights": self._weights[chosen],
            "ngrams/classes": self._classes[chosen].astype(np.int32),
            "ngrams/offsets": offsets_of(np.bincount(kept.searchsorted(self._rows[chosen]), minlength=len(kept))),
        }
