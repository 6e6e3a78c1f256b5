"""Training texts, tokenised once, with their words numbered from the most frequent. Many lie in a mapped file."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from convlet.support.arrays import commonest, cut_by_cost, offsets_of, select_ragged
from convlet.support.spool import Spool
from convlet.text.alphabet import Alphabet
from convlet.text.hypernyms import Hypernyms
from convlet.text.keys import find_all, key_table, keys_of, number_distinct
from convlet.text.pieces import Pieces
from convlet.text.reader import Layout, Reader
from convlet.text.sequences import ngram_keys
from convlet.text.strings import lengths_of
from convlet.text.tokeniser import scan
from convlet.text.vocabulary import LEAST_SOURCES, WordCounter, no_sources, note_sources

MOST_WORDS = 1_000_000
_CHUNK_CHARACTERS = _CHUNK_TOKENS = 2_000_000
_MOST_COUNTED_TOKENS = 20_000_000  # For choosing n-grams.


def _parts(ids: np.ndarray) -> list[np.ndarray]:
    """NumPy would widen all of them to 64 bits at once."""
    return np.split(ids, range(_CHUNK_TOKENS, len(ids), _CHUNK_TOKENS))


@dataclass(frozen=True)
class Corpus:
    """Row i has `per_row` texts in turn, and the numbers `row_features[i]`. Ids past the words are those of `ngrams`.

    With `bags`, row i is instead the texts `bags[i]:bags[i + 1]`, and each text has its own numbers.

    Attributes:
        sources: for each text, a number that its copies share, or -1 if it is made up. By default each is its own.
        kept: how many of the words, from the first, a model may store. By default all.
    """

    words: list[str]
    ids: np.ndarray
    offsets: np.ndarray
    ngrams: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint64))
    depths: np.ndarray | None = None
    row_features: np.ndarray | None = None
    per_row: int = 1
    bags: np.ndarray | None = None
    sources: np.ndarray | None = None
    kept: int | None = None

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
        return Corpus(self.words, ids.finish(), offsets_of(lengths), sources=self._sources()[texts], kept=self.kept)

    def _sources(self) -> np.ndarray:
        return np.arange(len(self.offsets) - 1) if self.sources is None else self.sources

    def word_sources(self) -> np.ndarray:
        """The first sources of each word, shape (words, `LEAST_SOURCES`), with -1 where there are fewer."""
        note_sources(self.ids, self.offsets, self._sources(), found := no_sources(len(self.words)))
        return found

    def with_first(self, is_kept: np.ndarray) -> "Corpus":
        """The corpus with these words as the `kept` ones. It renumbers `ids` in place."""
        order = np.argsort(~is_kept, kind="stable")
        numbers = order.argsort().astype(np.int32)
        for chunk in _parts(self.ids):
            chunk[:] = numbers[chunk]
        return replace(self, words=[self.words[word] for word in order.tolist()], kept=int(is_kept.sum()))

    def counts(self) -> np.ndarray:
        """How often each id occurs."""
        return sum((np.bincount(part, minlength=self.size) for part in _parts(self.ids)), np.zeros(self.size, int))

    def commonest_ngrams(self, sizes: Sequence[int], most: int) -> np.ndarray:
        """The keys of those of kept words that have several sources. Rarer ones would chain back into a text."""
        some = self.select(np.arange(0, len(self.offsets) - 1, len(self.ids) // _MOST_COUNTED_TOKENS + 1))
        tokens, hidden = keys_of(self.words)[some.ids], np.flatnonzero(some.ids >= (self.kept or len(self.words)))
        tokens[hidden] = hidden  # With a key of its own each time, a word is in no n-gram that recurs.
        by_size = list(ngram_keys(tokens, some.offsets, sizes))
        keys, counts = np.unique(np.concatenate(by_size), return_counts=True)
        keys, counts = keys[counts >= LEAST_SOURCES], counts[counts >= LEAST_SOURCES]
        table, sources = key_table(keys), no_sources(len(keys))
        for own in by_size:
            note_sources(find_all(table, own), some.offsets, some._sources(), sources)
        return keys[commonest(counts * (sources[:, -1] >= 0), most)]

    def arranged(
        self,
        texts: Sequence[str],
        alphabet: Alphabet,
        pieces: Pieces | None,
        layout: Layout,
        most: int,
        hypernyms: Hypernyms | None,
    ) -> "Corpus":
        """The same texts in a network's layout. With n-grams, it keeps at most `most` of those and of the words,
        starting with any that it has."""
        if layout == Layout():
            return self
        words, ngrams = self.words[: self.kept][:most] if layout.ngram_sizes else self.words, self.ngrams
        if longer := [size for size in layout.ngram_sizes if size > 1]:
            commonest = self.commonest_ngrams(longer, most)
            ngrams = np.append(ngrams, commonest[~np.isin(commonest, ngrams)])[:most]
        reader, step = Reader(alphabet, words, ngrams, pieces, layout, hypernyms), layout.inputs_per_row
        ids, depths, lengths, row_features = Spool(np.int32), Spool(np.int32), [], []
        for part in cut_by_cost(lengths_of(texts).reshape(-1, step).sum(axis=1) + 1, _CHUNK_CHARACTERS // 10):
            found, buffers = reader.read(texts[part.start * step : part.stop * step])
            ids.add(found.ids)
            depths.add(found.depths[: None if layout.trees else 0])
            lengths.append(np.diff(found.offsets))
            row_features.append(buffers.batch.row_features)
        arranged = Corpus(words, ids.finish(), offsets_of(np.concatenate(lengths)), ngrams, depths.finish())
        return replace(
            arranged,
            depths=arranged.depths if layout.trees else None,
            row_features=np.concatenate(row_features) if layout.features_per_row else None,
            per_row=layout.texts_per_row,
            kept=self.kept,
        )

    @property
    def size(self) -> int:
        """How many ids there are."""
        return len(self.words) + len(self.ngrams)

    @property
    def lengths(self) -> np.ndarray:
        """The tokens in each row."""
        return np.diff(self.offsets[:: self.per_row] if self.bags is None else self.offsets[self.bags])
