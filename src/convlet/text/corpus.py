"""Training texts, tokenised once, with their words numbered from the most frequent. Many lie in a mapped file."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from convlet.support.arrays import commonest, cut_by_cost, offsets_of, select_ragged
from convlet.support.spool import Spool
from convlet.text.alphabet import Alphabet
from convlet.text.keys import factorise, find_all, key_table, keys_of
from convlet.text.ngram_terms import NO_KEY
from convlet.text.reader import Layout, Reader
from convlet.text.strings import lengths_of
from convlet.text.tokeniser import scan
from convlet.text.vocabulary import Vocabulary
from convlet.text.word_counts import MIN_SOURCES, WordCounter, empty_sources, record_sources

MAX_WORDS = 1_000_000
_CHUNK_CHARACTERS = _CHUNK_TOKENS = 2_000_000
_MAX_COUNTED_TOKENS = 20_000_000  # For choosing n-grams.

KeyMaker = Callable[[np.ndarray, np.ndarray], Iterable[np.ndarray]]  # From tokens' keys and offsets, as `ngram_keys`.


def _parts(ids: np.ndarray) -> list[np.ndarray]:
    """Split the ids into chunks, since NumPy would widen all of them to 64 bits at once."""
    return np.split(ids, range(_CHUNK_TOKENS, len(ids), _CHUNK_TOKENS))


@dataclass(frozen=True)
class Corpus:
    """Row i has `per_row` texts in turn, and the features `row_features[i]`. Ids past the words are those of `ngrams`.

    With `bags`, row i is instead the texts `bags[i]:bags[i + 1]`, and each text has its own features.

    Attributes:
        sources: for each text, a number that its copies share, or -1 if it is synthetic. By default each is its own.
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
    def from_texts(texts: Sequence[str], alphabet: Alphabet, known: Sequence[str] = (), min_words: int = 0) -> "Corpus":
        """Tokenise the texts. The `known` words, commonest first, are among the corpus's even if no text has them.

        Of very many distinct words the rarest are forgotten, but never so many that fewer than `min_words` are left.
        """
        counter, numbers, lengths = WordCounter(max(MAX_WORDS, 2 * min_words), known), Spool(np.int32), []
        for part in cut_by_cost(lengths_of(texts) + 1, _CHUNK_CHARACTERS):
            tokens = scan(texts[part], alphabet)
            firsts, inverse = factorise(tokens.keys[: tokens.offsets[-1]])
            order = tokens.keys[firsts].argsort()  # In their own order, the rare words would spell out sentences.
            numbers.add(counter.add(tokens.spell(firsts[order]), np.bincount(inverse)[order])[order.argsort()][inverse])
            lengths.append(np.diff(tokens.offsets))
        (words, ranks), ids = counter.ranked(), numbers.finish()
        for chunk in _parts(ids):
            chunk[:] = ranks[chunk]
        return Corpus(words, ids, offsets_of(np.concatenate(lengths)))

    def select(self, texts: np.ndarray) -> "Corpus":
        """Return a corpus of some plain texts, chosen by their rising indices."""
        if len(texts) == len(self.offsets) - 1:
            return self
        lengths, ids = np.diff(self.offsets)[texts], Spool(np.int32)
        for part in cut_by_cost(lengths, _CHUNK_TOKENS):
            ids.add(select_ragged(self.ids, self.offsets, texts[part])[0])
        return Corpus(self.words, ids.finish(), offsets_of(lengths), sources=self._sources()[texts], kept=self.kept)

    def _sources(self) -> np.ndarray:
        return np.arange(len(self.offsets) - 1) if self.sources is None else self.sources

    def word_sources(self) -> np.ndarray:
        """Return the first sources of each word, shape (words, `MIN_SOURCES`), with -1 where there are fewer."""
        record_sources(self.ids, self.offsets, self._sources(), sources := empty_sources(len(self.words)))
        return sources

    def with_first(self, is_kept: np.ndarray) -> "Corpus":
        """Return the corpus with these words as the `kept` ones. This renumbers `ids` in place."""
        order = np.argsort(~is_kept, kind="stable")
        numbers = order.argsort().astype(np.int32)
        for chunk in _parts(self.ids):
            chunk[:] = numbers[chunk]
        return replace(self, words=[self.words[word] for word in order.tolist()], kept=int(is_kept.sum()))

    def counts(self) -> np.ndarray:
        """Return how often each id occurs."""
        return sum((np.bincount(part, minlength=self.size) for part in _parts(self.ids)), np.zeros(self.size, int))

    def commonest_ngrams(self, keys_from: KeyMaker, limit: int) -> np.ndarray:
        """Return the keys of the n-grams of kept words that have several sources. Rarer ones would give a text away."""
        sample = self.select(np.arange(0, len(self.offsets) - 1, len(self.ids) // _MAX_COUNTED_TOKENS + 1))
        tokens, hidden = keys_of(self.words)[sample.ids], np.flatnonzero(sample.ids >= (self.kept or len(self.words)))
        tokens[hidden] = hidden  # With a key of its own each time, a word is in no n-gram that recurs.
        by_size = list(keys_from(tokens, sample.offsets))
        keys, counts = np.unique(np.concatenate(by_size), return_counts=True)
        is_candidate = (counts >= MIN_SOURCES) & (keys != NO_KEY)
        keys, counts = keys[is_candidate], counts[is_candidate]
        table, sources = key_table(keys), empty_sources(len(keys))
        for ngrams in by_size:
            record_sources(find_all(table, ngrams), sample.offsets, sample._sources(), sources)
        return keys[commonest(counts * (sources[:, -1] >= 0), limit)]

    def arranged(self, texts: Sequence[str], vocabulary: Vocabulary, layout: Layout) -> "Corpus":
        """Return the same texts in a network's layout. With n-grams, only the vocabulary's words and n-grams stay."""
        if layout == Layout():
            return self
        if not layout.ngram_sizes:
            vocabulary = replace(vocabulary, words=self.words)
        ids, depths, lengths, row_features, step = Spool(np.int32), Spool(np.int32), [], [], layout.inputs_per_row
        for part in cut_by_cost(lengths_of(texts).reshape(-1, step).sum(axis=1) + 1, _CHUNK_CHARACTERS // 10):
            batch = Reader.of(vocabulary, layout, texts[part.start * step : part.stop * step]).batch
            ids.add(batch.ids)
            depths.add(batch.depths[: None if layout.trees else 0])
            lengths.append(np.diff(batch.offsets))
            row_features.append(batch.row_features)
        return Corpus(
            vocabulary.words,
            ids.finish(),
            offsets_of(np.concatenate(lengths)),
            vocabulary.ngram_keys,
            depths=depths.finish() if layout.trees else None,
            row_features=np.concatenate(row_features) if layout.features_per_row else None,
            per_row=layout.texts_per_row,
            kept=self.kept,
        )

    @property
    def size(self) -> int:
        """The number of ids."""
        return len(self.words) + len(self.ngrams)

    @property
    def lengths(self) -> np.ndarray:
        """The number of tokens in each row."""
        return np.diff(self.offsets[:: self.per_row] if self.bags is None else self.offsets[self.bags])
