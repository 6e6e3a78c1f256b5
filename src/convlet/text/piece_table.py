"""Word pieces, which give a vector to any word: the sum of its pieces' vectors, rescaled."""

from typing import NamedTuple

import numpy as np

from convlet.support.arrays import Arrays, add_scaled, checked, require, unpack_strings
from convlet.support.jit import Step, bind, float_kernel, kernel, prefetch_row
from convlet.text.keys import find, key_of, key_table, keys_of
from convlet.text.tokeniser import MAX_LETTERS

WORD_START = "▁"
BYTE_PIECES = 256  # The first pieces stand for the UTF-8 bytes of letters that have no piece.
_WORD_START_CODE = ord(WORD_START)
_NO_MERGE = 2**31 - 1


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
def _split(word: np.ndarray, table: np.ndarray, cuts: np.ndarray, ranks: np.ndarray, pieces: np.ndarray) -> int:
    """Byte-pair encoding: merge the neighbours that make the earliest piece, until none do. Return the count."""
    pieces[0] = _rank(table, word, 0, len(word))
    if pieces[0] != _NO_MERGE:
        return 1
    parts = len(word)
    for part in range(parts + 1):
        cuts[part] = part
    for part in range(parts - 1):
        ranks[part] = _rank(table, word, part, part + 2)
    while parts > 1:
        best = 0
        for part in range(1, parts - 1):
            if ranks[part] < ranks[best]:
                best = part
        if ranks[best] == _NO_MERGE:
            break
        parts -= 1
        for part in range(best + 1, parts + 1):
            cuts[part], ranks[part] = cuts[part + 1], ranks[part + 1]
        for part in range(max(best - 1, 0), min(best + 1, parts - 1)):
            ranks[part] = _rank(table, word, cuts[part], cuts[part + 2])
    count = 0
    for part in range(parts):
        piece = _rank(table, word, cuts[part], cuts[part + 1])
        letter = word[cuts[part]]
        if piece != _NO_MERGE or letter < 0x80:
            pieces[count] = piece if piece != _NO_MERGE else letter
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


@float_kernel
def _mix(
    letters: np.ndarray,
    letter_offsets: np.ndarray,
    table: np.ndarray,
    vectors: np.ndarray,
    scales: np.ndarray,
    strengths: np.ndarray,
    norm: float,
    merges: bool,
    scratch: np.ndarray,
    pieces: np.ndarray,
    weights: np.ndarray,
    offsets: np.ndarray,
    words: int,
) -> None:
    word, cuts, ranks = scratch[0], scratch[1], scratch[2]
    total = scratch[3].view(np.float32)[: vectors.shape[1]]
    word[0] = _WORD_START_CODE
    for index in range(words):
        spelling = letters[letter_offsets[index] : letter_offsets[index + 1]]
        for position, letter in enumerate(spelling):
            word[position + 1] = letter
        first, marked = offsets[index], word[: len(spelling) + 1]
        if merges:
            last = first + _split(marked, table, cuts, ranks, pieces[first:])
        else:
            last = first + _split_longest(marked, table, pieces[first:])
        offsets[index + 1] = last
        for piece in pieces[first:last]:
            prefetch_row(vectors, piece)
    # Apart from the splitting, so that the vectors have had time to arrive.
    for index in range(words):
        first, last = offsets[index], offsets[index + 1]
        total[:] = 0
        for piece in pieces[first:last]:
            add_scaled(total, vectors[piece], strengths[piece] * scales[piece])
        square = np.float32(1e-12)
        for axis in range(len(total)):
            square += total[axis] * total[axis]
        length = np.sqrt(square) / norm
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
        self.vectors = checked(arrays, f"{prefix}vectors", np.int8, len(self.names), None)
        self.scales = checked(arrays, f"{prefix}scales", np.float32, len(self.names))
        self.strengths = checked(arrays, f"{prefix}strengths", np.float32, len(self.names))
        self._norm = float(checked(arrays, f"{prefix}norm", np.float32, 1)[0])
        self._table = key_table(keys_of(self.names))

    def splitter(self, letters: np.ndarray, letter_offsets: np.ndarray, out: Mixtures) -> Step:
        """A step that splits the first so many folded tokens, given as flat letters, into weighted pieces."""
        scratch = np.empty((4, max(MAX_LETTERS + 3, self.vectors.shape[1])), np.int32)
        own = self._table, self.vectors, self.scales, self.strengths, self._norm, self.merges
        return bind(_mix, letters, letter_offsets, *own, scratch, *out)
