"""Byte-pair encoding, by which the models of formats 1 to 4 read unseen words. No new model uses it."""

from collections.abc import Sequence

import numpy as np

from convlet.kernels.jit import Step, bind, kernel, opaque, select
from convlet.support.arrays import require
from convlet.text.boundaries import MAX_LETTERS
from convlet.text.keys import EMPTY_KEY, extend_key, find, find_each, key_of, key_table, keys_of
from convlet.text.splitting.word_pieces import mark

BYTE_PIECES = 256  # The first pieces stand for the UTF-8 bytes of letters that have no piece.

Scratch = tuple[np.ndarray, np.ndarray, np.ndarray]


@kernel
def _rank_all(word: np.ndarray, lookup: np.ndarray, max_length: int, keys: np.ndarray, ranks: np.ndarray) -> None:
    """Look up every substring that is no longer than a piece, the shortest first, and write the results to `ranks`.

    That is thrice the lookups that merging needs, but merging would have to wait for each before it made the next.
    """
    count = 0
    queries = keys[len(word) :]
    keys[: len(word)] = EMPTY_KEY
    for size in range(1, max_length + 1):
        for start in range(len(word) - size + 1):
            keys[start] = queries[np.uint64(opaque(count))] = extend_key(keys[start], word[np.uint64(start + size - 1)])
            count += 1
    find_each(lookup, queries[:count], ranks)


@kernel
def _rank_of(ranks: np.ndarray, n_letters: int, max_length: int, start: int, end: int) -> int:
    """Return the piece for the letters from `start` to `end`, or -1 if they are none or leave the word."""
    shorter = end - start - 1
    fits = (start >= 0) & (end <= n_letters) & (end - start <= max_length)
    index = select(fits, shorter * n_letters - (shorter * (shorter - 1) >> 1) + start, 0)
    return select(fits, np.int64(ranks[np.uint64(index)]), -1)


@kernel
def _split_by_merges(
    word: np.ndarray, lookup: np.ndarray, max_length: int, scratch: Scratch, pieces: np.ndarray
) -> int:
    """Merge the neighbours that make the earliest piece until none do, as in byte-pair encoding. Return the count."""
    pieces[0] = find(lookup, key_of(word, 0, len(word)))
    if pieces[0] >= 0:
        return 1
    keys, ranks, links = scratch
    n_letters = len(word)
    _rank_all(word, lookup, min(max_length, n_letters), keys, ranks)
    # At a part's first letter are its end, the previous part's start, and `rank << 8 | start` of its next merge.
    ends, previous_starts, merges = links[0], links[1], links[2]
    for start in range(n_letters + 1):
        ends[start], previous_starts[start] = start + 1, start - 1
        merges[start] = _rank_of(ranks, n_letters, max_length, start, start + 2) << 8 | start
    while True:
        best = np.uint64(merges[n_letters])
        for start in range(n_letters):
            best = min(best, np.uint64(opaque(merges[start])))
        if np.int64(best) < 0:
            break
        start = opaque(np.int64(best)) & 255
        previous, end = previous_starts[start], ends[ends[start]]
        merges[ends[start]] = -1
        ends[start], previous_starts[end] = end, start
        merges[start] = _rank_of(ranks, n_letters, max_length, start, ends[end]) << 8 | start
        merges[previous] = _rank_of(ranks, n_letters, max_length, previous, end) << 8 | previous

    count = start = 0
    while start < n_letters:
        piece = _rank_of(ranks, n_letters, max_length, start, ends[start])
        letter, start = word[start], ends[start]
        if piece >= 0 or letter < 0x80:
            pieces[count] = piece if piece >= 0 else letter
            count += 1
            continue
        # A letter that has no piece becomes its UTF-8 bytes.
        trailing = 1 if letter < 0x800 else 2 if letter < 0x10000 else 3
        pieces[count] = (0xFF80 >> trailing | letter >> 6 * trailing) & 0xFF
        for byte in range(1, trailing + 1):
            pieces[count + byte] = 0x80 | (letter >> 6 * (trailing - byte)) & 0x3F
        count += trailing + 1
    return count


@kernel
def _split_all(
    lookup: np.ndarray,
    max_length: int,
    buffer: np.ndarray,
    scratch: Scratch,
    letters: np.ndarray,
    letter_offsets: np.ndarray,
    pieces: np.ndarray,
    offsets: np.ndarray,
    n_words: int,
) -> None:
    for index in range(n_words):
        size = mark(letters[letter_offsets[index] : letter_offsets[index + 1]], buffer)
        word, first = buffer[:size], offsets[index]
        offsets[index + 1] = first + _split_by_merges(word, lookup, max_length, scratch, pieces[first:])


class BytePairs:
    """The names are in the order of merging. One that starts a word starts with `WORD_START`."""

    def __init__(self, names: Sequence[str]) -> None:
        require(len(names) >= BYTE_PIECES, "its word pieces are too few")
        self._lookup, self._max_length = key_table(keys_of(names)), max(1, *map(len, names))

    def step(self, *buffers: np.ndarray) -> Step:
        capacity = MAX_LETTERS + 3
        n_substrings = capacity * (1 + min(capacity, self._max_length))
        scratch = np.empty(n_substrings, np.uint64), np.empty(n_substrings, np.int32), np.empty((3, capacity), np.int64)
        return bind(_split_all, self._lookup, self._max_length, np.empty(capacity, np.int32), scratch, *buffers)
