"""Word pieces give a vector to any word: the sum of its pieces' vectors, rescaled."""

from typing import NamedTuple

import numpy as np

from convlet.kernels.jit import Step, bind, kernel, opaque, prefetch_row, select
from convlet.kernels.simd import WIDE, first_element, horizontal_sums, load, multiply_add, zeros
from convlet.support.arrays import Arrays, as_table, checked, require, unpack_strings
from convlet.text.keys import EMPTY_KEY, extend_key, find, find_each, key_of, key_table, keys_of
from convlet.text.tokeniser import MAX_LETTERS

WORD_START = "▁"
BYTE_PIECES = 256  # The first pieces stand for the UTF-8 bytes of letters that have no piece.
_WORD_START_CODE = ord(WORD_START)
_NO_MERGE = 2**31 - 1

Scratch = tuple[np.ndarray, np.ndarray, np.ndarray]


class Mixtures(NamedTuple):
    """Word k is the sum of `weights[i]` times piece `pieces[i]`, for i in `offsets[k]:offsets[k + 1]`."""

    pieces: np.ndarray
    weights: np.ndarray
    offsets: np.ndarray

    @staticmethod
    def allocate(n_words: int, n_letters: int) -> "Mixtures":
        """Allocate for so many words and letters. Until it is filled, each word has no pieces and so is zero."""
        capacity = 4 * (n_letters + n_words)
        return Mixtures(np.empty(capacity, np.int32), np.empty(capacity, np.float32), np.zeros(n_words + 1, np.int64))


@kernel
def _rank(lookup: np.ndarray, word: np.ndarray, start: int, end: int) -> int:
    piece = find(lookup, key_of(word, start, end))
    return piece if piece >= 0 else _NO_MERGE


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
    pieces[0] = _rank(lookup, word, 0, len(word))
    if pieces[0] != _NO_MERGE:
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
def _split_longest(word: np.ndarray, lookup: np.ndarray, pieces: np.ndarray) -> int:
    """Split as WordPiece does, by the longest piece that fits. Return the count, which is 0 if a rest has no piece."""
    count = start = 0
    while start < len(word):
        end = len(word)
        while end > start and _rank(lookup, word, start, end) == _NO_MERGE:
            end -= 1
        if end == start:
            return 0
        pieces[count] = _rank(lookup, word, start, end)
        count, start = count + 1, end
    return count


@kernel
def _split_and_weigh(
    letters: np.ndarray,
    letter_offsets: np.ndarray,
    lookup: np.ndarray,
    vectors: np.ndarray,
    scales: np.ndarray,
    strengths: np.ndarray,
    norm: float,
    merges: bool,
    max_length: int,
    word: np.ndarray,
    scratch: Scratch,
    pieces: np.ndarray,
    weights: np.ndarray,
    offsets: np.ndarray,
    n_words: int,
) -> None:
    """Fill `pieces`, `weights` and `offsets` of a `Mixtures` for the first `n_words` words."""
    word[0] = _WORD_START_CODE
    for index in range(n_words):
        spelling = letters[letter_offsets[index] : letter_offsets[index + 1]]
        for position, letter in enumerate(spelling):
            word[position + 1] = opaque(letter)
        first, marked = offsets[index], word[: len(spelling) + 1]
        if merges:
            last = first + _split_by_merges(marked, lookup, max_length, scratch, pieces[first:])
        else:
            last = first + _split_longest(marked, lookup, pieces[first:])
        offsets[index + 1] = last
        for piece in pieces[first:last]:
            prefetch_row(vectors, piece)
    # This is a second pass, so that the prefetched vectors have had time to arrive.
    for index in range(n_words):
        first, last = offsets[index], offsets[index + 1]
        squares = zeros(WIDE)
        for column in range(0, vectors.shape[1], WIDE):
            total = zeros(WIDE)
            for piece in pieces[first:last]:
                values = load(vectors, (opaque(piece), column), WIDE)
                total = multiply_add(values, strengths[piece] * scales[piece], total)
            squares = multiply_add(total, total, squares)
        relative_norm = np.sqrt(first_element(horizontal_sums((squares,))) + np.float32(1e-12)) / norm
        for entry in range(first, last):
            weights[entry] = strengths[pieces[entry]] * np.sqrt(min(relative_norm, 1.0)) / relative_norm


class PieceTable:
    """One source's pieces and their vectors. A piece that starts a word starts with `WORD_START`.

    Piece i's vector is `vectors[i] * scales[i]`, and `vectors` has shape (n_pieces, dimensions). All have the same
    `norm`, which no word made from them exceeds, so pieces and words can share one int8 matrix. A word sums its pieces,
    weighted by `strengths`. A sum whose norm is under `norm` is rescaled to the geometric mean of the two, so function
    words weigh less than others but still count.

    A table that `merges` is in the order of byte-pair encoding. In any other, the longest piece wins, and so a source
    of whole words is a table in which no piece can follow another.
    """

    def __init__(self, arrays: Arrays, prefix: str = "") -> None:
        self.arrays = {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}
        self.names = unpack_strings(arrays, f"{prefix}names")
        self.merges = bool(checked(arrays, f"{prefix}merges", np.uint8, 1)[0])
        require(len(self.names) >= (BYTE_PIECES if self.merges else 1), "its word pieces are too few")
        self.vectors = as_table(checked(arrays, f"{prefix}vectors", np.int8, len(self.names), None))
        self.scales = checked(arrays, f"{prefix}scales", np.float32, len(self.names))
        self.strengths = checked(arrays, f"{prefix}strengths", np.float32, len(self.names))
        self._norm = float(checked(arrays, f"{prefix}norm", np.float32, 1)[0])
        self._lookup = key_table(keys_of(self.names))
        self._max_length = max(1, *map(len, self.names))

    def replaced(self, **arrays: np.ndarray) -> "PieceTable":
        """Return a copy with other arrays, named as in the model file."""
        return PieceTable(self.arrays | arrays)

    def splitter(self, letters: np.ndarray, letter_offsets: np.ndarray, out: Mixtures) -> Step:
        """Return a step that splits the first so many folded tokens, given as flat letters, into weighted pieces."""
        capacity = MAX_LETTERS + 3
        n_substrings = capacity * (1 + min(capacity, self._max_length))
        scratch = np.empty(n_substrings, np.uint64), np.empty(n_substrings, np.int32), np.empty((3, capacity), np.int64)
        constants = self._lookup, self.vectors, self.scales, self.strengths, self._norm, self.merges, self._max_length
        word = np.empty(capacity, np.int32)
        return bind(_split_and_weigh, letters, letter_offsets, *constants, word, scratch, *out)
