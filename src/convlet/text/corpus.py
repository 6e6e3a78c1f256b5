"""Training texts, tokenised once, with their words numbered from the most frequent."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from convlet.support.arrays import cut_by_cost, offsets_of
from convlet.text.alphabet import Alphabet
from convlet.text.strings import lengths_of
from convlet.text.tokeniser import scan

_CHUNK_CHARACTERS = 2_000_000


@dataclass(frozen=True)
class Corpus:
    words: list[str]
    ids: np.ndarray
    offsets: np.ndarray

    @staticmethod
    def from_texts(texts: Sequence[str], alphabet: Alphabet) -> "Corpus":
        numbers: dict[str, int] = {}
        chunks, lengths = [], []
        for part in cut_by_cost(lengths_of(texts) + 1, _CHUNK_CHARACTERS):
            tokens = scan(texts[part], alphabet)
            _, firsts, places = np.unique(tokens.keys[: tokens.offsets[-1]], return_index=True, return_inverse=True)
            distinct = [numbers.setdefault(word, len(numbers)) for word in tokens.spell(firsts)]
            chunks.append(np.array(distinct, np.int32)[places])
            lengths.append(np.diff(tokens.offsets))
        ids, words = np.concatenate(chunks), list(numbers)
        order = np.argsort(-np.bincount(ids, minlength=len(words)), kind="stable")
        ranks = np.argsort(order).astype(np.int32)
        return Corpus([words[index] for index in order], ranks[ids], offsets_of(np.concatenate(lengths)))

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)
