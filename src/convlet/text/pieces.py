"""A model's pretrained vectors are one table of pieces for each source, side by side."""

from collections.abc import Sequence
from itertools import chain, count, takewhile

import numpy as np

from convlet.kernels.jit import Step, bind, kernel
from convlet.kernels.rows import add_scaled
from convlet.support.arrays import Arrays, offsets_of
from convlet.text.piece_table import Mixtures, PieceTable
from convlet.text.splitting import Splitting
from convlet.text.strings import code_points, lengths_of

MixtureArrays = tuple[np.ndarray, np.ndarray, np.ndarray]


@kernel
def _join(parts: tuple[MixtureArrays, ...], piece_offsets: np.ndarray, out: MixtureArrays, n_words: int) -> None:
    """Give each word its pieces from every table. A table's pieces are numbered from its entry in `piece_offsets`."""
    out_pieces, out_weights, out_offsets = out
    size = 0
    for word in range(n_words):
        for table in range(len(parts)):
            pieces, weights, offsets = parts[table]
            for entry in range(offsets[word], offsets[word + 1]):
                out_pieces[size] = piece_offsets[table] + pieces[entry]
                out_weights[size] = weights[entry]
                size += 1
        out_offsets[word + 1] = size


@kernel
def _sum_mixtures(
    mixtures: MixtureArrays, words: np.ndarray, vectors: np.ndarray, scales: np.ndarray, out: np.ndarray
) -> None:
    pieces, weights, offsets = mixtures
    for index, word in enumerate(words):
        for entry in range(offsets[word], offsets[word + 1]):
            add_scaled(out[index], vectors[pieces[entry]], weights[entry] * scales[pieces[entry]])


def prefix_of(table: int) -> str:
    """Return the prefix of this table's arrays in a model file."""
    return f"pieces{table + 1}/" if table else "pieces/"


class Pieces:
    """Several tables as one block-diagonal matrix, so that a word is still one weighted sum of pieces.

    Attributes:
        vectors, scales: the int8 matrix of shape (n_pieces, dimensions), and each row's scale.
        columns: shape (n_tables + 1,), the offsets of the tables' dimensions.
    """

    def __init__(self, tables: Sequence[PieceTable]) -> None:
        self.tables, self.vectors = tables, tables[0].vectors
        self.scales = np.concatenate([table.weighted_scales for table in tables])
        self._piece_offsets = offsets_of(np.array([len(table.names) for table in tables]))
        self.columns = offsets_of(np.array([table.vectors.shape[1] for table in tables]))
        self.dimensions = int(self.columns[-1])
        if len(tables) > 1:
            self.vectors = np.zeros((len(self.scales), self.dimensions), np.int8)
            for index, table in enumerate(tables):
                rows, columns = (slice(*offsets[index : index + 2]) for offsets in (self._piece_offsets, self.columns))
                self.vectors[rows, columns] = table.vectors

    @staticmethod
    def from_arrays(arrays: Arrays) -> "Pieces":
        others = takewhile(lambda table: f"{prefix_of(table)}names" in arrays, count(1))
        return Pieces([PieceTable(arrays, prefix_of(table)) for table in (0, *others)])

    def to_arrays(self) -> Arrays:
        numbered = enumerate(self.tables)
        return {prefix_of(index) + name: array for index, table in numbered for name, array in table.arrays.items()}

    @property
    def listed_words(self) -> list[str]:
        """The pieces' names, if a word that is one of them is just that row of `vectors`. Otherwise none."""
        table, *others = self.tables
        return table.names if table.splitting == Splitting.WHOLE_WORDS and not others else []

    def allocate(self, n_words: int, n_letters: int) -> Mixtures:
        """Allocate the output of `steps` for so many words and letters."""
        return Mixtures.allocate(n_words * len(self.tables), n_letters * len(self.tables))

    def steps(self, letters: np.ndarray, letter_offsets: np.ndarray, out: Mixtures) -> list[Step]:
        """Return steps like those of `PieceTable.steps`, for all tables."""
        if len(self.tables) == 1:
            return self.tables[0].steps(letters, letter_offsets, out)
        parts = [Mixtures.allocate(len(letter_offsets) - 1, len(letters)) for _ in self.tables]
        by_table = (table.steps(letters, letter_offsets, part) for table, part in zip(self.tables, parts, strict=True))
        return [*chain(*by_table), bind(_join, tuple(map(tuple, parts)), self._piece_offsets, tuple(out))]

    def split(self, words: Sequence[str]) -> Mixtures:
        letters = code_points(words)
        out = self.allocate(len(words), len(letters))
        for step in self.steps(letters, offsets_of(lengths_of(words)), out):
            step(len(words))
        return out

    def vectors_from(self, mixtures: Mixtures, words: np.ndarray) -> np.ndarray:
        """Return the vectors of the mixtures with these indices, shape (n_words, dimensions)."""
        out = np.zeros((len(words), self.dimensions), np.float32)
        _sum_mixtures(mixtures[:], words.astype(np.int64), self.vectors, self.scales, out)
        return out

    def vectors_of(self, words: Sequence[str]) -> np.ndarray:
        """Return the vectors of folded tokens, shape (n_words, dimensions)."""
        return self.vectors_from(self.split(words), np.arange(len(words)))
