"""All that a model needs to turn strings into ids."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from convlet.kernels.quantisation import Quantised, quantise
from convlet.support.arrays import Arrays, checked, pack_strings, require, unpack_strings
from convlet.text.alphabet import Alphabet
from convlet.text.hypernyms import Hypernyms
from convlet.text.keys import key_table, keys_of
from convlet.text.pieces import Pieces


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """Ids number the `words`, commonest first, and then the n-grams that a network has vectors for.

    Attributes:
        pieces: the pretrained vectors, from which an unseen word gets its own.
        ngram_keys: shape (n-grams,). Only the network `ngrams` has any.
    """

    alphabet: Alphabet
    words: list[str]
    pieces: Pieces | None = None
    ngram_keys: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint64))
    hypernyms: Hypernyms | None = None

    @staticmethod
    def from_arrays(arrays: Arrays, has_pieces: bool, has_hypernyms: bool) -> "Vocabulary":
        words = unpack_strings(arrays, "vocabulary")
        require(words and all(words), "it has no words, or an empty one")
        return Vocabulary(
            Alphabet.from_arrays(arrays),
            words,
            Pieces.from_arrays(arrays) if has_pieces else None,
            checked(arrays, "ngram_keys", np.uint64, None),
            Hypernyms.from_arrays(arrays) if has_hypernyms else None,
        )

    def to_arrays(self) -> dict[str, np.ndarray]:
        arrays = {"vocabulary": pack_strings(self.words), "ngram_keys": self.ngram_keys}
        for part in self.alphabet, self.pieces, self.hypernyms:
            arrays |= part.to_arrays() if part else {}
        return arrays

    @property
    def size(self) -> int:
        return len(self.words) + len(self.ngram_keys)

    @cached_property
    def table(self) -> np.ndarray:
        """The hash table from a key to its id."""
        return key_table(np.concatenate([keys_of(self.words), self.ngram_keys]))

    @property
    def listed_words(self) -> list[str]:
        return self.pieces.listed_words if self.pieces else []

    @cached_property
    def extended_table(self) -> np.ndarray:
        """`table`, with the id `size + i` for any other word that is item i of `listed_words`.

        Prediction thus treats those as it does known words, with everything about them worked out beforehand.
        """
        keys = np.concatenate([keys_of(self.listed_words), keys_of(self.words), self.ngram_keys])
        return key_table(keys, np.roll(np.arange(len(keys)), -self.size))

    @cached_property
    def pretrained(self) -> Quantised:
        """The words' vectors before any fine-tuning, shape (words, dimensions). Without pieces they are zeros."""
        return quantise(self.pieces.vectors_of(self.words) if self.pieces else np.zeros((len(self.words), 1)))

    @cached_property
    def is_number(self) -> np.ndarray:
        """A mask of the `words` and then the `listed_words` that start with a digit."""
        return np.array(["0" <= word[:1] <= "9" for word in (*self.words, *self.listed_words)])

    @cached_property
    def is_alphanumeric(self) -> np.ndarray:
        """A mask of the words that have a letter or a digit."""
        return np.array([word.isalnum() or any(map(str.isalnum, word)) for word in self.words])
