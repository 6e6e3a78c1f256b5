"""From strings to the arrays that a network reads, the same way in training and in prediction."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from convlet.text.hypernyms import PER_NOUN
from convlet.text.matching import MATCH_FEATURES, TEXTS_PER_PAIR, Matcher
from convlet.text.mentions import EDGES, find_entities
from convlet.text.piece_table import Mixtures
from convlet.text.sequences import Sequences, known_ngrams
from convlet.text.tokeniser import Tokens, capacity_for
from convlet.text.trees import fill_depths
from convlet.text.vocabulary import Vocabulary


class Layout(NamedTuple):
    """What a network needs beyond each text's words."""

    trees: bool = False
    ngram_sizes: tuple[int, ...] = ()
    pairs: bool = False
    entities: bool = False
    hypernyms: bool = False

    @property
    def inputs_per_row(self) -> int:
        return 2 if self.pairs else 1

    @property
    def texts_per_row(self) -> int:
        return TEXTS_PER_PAIR if self.pairs else 1

    @property
    def features_per_row(self) -> int:
        """The number of a pair's match features, or of a mention's entity positions and then its hypernyms."""
        return self.pairs * MATCH_FEATURES + self.entities * len(EDGES) + self.hypernyms * 2 * PER_NOUN


class Batch(NamedTuple):
    """The buffers that a network reads: the fields of `Sequences`, the pieces of unseen words, and row features."""

    ids: np.ndarray
    keys: np.ndarray
    depths: np.ndarray
    offsets: np.ndarray
    mixtures: Mixtures
    row_features: np.ndarray  # Shape (rows, `Layout.features_per_row`).


class Reader:
    """One thread's buffers for so many texts and characters. If `extended`, ids are those of the `extended_table`.

    Attributes:
        tokens: each text's own tokens, once `read` has run.
        batch: the same in the network's layout.
    """

    def __init__(
        self, vocabulary: Vocabulary, layout: Layout, texts: int, characters: int, extended: bool = False
    ) -> None:
        self._vocabulary, self._layout, pieces = vocabulary, layout, vocabulary.pieces
        table = vocabulary.extended_table if extended else vocabulary.table
        self.tokens = tokens = Tokens(vocabulary.alphabet, table, texts, characters)
        characters += texts  # A text can take the room of the space after another.
        mixtures = pieces.allocate(characters, len(tokens.letters)) if pieces else Mixtures.allocate(characters, 0)
        self._splitting = pieces.steps(tokens.letters, tokens.letter_offsets, mixtures) if pieces else []
        self._matcher = Matcher(vocabulary, tokens, mixtures) if layout.pairs else None
        self._is_plain, rows = layout == Layout(), texts // layout.inputs_per_row
        ids, keys, offsets = tokens.ids, tokens.keys, tokens.offsets
        if not self._is_plain:
            capacity = characters * layout.inputs_per_row * max(1, len(layout.ngram_sizes))
            ids, keys = np.empty(capacity, np.int32), np.empty(capacity, np.uint64)
            offsets = np.zeros(rows * layout.texts_per_row + 1, np.int64)
        row_features = np.empty((rows, layout.features_per_row), np.float32)
        self.batch = Batch(ids, keys, np.zeros(len(ids), np.int32), offsets, mixtures, row_features)

    @staticmethod
    def of(vocabulary: Vocabulary, layout: Layout, texts: Sequence[str]) -> "Reader":
        """Return a reader that has read just these texts, with a `batch` that is cut to them."""
        reader = Reader(vocabulary, layout, len(texts), capacity_for(texts))
        count = reader.tokens.load(texts)
        assert count == len(texts), "The texts were not checked."
        reader.read(count)
        batch, used = reader.batch, slice(reader.batch.offsets[-1])
        reader.batch = batch._replace(ids=batch.ids[used], keys=batch.keys[used], depths=batch.depths[used])
        return reader

    def read(self, count: int) -> int:
        """Fill the buffers for the first so many texts that `tokens` has loaded. Return how many of them are empty."""
        unseen, empty = self.tokens.scan(count)
        for step in self._splitting if unseen else ():
            step(unseen)
        if not self._is_plain:
            self._arrange(count)
        return empty

    def _arrange(self, count: int) -> None:
        tokens, layout, offsets = self.tokens, self._layout, self.tokens.offsets[: count + 1]
        features, size = self.batch.row_features, offsets[-1]
        texts = Sequences(tokens.ids[:size], tokens.keys[:size], np.zeros(size, np.int32), offsets)
        if layout.trees:
            fill_depths(tokens.codes, tokens.text_starts, tokens.starts, tokens.ends, offsets, texts.depths)
        if layout.entities:
            find_entities(tokens.codes, tokens.text_starts, tokens.starts, offsets, features)
        if self._vocabulary.hypernyms and count:
            entity_ends = features[:count, 1:4:2].astype(np.int64)  # An English noun phrase ends in its noun.
            nouns = np.append(np.uint64(0), texts.keys)[offsets[:-1, None] + entity_ends] * (entity_ends > 0)
            features[:count, len(EDGES) :] = self._vocabulary.hypernyms.of(nouns).reshape(count, -1)
        if self._matcher:
            ids, keys, depths, offsets, *_ = self.batch
            features[: count // 2] = self._matcher.match(texts, Sequences(ids, keys, depths, offsets))
            offsets = offsets[: count // 2 * TEXTS_PER_PAIR + 1]
            texts = Sequences(ids[: offsets[-1]], keys[: offsets[-1]], depths[: offsets[-1]], offsets)
        if layout.ngram_sizes:
            texts = known_ngrams(texts, layout.ngram_sizes, self._vocabulary.table)
        for buffer, values in zip(self.batch[: len(texts)], texts, strict=True):
            buffer[: len(values)] = values  # type: ignore[index]
