"""A table of pretrained vectors gives one to a word outside it too: the sum of some entries' vectors, rescaled."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from convlet.kernels.jit import Step, bind, kernel, opaque, prefetch_row
from convlet.kernels.product_quantisation import CENTROIDS, decoded
from convlet.kernels.simd import WIDE, first_element, horizontal_sums, multiply_add, zeros
from convlet.kernels.simd_memory import load
from convlet.support.arrays import Arrays, as_table, checked, require, unpack_strings
from convlet.text.alphabet import is_unspaced
from convlet.text.splitting import SPLITTERS, Splitting
from convlet.text.splitting.word_pieces import WORD_START


class Mixtures(NamedTuple):
    """Word k is the sum of `weights[i]` times piece `pieces[i]`, for i in `offsets[k]:offsets[k + 1]`."""

    pieces: np.ndarray
    weights: np.ndarray
    offsets: np.ndarray

    @staticmethod
    def allocate(n_words: int, n_letters: int) -> "Mixtures":
        """Allocate for so many words and letters. Until it is filled, each word has no pieces and so is zero."""
        capacity = 4 * (n_letters + n_words) + 1
        return Mixtures(np.empty(capacity, np.int32), np.empty(capacity, np.float32), np.zeros(n_words + 1, np.int64))


@kernel
def _weigh(
    vectors: np.ndarray,
    scales: np.ndarray,
    strengths: np.ndarray,
    norm: float,
    own_weights: np.ndarray,
    pieces: np.ndarray,
    weights: np.ndarray,
    offsets: np.ndarray,
    n_words: int,
) -> None:
    """Fill the `weights` of a `Mixtures` for the first `n_words` words, as multiples of any `own_weights`."""
    for piece in pieces[: offsets[n_words]]:
        prefetch_row(vectors, piece)
    for index in range(n_words):
        first, last = offsets[index], offsets[index + 1]
        if last - first <= min(1, len(own_weights)):
            weights[first] = 1
            continue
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
            weights[entry] /= own_weights[pieces[entry]] if len(own_weights) else np.float32(1)


class PieceTable:
    """One source's pieces, which may all be whole words, and their vectors.

    Piece i's vector is `vectors[i] * scales[i]`, and `vectors` has shape (n_pieces, dimensions). All have the same
    `norm`, which no word made from them exceeds, so pieces and words can share one int8 matrix. A word sums its pieces,
    weighted by `strengths`. A sum whose norm is under `norm` is rescaled to the geometric mean of the two, so function
    words weigh less than others but still count.

    Attributes:
        arrays: as in the model file, which may have product-quantised codes in place of the vectors and their scales.
        weighted_scales: the scales that the weights of `steps` are for. A whole word's includes the weight that it has
            by itself, so that most words need no arithmetic but only its row of a table.
    """

    def __init__(self, arrays: Arrays, prefix: str = "") -> None:
        self.arrays = {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}
        self.names = unpack_strings(arrays, f"{prefix}names")
        require(count := len(self.names), "its word pieces are too few")
        self.splitting = Splitting(checked(arrays, f"{prefix}splitting", np.uint8, 1)[0])
        self.strengths = checked(arrays, f"{prefix}strengths", np.float32, count)
        self._norm = float(checked(arrays, f"{prefix}norm", np.float32, 1)[0])
        if "codes" in self.arrays:
            codebook = checked(arrays, f"{prefix}codebook", np.int8, None, CENTROIDS, None)
            codes = checked(arrays, f"{prefix}codes", np.uint8, count, len(codebook))
            self.vectors, self.scales = decoded(codes, codebook, self._norm)
        else:
            self.vectors = as_table(checked(arrays, f"{prefix}vectors", np.int8, count, None))
            self.scales = checked(arrays, f"{prefix}scales", np.float32, count)
        self._splitter, self._own_weights = SPLITTERS[self.splitting](self.names), np.empty(0, np.float32)
        self.weighted_scales = self.scales
        if self.splitting == Splitting.WHOLE_WORDS:
            alone = Mixtures(np.arange(count, dtype=np.int32), np.empty(count, np.float32), np.arange(count + 1))
            self._weighing(alone)(count)
            self._own_weights = alone.weights.clip(1e-6)
            self.weighted_scales = self.scales * self._own_weights

    @cached_property
    def whole_words(self) -> frozenset[str]:
        """The words that have a vector of their own."""
        if self.splitting == Splitting.WHOLE_WORDS:
            return frozenset(self.names)
        return frozenset(name[1:] for name in self.names if name.startswith(WORD_START))

    @cached_property
    def unspaced_words(self) -> list[str]:
        """The names that the tokeniser has to join from several letters."""
        return [name for name in self.names if len(name) > 1 and is_unspaced(name)]

    def replaced(self, **arrays: np.ndarray) -> "PieceTable":
        """Return a copy with other arrays, named as in the model file. New vectors take the place of any codes."""
        outdated = ("codes", "codebook") if "vectors" in arrays else ()
        return PieceTable({name: array for name, array in self.arrays.items() if name not in outdated} | arrays)

    def steps(self, letters: np.ndarray, letter_offsets: np.ndarray, out: Mixtures) -> list[Step]:
        """Return steps that split the first so many folded tokens, given as flat letters, into weighted pieces."""
        return [self._splitter.step(letters, letter_offsets, out.pieces, out.offsets), self._weighing(out)]

    def _weighing(self, out: Mixtures) -> Step:
        return bind(_weigh, self.vectors, self.scales, self.strengths, self._norm, self._own_weights, *out)
