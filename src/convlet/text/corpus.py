"""Training texts, tokenised once, with their words numbered from the most frequent."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from convlet.support.arrays import commonest, cut_by_cost, offsets_of
from convlet.text.alphabet import Alphabet
from convlet.text.hypernyms import Hypernyms
from convlet.text.keys import keys_of
from convlet.text.pieces import Pieces
from convlet.text.reader import Layout, Reader
from convlet.text.sequences import ngram_keys
from convlet.text.strings import lengths_of
from convlet.text.tokeniser import scan

_CHUNK_CHARACTERS = 2_000_000


@dataclass(frozen=True)
class Corpus:
    """Row i has `per_row` texts in turn, and the numbers `given[i]`. Ids past the words are those of `ngrams`.

    With `bags`, row i is instead the texts `bags[i]:bags[i + 1]`, and each text has its own numbers.
    """

    words: list[str]
    ids: np.ndarray
    offsets: np.ndarray
    ngrams: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint64))
    depths: np.ndarray | None = None
    given: np.ndarray | None = None
    per_row: int = 1
    bags: np.ndarray | None = None

    @staticmethod
    def from_texts(texts: Sequence[str], alphabet: Alphabet, known: Sequence[str] = ()) -> "Corpus":
        """The `known` words, commonest first, are among its words even if no text has them."""
        numbers = {word: number for number, word in enumerate(known)}
        chunks, lengths = [], []
        for part in cut_by_cost(lengths_of(texts) + 1, _CHUNK_CHARACTERS):
            tokens = scan(texts[part], alphabet)
            _, firsts, places = np.unique(tokens.keys[: tokens.offsets[-1]], return_index=True, return_inverse=True)
            distinct = [numbers.setdefault(word, len(numbers)) for word in tokens.spell(firsts)]
            chunks.append(np.array(distinct, np.int32)[places])
            lengths.append(np.diff(tokens.offsets))
        ids, words = np.concatenate(chunks), list(numbers)
        counts = np.bincount(ids, minlength=len(words))
        counts[: len(known)] += len(known) // np.arange(1, len(known) + 1)  # Zipf's law.
        order = np.argsort(-counts, kind="stable")
        ranks = np.argsort(order).astype(np.int32)
        return Corpus([words[index] for index in order], ranks[ids], offsets_of(np.concatenate(lengths)))

    def commonest_ngrams(self, sizes: Sequence[int], most: int) -> np.ndarray:
        """The keys of those that occur at least twice."""
        keys = np.concatenate([*ngram_keys(keys_of(self.words)[self.ids], self.offsets, sizes)])
        keys, counts = np.unique(keys, return_counts=True)
        return keys[commonest(counts, most, least_count=2)]

    def arranged(
        self,
        texts: Sequence[str],
        alphabet: Alphabet,
        pieces: Pieces | None,
        layout: Layout,
        most: int,
        hypernyms: Hypernyms | None,
    ) -> "Corpus":
        """The same texts in a network's layout. With n-grams, it keeps at most `most` of those and of the words."""
        if layout == Layout():
            return self
        words, ngrams = self.words[:most] if layout.ngram_sizes else self.words, self.ngrams
        if longer := [size for size in layout.ngram_sizes if size > 1]:
            ngrams = self.commonest_ngrams(longer, most)
        reader, step, chunks = Reader(alphabet, words, ngrams, pieces, layout, hypernyms), layout.inputs_per_row, []
        for part in cut_by_cost(lengths_of(texts).reshape(-1, step).sum(axis=1) + 1, _CHUNK_CHARACTERS // 10):
            found, buffers = reader.read(texts[part.start * step : part.stop * step])
            chunks.append((found.ids.copy(), np.diff(found.offsets), found.depths.copy(), buffers.batch.given))
        ids, lengths, depths, given = map(np.concatenate, zip(*chunks, strict=True))
        arranged = Corpus(words, ids, offsets_of(lengths), ngrams, per_row=layout.texts_per_row)
        return replace(
            arranged, depths=depths if layout.trees else None, given=given if layout.numbers_per_row else None
        )

    @property
    def size(self) -> int:
        """How many ids there are."""
        return len(self.words) + len(self.ngrams)

    @property
    def lengths(self) -> np.ndarray:
        """The tokens in each row."""
        return np.diff(self.offsets[:: self.per_row] if self.bags is None else self.offsets[self.bags])
