"""The tokeniser splits and folds texts in any script. Each of its passes goes over a whole batch."""

import sys
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from convlet.kernels.integer_simd import where_any_set
from convlet.kernels.jit import bind, kernel, opaque
from convlet.kernels.simd_memory import load_integers
from convlet.support.arrays import select_ragged
from convlet.text import lexicon
from convlet.text.alphabet import COMPOSES, EXPANDS, FIRST_UNSPACED, MAX_FOLD, SPACE, VALUE_SHIFT, Alphabet
from convlet.text.boundaries import BLOCK, append_positions, find_tokens
from convlet.text.code_points import copy_strings, decode_texts
from convlet.text.folding import Tables, fold
from convlet.text.keys import EMPTY_KEY, extend_key, find_each, key_of, key_table
from convlet.text.lexicon import join_words
from convlet.text.record_texts import RecordTexts, join_cells
from convlet.text.strings import EncodedTexts

_KEY_STEPS = 8  # Most words have no more letters.


@kernel
def _extended(key: np.uint64, entries: np.ndarray, position: int) -> np.uint64:
    return extend_key(key, entries[np.uint64(position)] >> VALUE_SHIFT)


@kernel
def _fill_keys(entries: np.ndarray, starts: np.ndarray, ends: np.ndarray, steps: np.ndarray, keys: np.ndarray) -> None:
    """Extend each key by a fixed number of characters and then pick the right step, which takes no branch.

    A step has to wait for the last, so four tokens take turns. `starts` needs three more positions after the tokens'.
    """
    for first in range(0, len(keys), 4):
        a = b = c = d = EMPTY_KEY
        at = starts[first], starts[np.uint64(first + 1)], starts[np.uint64(first + 2)], starts[np.uint64(first + 3)]
        for step in range(_KEY_STEPS):
            steps[4 * step] = a = _extended(a, entries, at[0] + step)
            steps[4 * step + 1] = b = _extended(b, entries, at[1] + step)
            steps[4 * step + 2] = c = _extended(c, entries, at[2] + step)
            steps[4 * step + 3] = d = _extended(d, entries, at[3] + step)
        for token in range(first, min(first + 4, len(keys))):
            start, end = starts[np.uint64(token)], ends[np.uint64(token)]
            key = steps[np.uint64(4 * (min(end - start, _KEY_STEPS) - 1) + token - first)]
            for position in range(start + _KEY_STEPS, end):
                key = _extended(key, entries, opaque(position))
            keys[np.uint64(token)] = key


@kernel
def _refold(
    alphabet: Tables,
    codes: np.ndarray,
    entries: np.ndarray,
    letters: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    keys: np.ndarray,
    positions: np.ndarray,
) -> None:
    """Correct the keys of the tokens with a character that does not fold to exactly one letter."""
    count = token = 0
    for origin in range(0, len(codes), BLOCK):
        special = where_any_set(load_integers(entries, (origin,), BLOCK), EXPANDS | COMPOSES)
        count = append_positions(special, origin, positions, count) if special else count
    for index in range(count):
        position = positions[index]
        while token < len(keys) and ends[token] <= position:
            token += 1
        if token < len(keys) and starts[token] <= position:
            keys[token] = key_of(letters, 0, fold(codes[starts[token] : ends[token]], alphabet, letters))
            token += 1


@kernel
def _scan(
    alphabet: Tables,
    words: np.ndarray | None,
    word_buffers: Any,
    vocabulary: np.ndarray,
    codes: np.ndarray,
    text_starts: np.ndarray,
    entries: np.ndarray,
    steps: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    keys: np.ndarray,
    ids: np.ndarray,
    offsets: np.ndarray,
    letters: np.ndarray,
    letter_offsets: np.ndarray,
    n_texts: int,
) -> tuple[int, int]:
    """Fill the arrays of `Tokens`. Return how many tokens are unseen and how many texts are empty."""
    size, flags, characters = text_starts[n_texts], np.uint32(0), alphabet[0]
    for position in range(size):
        entries[position] = entry = characters[codes[position]]
        flags |= entry
    for position in range(size, size + BLOCK):
        entries[np.uint64(position)] = SPACE
    count = find_tokens(entries, size, starts, ends, keys)
    starts[count] = starts[count + 1] = starts[count + 2] = 0
    _fill_keys(entries, starts, ends, steps, keys[:count])
    if flags & (EXPANDS | COMPOSES):
        _refold(alphabet, codes[:size], entries, letters, starts, ends, keys[:count], ids)
    if words is not None and flags >> VALUE_SHIFT >= FIRST_UNSPACED:
        count = join_words(words, word_buffers, alphabet, codes, entries, letters, starts, ends, keys[:count])

    starts[count] = size
    token = n_empty = 0
    for text in range(n_texts):
        while starts[np.uint64(token)] < text_starts[text + 1]:
            token += 1
        offsets[text + 1] = token
        n_empty += token == offsets[text]

    find_each(vocabulary, keys[:count], ids)
    n_unseen = 0
    for token in range(count):
        if opaque(ids[token]) < 0:
            first = letter_offsets[n_unseen]
            letter_offsets[n_unseen + 1] = first + fold(codes[starts[token] : ends[token]], alphabet, letters[first:])
            ids[token] = ~n_unseen
            n_unseen += 1
    return n_unseen, n_empty


class Tokens:
    """Buffers for the tokens of a batch, which `load` and then `scan` fill. Text i has `offsets[i]:offsets[i + 1]`.

    Attributes:
        codes, text_starts: the code points of the texts with a space after each, and where each text starts.
        starts, ends: each token's bounds in `codes`.
        keys: the key of each folded token.
        ids: each token's value in the vocabulary's table. The k-th token that is not in it has the id `~k`.
        letters: the folded letters of the unseen tokens. The k-th has `letter_offsets[k]:letter_offsets[k + 1]`.
    """

    def __init__(self, alphabet: Alphabet, vocabulary: np.ndarray, n_texts: int, n_characters: int) -> None:
        self.capacity = n_characters + n_texts
        size = self.capacity + 2 * BLOCK
        self.codes, entries = np.empty((2, size), np.uint32)
        self.starts, self.ends, self.ids = np.empty((3, size), np.int32)
        self.keys = np.empty(size, np.uint64)
        self.text_starts, self.offsets = np.zeros((2, n_texts + 1), np.int64)
        self.letters, self.letter_offsets = np.empty(size * MAX_FOLD, np.uint32), np.zeros(size, np.int64)
        self._characters = alphabet.tables[0]
        words = (alphabet.lexicon_table, lexicon.buffers_for(size)) if alphabet.lexicon else (None, None)
        inputs = alphabet.tables, *words, vocabulary, self.codes, self.text_starts
        outputs = self.starts, self.ends, self.keys, self.ids, self.offsets, self.letters, self.letter_offsets
        self.scan = bind(_scan, *inputs, entries, np.empty(4 * _KEY_STEPS, np.uint64), *outputs)

    def load(self, texts: Sequence[str], enough: int = sys.maxsize) -> int:
        """Take texts until they have `enough` characters, or the next does not fit or is no string. Return how many."""
        assert len(texts) < len(self.offsets)
        if type(texts) is not RecordTexts:
            return self._load(texts, self.text_starts, enough)
        cells, width, cell_starts = texts.cells, len(texts.markers), np.zeros(len(texts.cells) + 1, np.int64)
        count = self._load(cells, cell_starts, enough) // width
        count = count or self._load(cells[:width], cell_starts, sys.maxsize) // width  # One record may be enough.
        join_cells(self._characters, self.codes, self.text_starts, cell_starts, texts.markers, count)
        return count

    def _load(self, texts: Sequence[str], starts: np.ndarray, enough: int) -> int:
        if type(texts) is EncodedTexts:
            return decode_texts(self.codes, starts, self.capacity, enough, texts.data, texts.starts, texts.ends)
        texts = texts if type(texts) is list else list(texts)
        return copy_strings(self.codes, starts, self.capacity, enough, id(texts), len(texts))

    def spans(self, n_texts: int) -> np.ndarray:
        """Return each token's start and end in its own text, shape (n_tokens, 2)."""
        origins, count = self.text_starts[:n_texts].astype(np.int32), self.offsets[n_texts]
        bounds = np.stack([self.starts[:count], self.ends[:count]], axis=1)
        return bounds - origins.repeat(np.diff(self.offsets[: n_texts + 1]))[:, None]

    def spell(self, unseen: np.ndarray) -> list[str]:
        """Return the folded forms of the unseen tokens with these indices."""
        letters, offsets = select_ragged(self.letters, self.letter_offsets, unseen)
        joined = letters.tobytes().decode("utf-32")
        return [joined[start:end] for start, end in pairwise(offsets.tolist())]


def capacity_for(texts: Sequence[str]) -> int:
    """Return the `n_characters` with which `Tokens` can load all of the texts."""
    if type(texts) is RecordTexts:
        return capacity_for(texts.cells) + len(texts.cells) - len(texts)
    return int((texts.ends - texts.starts).sum()) if type(texts) is EncodedTexts else sum(map(len, texts))


def scan(texts: Sequence[str], alphabet: Alphabet) -> Tokens:
    """Tokenise without a vocabulary, so that token k is unseen token k."""
    tokens = Tokens(alphabet, key_table(np.empty(0, np.uint64)), len(texts), capacity_for(texts))
    count = tokens.load(texts)
    assert count == len(texts), "The texts were not checked."
    tokens.scan(count)
    return tokens


def tokenise(texts: Sequence[str], alphabet: Alphabet) -> list[list[tuple[str, int, int]]]:
    """Return each text's tokens as (folded token, start, end), with spans in the original text."""
    tokens = scan(texts, alphabet)
    flat = list(zip(tokens.spell(np.arange(tokens.offsets[-1])), *tokens.spans(len(texts)).T.tolist(), strict=True))
    return [flat[first:last] for first, last in pairwise(tokens.offsets.tolist())]
