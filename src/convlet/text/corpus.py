"""Training texts, tokenised once, with their words numbered from the most frequent. Many lie in a mapped file."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from convlet.support.arrays import commonest, cut_by_cost, offsets_of, select_ragged
from convlet.support.spool import Spool
from convlet.text.alphabet import Alphabet
from convlet.text.hypernyms import Hypernyms
from convlet.text.keys import keys_of, number_distinct
from convlet.text.pieces import Pieces
from convlet.text.reader import Layout, Reader
from convlet.text.sequences import ngram_keys
from convlet.text.strings import lengths_of
from convlet.text.tokeniser import scan
from convlet.text.vocabulary import WordCounter

MOST_WORDS = 1_000_000
_CHUNK_CHARACTERS = _CHUNK_TOKENS = 2_000_000
_MOST_COUNTED_TOKENS = 20_000_000  # For choosing n-grams.


def _parts(ids: np.ndarray) -> list[np.ndarray]:
    """NumPy would widen all of them to 64 bits at once."""
    return np.split(ids, range(_CHUNK_TOKENS, len(ids), _CHUNK_TOKENS))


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
    def from_texts(texts: Sequence[str], alphabet: Alphabet, known: Sequence[str] = (), wanted: int = 0) -> "Corpus":
        """The `known` words, commonest first, are among its words even if no text has them.

        Of very many distinct words the rarest are forgotten, but never so many that fewer than `wanted` are left.
        """
        counter, numbers, lengths = WordCounter(max(MOST_WORDS, 2 * wanted), known), Spool(np.int32), []
        for part in cut_by_cost(lengths_of(texts) + 1, _CHUNK_CHARACTERS):
            tokens = scan(texts[part], alphabet)
            firsts, places = number_distinct(tokens.keys[: tokens.offsets[-1]])
            order = tokens.keys[firsts].argsort()  # In their own order, the rare words would spell out sentences.
            numbers.add(counter.add(tokens.spell(firsts[order]), np.bincount(places)[order])[order.argsort()][places])
            lengths.append(np.diff(tokens.offsets))
        (words, ranks), ids = counter.ranked(), numbers.finish()
        for chunk in _parts(ids):
            chunk[:] = ranks[chunk]
        return Corpus(words, ids, offsets_of(np.concatenate(lengths)))

    def select(self, texts: np.ndarray) -> "Corpus":
        """Some plain texts, by their rising numbers."""
        if len(texts) == len(self.offsets) - 1:
            return self
        lengths, ids = np.diff(self.offsets)[texts], Spool(np.int32)
        for part in cut_by_cost(lengths, _CHUNK_TOKENS):
            ids.add(select_ragged(self.ids, self.offsets, texts[part])[0])
        return Corpus(self.words, ids.finish(), offsets_of(lengths))

    def counts(self) -> np.ndarray:
        """How often each id occurs."""
        return sum((np.bincount(part, minlength=self.size) for part in _parts(self.ids)), np.zeros(self.size, int))

    def commonest_ngrams(self, sizes: Sequence[int], most: int) -> np.ndarray:
        """The keys of those that occur at least twice."""
        some = self.select(np.arange(0, len(self.offsets) - 1, len(self.ids) // _MOST_COUNTED_TOKENS + 1))
        keys = np.concatenate([*ngram_keys(keys_of(self.words)[some.ids], some.offsets, sizes)])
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
        reader, step = Reader(alphabet, words, ngrams, pieces, layout, hypernyms), layout.inputs_per_row
        ids, depths, lengths, given = Spool(np.int32), Spool(np.int32), [], []
        for part in cut_by_cost(lengths_of(texts).reshape(-1, step).sum(axis=1) + 1, _CHUNK_CHARACTERS // 10):
            found, buffers = reader.read(texts[part.start * step : part.stop * step])
            ids.add(found.ids)
            depths.add(found.depths[: None if layout.trees else 0])
            lengths.append(np.diff(found.offsets))
            given.append(buffers.batch.given)
        arranged = Corpus(words, ids.finish(), offsets_of(np.concatenate(lengths)), ngrams, depths.finish())
        return replace(
            arranged,
            depths=arranged.depths if layout.trees else None,
            given=np.concatenate(given) if layout.numbers_per_row else None,
            per_row=layout.texts_per_row,
        )

    @property
    def size(self) -> int:
        """How many ids there are."""
        return len(self.words) + len(self.ngrams)

    @property
    def lengths(self) -> np.ndarray:
        """The tokens in each row."""
        return np.diff(self.offsets[:: self.per_row] if self.bags is None else self.offsets[self.bags])
