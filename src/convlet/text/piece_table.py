"""Word pieces, which give a vector to any word: the sum of its pieces' vectors, rescaled."""

from typing import NamedTuple

import numpy as np

from convlet.kernels.jit import Step, bind, either, kernel, opaque, prefetch_row
from convlet.kernels.simd import WIDE, first_of, horizontal_sums, load, multiply_add, zeros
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
    def with_room(words: int, letters: int) -> "Mixtures":
        """Until they are filled, the words have no pieces, and so are zero."""
        most = 4 * (letters + words)
        return Mixtures(np.empty(most, np.int32), np.empty(most, np.float32), np.zeros(words + 1, np.int64))


@kernel
def _rank(table: np.ndarray, word: np.ndarray, start: int, end: int) -> int:
    piece = find(table, key_of(word, start, end))
    return piece if piece >= 0 else _NO_MERGE


@kernel
def _rank_all(word: np.ndarray, table: np.ndarray, longest: int, keys: np.ndarray, found: np.ndarray) -> None:
    """Look up every run of letters that is no longer than a piece, the shortest first.

    That is thrice the runs that merging asks for, but it would have to wait for each answer before it asked again.
    """
    count, wanted = 0, keys[len(word) :]
    keys[: len(word)] = EMPTY_KEY
    for size in range(1, longest + 1):
        for start in range(len(word) - size + 1):
            keys[start] = wanted[np.uint64(opaque(count))] = extend_key(keys[start], word[np.uint64(start + size - 1)])
            count += 1
    find_each(table, wanted[:count], found)


@kernel
def _rank_of(found: np.ndarray, letters: int, longest: int, start: int, end: int) -> int:
    """-1, if the letters from `start` to `end` are no piece or leave the word."""
    shorter, fits = end - start - 1, (start >= 0) & (end <= letters) & (end - start <= longest)
    place = either(fits, shorter * letters - (shorter * (shorter - 1) >> 1) + start, 0)
    return either(fits, np.int64(found[np.uint64(place)]), -1)


@kernel
def _split(word: np.ndarray, table: np.ndarray, longest: int, scratch: Scratch, pieces: np.ndarray) -> int:
    """Byte-pair encoding: merge the neighbours that make the earliest piece, until none do. Return the count."""
    pieces[0] = _rank(table, word, 0, len(word))
    if pieces[0] != _NO_MERGE:
        return 1
    (keys, found, links), letters = scratch, len(word)
    _rank_all(word, table, min(longest, letters), keys, found)
    # By a part's first letter: where it ends, where the one before starts, and the rank and place of its merge.
    ends, befores, merges = links[0], links[1], links[2]
    for start in range(letters + 1):
        ends[start], befores[start] = start + 1, start - 1
        merges[start] = _rank_of(found, letters, longest, start, start + 2) << 8 | start
    while True:
        best = np.uint64(merges[letters])
        for start in range(letters):
            best = min(best, np.uint64(opaque(merges[start])))
        if np.int64(best) < 0:
            break
        start = opaque(np.int64(best)) & 255
        before, end = befores[start], ends[ends[start]]
        merges[ends[start]], ends[start], befores[end] = -1, end, start
        merges[start] = _rank_of(found, letters, longest, start, ends[end]) << 8 | start
        merges[before] = _rank_of(found, letters, longest, before, end) << 8 | before

    count = start = 0
    while start < letters:
        piece, letter, start = _rank_of(found, letters, longest, start, ends[start]), word[start], ends[start]
        if piece >= 0 or letter < 0x80:
            pieces[count] = piece if piece >= 0 else letter
            count += 1
            continue
        trailing = 1 if letter < 0x800 else 2 if letter < 0x10000 else 3
        pieces[count] = (0xFF80 >> trailing | letter >> 6 * trailing) & 0xFF
        for byte in range(1, trailing + 1):
            pieces[count + byte] = 0x80 | (letter >> 6 * (trailing - byte)) & 0x3F
        count += trailing + 1
    return count


@kernel
def _split_longest(word: np.ndarray, table: np.ndarray, pieces: np.ndarray) -> int:
    """WordPiece: take the longest piece that fits, again and again. A word that cannot be finished has none."""
    count = start = 0
    while start < len(word):
        end = len(word)
        while end > start and _rank(table, word, start, end) == _NO_MERGE:
            end -= 1
        if end == start:
            return 0
        pieces[count] = _rank(table, word, start, end)
        count, start = count + 1, end
    return count


@kernel
def _mix(
    letters: np.ndarray,
    letter_offsets: np.ndarray,
    table: np.ndarray,
    vectors: np.ndarray,
    scales: np.ndarray,
    strengths: np.ndarray,
    norm: float,
    merges: bool,
    longest: int,
    word: np.ndarray,
    scratch: Scratch,
    pieces: np.ndarray,
    weights: np.ndarray,
    offsets: np.ndarray,
    words: int,
) -> None:
    word[0] = _WORD_START_CODE
    for index in range(words):
        spelling = letters[letter_offsets[index] : letter_offsets[index + 1]]
        for position, letter in enumerate(spelling):
            word[position + 1] = opaque(letter)
        first, marked = offsets[index], word[: len(spelling) + 1]
        if merges:
            last = first + _split(marked, table, longest, scratch, pieces[first:])
        else:
            last = first + _split_longest(marked, table, pieces[first:])
        offsets[index + 1] = last
        for piece in pieces[first:last]:
            prefetch_row(vectors, piece)
    # Apart from the splitting, so that the vectors have had time to arrive.
    for index in range(words):
        first, last = offsets[index], offsets[index + 1]
        squares = zeros(WIDE)
        for lane in range(0, vectors.shape[1], WIDE):
            total = zeros(WIDE)
            for piece in pieces[first:last]:
                total = multiply_add(
                    load(vectors, (opaque(piece), lane), WIDE), strengths[piece] * scales[piece], total
                )
            squares = multiply_add(total, total, squares)
        length = np.sqrt(first_of(horizontal_sums((squares,))) + np.float32(1e-12)) / norm
        for place in range(first, last):
            weights[place] = strengths[pieces[place]] * np.sqrt(min(length, 1.0)) / length


class PieceTable:
    """One source's pieces and their vectors. A piece that starts a word starts with `WORD_START`.

    Piece i's vector is `vectors[i] * scales[i]`. All have the length `norm`, which no word made from them exceeds, so
    pieces and words can share one int8 table. A word sums its pieces, weighted by `strengths`. A sum shorter than
    `norm` is stretched to the geometric mean of the two, so function words are quieter than others but not silent.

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
        self._table, self._longest = key_table(keys_of(self.names)), max(1, *map(len, self.names))

    def splitter(self, letters: np.ndarray, letter_offsets: np.ndarray, out: Mixtures) -> Step:
        """A step that splits the first so many folded tokens, given as flat letters, into weighted pieces."""
        room = MAX_LETTERS + 3
        runs = room * (1 + min(room, self._longest))
        scratch = np.empty(runs, np.uint64), np.empty(runs, np.int32), np.empty((3, room), np.int64)
        own = self._table, self.vectors, self.scales, self.strengths, self._norm, self.merges, self._longest
        return bind(_mix, letters, letter_offsets, *own, np.empty(room, np.int32), scratch, *out)
