"""Splitting a word as WordPiece does. A file of word vectors is a table in which no piece can follow another."""

from collections.abc import Sequence

import numpy as np

from convlet.kernels.jit import Step, bind, kernel, opaque
from convlet.text.boundaries import MAX_LETTERS
from convlet.text.keys import find, key_of, key_table, keys_of

WORD_START = "▁"
_WORD_START_CODE = ord(WORD_START)


@kernel
def mark(word: np.ndarray, buffer: np.ndarray) -> int:
    """Write `WORD_START` and the word to `buffer`, and return their length."""
    buffer[0] = _WORD_START_CODE
    for position, letter in enumerate(word):
        buffer[position + 1] = opaque(letter)
    return len(word) + 1


@kernel
def _split_longest(word: np.ndarray, lookup: np.ndarray, pieces: np.ndarray) -> int:
    """Take the longest piece that fits, again and again. Return the count, which is 0 if a rest has no piece."""
    count = start = 0
    while start < len(word):
        end, piece = len(word) + 1, -1
        while piece < 0 and end > start + 1:
            end -= 1
            piece = find(lookup, key_of(word, start, end))
        if piece < 0:
            return 0
        pieces[count] = piece
        count, start = count + 1, end
    return count


@kernel
def _split_all(
    lookup: np.ndarray,
    buffer: np.ndarray,
    letters: np.ndarray,
    letter_offsets: np.ndarray,
    pieces: np.ndarray,
    offsets: np.ndarray,
    n_words: int,
) -> None:
    for index in range(n_words):
        size = mark(letters[letter_offsets[index] : letter_offsets[index + 1]], buffer)
        word, first = buffer[:size], offsets[index]
        offsets[index + 1] = first + _split_longest(word, lookup, pieces[first:])


class WordPieces:
    """A name that starts a word starts with `WORD_START`."""

    def __init__(self, names: Sequence[str]) -> None:
        self._lookup = key_table(keys_of(names))

    def step(self, *buffers: np.ndarray) -> Step:
        return bind(_split_all, self._lookup, np.empty(MAX_LETTERS + 1, np.int32), *buffers)
