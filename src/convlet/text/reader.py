"""From strings to the arrays that a network reads, the same way in training and in prediction."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from convlet.kernels.quantisation import quantise
from convlet.text.alphabet import Alphabet
from convlet.text.hypernyms import PER_NOUN, Hypernyms
from convlet.text.keys import key_table, keys_of, number_distinct
from convlet.text.matching import MATCH_FEATURES, TEXTS_PER_PAIR, WordFacts, match
from convlet.text.mentions import EDGES, find_entities
from convlet.text.piece_table import Mixtures
from convlet.text.pieces import Pieces
from convlet.text.sequences import Sequences, known_ngrams
from convlet.text.tokeniser import Tokens
from convlet.text.trees import fill_depths

_COMMON_WORDS = 2000  # Ranks past this say little, and an unseen word has none.


class Layout(NamedTuple):
    """What a network wants beyond each text's words."""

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
        """A pair's match features, or a mention's edges in tokens and then its two entities' hypernyms."""
        return self.pairs * MATCH_FEATURES + self.entities * len(EDGES) + self.hypernyms * 2 * PER_NOUN


class Batch(NamedTuple):
    """Room for some rows: the fields of `Sequences`, the `Mixtures` of unseen words, and each row's features."""

    ids: np.ndarray
    keys: np.ndarray
    depths: np.ndarray
    offsets: np.ndarray
    mixtures: Mixtures
    row_features: np.ndarray


class Reader:
    """Ids number the `words`, commonest first, and then the n-grams whose keys are `ngrams`."""

    def __init__(
        self,
        alphabet: Alphabet,
        words: list[str],
        ngrams: np.ndarray,
        pieces: Pieces | None,
        layout: Layout,
        hypernyms: Hypernyms | None = None,
    ) -> None:
        self.alphabet, self.words, self.pieces, self.layout = alphabet, words, pieces, layout
        self.hypernyms = hypernyms
        self.table = key_table(np.concatenate([keys_of(words), ngrams]))

    @cached_property
    def facts(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each word's pretrained vector in int8, its scale, and whether the word is a number."""
        vectors = self.pieces.vectors_of(self.words) if self.pieces else np.zeros((len(self.words), 1), np.float32)
        return *quantise(vectors), np.array(["0" <= word[0] <= "9" for word in self.words], bool)

    def read(self, texts: Sequence[str]) -> tuple[Sequences, "Buffers"]:
        buffers = Buffers(self, len(texts), sum(map(len, texts)))
        buffers.read(texts)
        ids, keys, depths, offsets, _, _ = buffers.batch
        return Sequences(ids[: offsets[-1]], keys[: offsets[-1]], depths[: offsets[-1]], offsets), buffers


class Buffers:
    """One thread's room for so many texts and characters. `read` fills `tokens` and `batch`."""

    def __init__(self, reader: Reader, texts: int, characters: int) -> None:
        self._reader, layout, pieces = reader, reader.layout, reader.pieces
        self.tokens = tokens = Tokens(reader.alphabet, reader.table, texts, characters)
        mixtures = pieces.room(characters, len(tokens.letters)) if pieces else Mixtures.with_room(characters, 0)
        self._split = pieces.splitter(tokens.letters, tokens.letter_offsets, mixtures) if pieces else None
        self._is_plain, rows = layout == Layout(), texts // layout.inputs_per_row
        ids, keys, offsets = tokens.ids, tokens.keys, tokens.offsets
        if not self._is_plain:
            room = characters * layout.inputs_per_row * max(1, len(layout.ngram_sizes))
            ids, keys = np.empty(room, np.int32), np.empty(room, np.uint64)
            offsets = np.zeros(rows * layout.texts_per_row + 1, np.int64)
        row_features = np.empty((rows, layout.features_per_row), np.float32)
        self.batch = Batch(ids, keys, np.zeros(len(ids), np.int32), offsets, mixtures, row_features)

    def read(self, texts: Sequence[str], lengths: np.ndarray | None = None) -> int:
        """Return how many of the texts are empty."""
        unseen, empty = self.tokens.read(texts, lengths)
        if unseen and self._split:
            self._split(unseen)
        if not self._is_plain:
            self._arrange(len(texts))
        return empty

    def _arrange(self, count: int) -> None:
        tokens, layout, offsets = self.tokens, self._reader.layout, self.tokens.offsets[: count + 1]
        texts = Sequences(
            tokens.ids[: offsets[-1]], tokens.keys[: offsets[-1]], np.zeros(offsets[-1], np.int32), offsets
        )
        if layout.trees:
            fill_depths(tokens.codes, tokens.lengths, tokens.spans, offsets, texts.depths)
        if layout.entities:
            find_entities(tokens.codes, tokens.lengths, tokens.spans, offsets, self.batch.row_features)
        if self._reader.hypernyms and count:
            # An English noun phrase ends in its noun.
            lasts = offsets[:-1, None] + self.batch.row_features[:count, 1:4:2].astype(np.int64)
            nouns = np.append(np.uint64(0), texts.keys)[lasts] * (self.batch.row_features[:count, 1:4:2] > 0)
            self.batch.row_features[:count, len(EDGES) :] = self._reader.hypernyms.of(nouns).reshape(count, -1)
        if layout.pairs:
            firsts, words = number_distinct(texts.keys)
            texts, self.batch.row_features[: count // 2] = match(texts, words, self._facts(texts.ids[firsts]))
        if layout.ngram_sizes:
            texts = known_ngrams(texts, layout.ngram_sizes, self._reader.table)
        for room, values in zip(self.batch[: len(texts)], texts, strict=True):
            room[: len(values)] = values  # type: ignore[index]

    def unseen_vectors(self, unseen: np.ndarray) -> np.ndarray:
        """The pretrained vectors of the unseen tokens with these numbers."""
        assert self._reader.pieces
        return self._reader.pieces.vectors_from(self.batch.mixtures, unseen)

    def _facts(self, ids: np.ndarray) -> WordFacts:
        values, scales, numbers = self._reader.facts
        places, unseen = ids.clip(0), ids < 0
        vectors, is_number = values[places] * scales[places, None], numbers[places]
        if self._reader.pieces:
            vectors[unseen] = self.unseen_vectors(~ids[unseen])
        initials = self.tokens.letters[self.tokens.letter_offsets[~ids[unseen]]]
        is_number[unseen] = (initials >= ord("0")) & (initials <= ord("9"))
        ranks = np.where(unseen, _COMMON_WORDS, ids.clip(max=_COMMON_WORDS))
        return WordFacts(vectors, np.log(ranks + 2) / np.log(_COMMON_WORDS), is_number)
