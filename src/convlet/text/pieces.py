"""A model's pretrained vectors: one table of pieces for each source, side by side."""

from collections.abc import Sequence
from itertools import count, takewhile

import numpy as np

from convlet.kernels.jit import Step, bind, kernel
from convlet.kernels.rows import add_scaled
from convlet.support.arrays import Arrays, offsets_of
from convlet.text.piece_table import Mixtures, PieceTable
from convlet.text.strings import code_points, lengths_of

Flat = tuple[np.ndarray, np.ndarray, np.ndarray]


@kernel
def _join(parts: tuple[Flat, ...], firsts: np.ndarray, out: Flat, words: int) -> None:
    """Give each word its pieces from every table, numbered from that table's first."""
    size = 0
    for word in range(words):
        for table in range(len(parts)):
            pieces, weights, offsets = parts[table]
            for place in range(offsets[word], offsets[word + 1]):
                out[0][size], out[1][size] = firsts[table] + pieces[place], weights[place]
                size += 1
        out[2][word + 1] = size


@kernel
def _sum_mixtures(mixtures: Flat, words: np.ndarray, vectors: np.ndarray, scales: np.ndarray, out: np.ndarray) -> None:
    pieces, weights, offsets = mixtures
    for index, word in enumerate(words):
        for place in range(offsets[word], offsets[word + 1]):
            add_scaled(out[index], vectors[pieces[place]], weights[place] * scales[pieces[place]])


def prefix_of(table: int) -> str:
    return f"pieces{table + 1}/" if table else "pieces/"


class Pieces:
    """A piece's vector is zero outside its own table's dimensions, so a word is still one sum of pieces."""

    def __init__(self, tables: Sequence[PieceTable]) -> None:
        self.tables, self.vectors = tables, tables[0].vectors
        self.scales = np.concatenate([table.scales for table in tables])
        self._firsts = offsets_of(np.array([len(table.names) for table in tables]))
        self.columns = offsets_of(np.array([table.vectors.shape[1] for table in tables]))
        self.dimensions = int(self.columns[-1])
        if len(tables) > 1:
            self.vectors = np.zeros((len(self.scales), self.dimensions), np.int8)
            for index, table in enumerate(tables):
                self.vectors[slice(*self._firsts[index : index + 2]), slice(*self.columns[index : index + 2])] = (
                    table.vectors
                )

    @staticmethod
    def from_arrays(arrays: Arrays) -> "Pieces":
        others = takewhile(lambda table: f"{prefix_of(table)}names" in arrays, count(1))
        return Pieces([PieceTable(arrays, prefix_of(table)) for table in (0, *others)])

    def to_arrays(self) -> Arrays:
        numbered = enumerate(self.tables)
        return {prefix_of(index) + name: array for index, table in numbered for name, array in table.arrays.items()}

    def room(self, words: int, letters: int) -> Mixtures:
        return Mixtures.with_room(words * len(self.tables), letters * len(self.tables))

    def splitter(self, letters: np.ndarray, letter_offsets: np.ndarray, out: Mixtures) -> Step:
        """As `PieceTable.splitter`, into what `room` made."""
        if len(self.tables) == 1:
            return self.tables[0].splitter(letters, letter_offsets, out)
        parts = [Mixtures.with_room(len(letter_offsets) - 1, len(letters)) for _ in self.tables]
        steps = [table.splitter(letters, letter_offsets, part) for table, part in zip(self.tables, parts, strict=True)]
        steps.append(bind(_join, tuple(map(tuple, parts)), self._firsts, tuple(out)))
        return lambda words: [step(words) for step in steps]

    def split(self, words: Sequence[str]) -> Mixtures:
        letters = code_points(words)
        out = self.room(len(words), len(letters))
        self.splitter(letters, offsets_of(lengths_of(words)), out)(len(words))
        return out

    def vectors_from(self, mixtures: Mixtures, words: np.ndarray) -> np.ndarray:
        """The float vectors of the mixtures with these numbers."""
        out = np.zeros((len(words), self.dimensions), np.float32)
        _sum_mixtures(mixtures[:], words.astype(np.int64), self.vectors, self.scales, out)
        return out

    def vectors_of(self, words: Sequence[str]) -> np.ndarray:
        """Float vectors of folded tokens, shape (words, dimensions)."""
        return self.vectors_from(self.split(words), np.arange(len(words)))
