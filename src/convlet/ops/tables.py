"""The prediction back end: kernels over tables, without torch.

A network's forward pass runs once against `TableOps`, at load. That folds word vectors and filters into tables and
returns a `Columns`, which is then called with each batch.

A convolution is linear in each word, so a word's response to every filter is a constant row of a table. A text then
costs additions and maxima. The rows are int8, with one step size per filter that is fixed in `fit`; sums are int16.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from convlet.ops import table_kernels as kernels
from convlet.ops.interface import Filters, Parameter
from convlet.support.arrays import Arrays, checked, offsets_of, quantise, require
from convlet.text.pieces import Pieces

# The rows of rarer words are computed at each use, by the same arithmetic.
MAX_TABLE_BYTES = 256 * 2**20
_LANES = 32  # Each lag is padded to whole vector registers.
_CHUNK_ROWS = 2048

# Token ids, text offsets, then the fields of the unseen words' `Mixtures`.
Batch = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]
Writer = Callable[[Batch, np.ndarray, int], None]


class Entries(NamedTuple):
    """The int8 vectors of the word pieces, then of the words."""

    first_word: int
    vectors: np.ndarray
    scales: np.ndarray


@dataclass(frozen=True)
class Columns:
    """One vector per text, not yet computed. Each writer fills its own columns, so that joining copies nothing."""

    width: int
    writers: tuple[tuple[Writer, int], ...]

    def compute(self, batch: Batch) -> np.ndarray:
        out = np.empty((len(batch[1]) - 1, self.width), np.float32)
        for write, column in self.writers:
            write(batch, out, column)
        return out


@dataclass(frozen=True)
class _Responses(Columns):
    """The result of `conv_max`, whose kernel can apply a ReLU on its way out."""

    rectified: Columns


def stored_weights(parameters: Mapping[str, Parameter], weights: Arrays) -> dict[str, np.ndarray]:
    """Trained weights as a model keeps them: word vectors in int8, the rest as they are."""
    arrays = {}
    for name, parameter in parameters.items():
        if parameter.per_word:
            arrays[name], arrays[f"{name}.scales"] = quantise(weights[name])
        else:
            arrays[name] = weights[name].copy()
    return arrays


class TableOps:
    """With `fresh`, the weights come straight from training, and the tables' step sizes are added to `arrays`."""

    def __init__(
        self, parameters: Mapping[str, Parameter], arrays: dict[str, np.ndarray], pieces: Pieces | None, fresh: bool
    ) -> None:
        self._parameters, self._arrays, self._pieces, self._fresh = parameters, arrays, pieces, fresh

    def _weights(self, name: str) -> np.ndarray:
        parameter = self._parameters[name]
        return checked(self._arrays, name, np.int8 if parameter.per_word else np.float32, *parameter.shape)

    def lookup(self, *names: str) -> Entries:
        tables = [self._weights(name) for name in names]
        scales = [checked(self._arrays, f"{name}.scales", np.float32, len(tables[0])) for name in names]
        vectors, word_scales = tables[0], scales[0]
        if len(names) > 1:
            channels = [table * scale[:, None] for table, scale in zip(tables, scales, strict=True)]
            vectors, word_scales = quantise(np.sum(channels, axis=0))
        if self._pieces is None:
            return Entries(0, vectors, word_scales)
        require(self._pieces.dimensions == vectors.shape[1], "its word pieces and its words differ in size")
        # An unseen word is in every pretrained channel.
        piece_scales = self._pieces.scales * sum(self._parameters[name].pretrained for name in names)
        return Entries(
            len(piece_scales),
            np.concatenate([self._pieces.vectors, vectors]),
            np.concatenate([piece_scales, word_scales]),
        )

    def conv_max(self, words: Entries, name: str, filters: Filters) -> Columns:
        weights = self._weights(f"{name}.weight")
        sizes = np.diff(filters.lag_starts)
        filter_of_row = np.concatenate([np.arange(size) for size in sizes])
        if self._fresh:
            self._arrays[f"{name}.steps"] = _step_sizes(words, weights, filter_of_row)
        steps = checked(self._arrays, f"{name}.steps", np.float32, filters.count)
        require((steps > 0).all(), "a table's step size is not positive")

        starts = offsets_of(-(-sizes // _LANES) * _LANES)
        columns = np.repeat(starts[:-1], sizes) + filter_of_row
        padded, gains = np.zeros((starts[-1], weights.shape[1]), np.int8), np.zeros(starts[-1], np.float32)
        padded[columns], scales = quantise(weights)
        gains[columns] = scales / steps[filter_of_row]
        table = _aligned_rows(min(len(words.vectors), MAX_TABLE_BYTES // len(gains)), len(gains))
        kernels.fill_table(words.vectors, words.scales, padded, gains, table)

        layout = np.array([starts, [*sizes, 0]])
        scratch_size = int(2 * starts[-1] + (len(sizes) + 1) * starts[1] // 2)

        def writers(floor: float) -> tuple[tuple[Writer, int]]:
            finish = np.array([steps, self._weights(f"{name}.bias"), np.full_like(steps, floor)])
            constants = (*words, table, padded, gains, layout, finish)

            def write(batch: Batch, out: np.ndarray, column: int) -> None:
                kernels.conv_max(*batch, *constants, np.empty(scratch_size, np.int32), out, column)

            return ((write, 0),)

        return _Responses(filters.count, writers(-np.inf), rectified=Columns(filters.count, writers(0)))

    def pool(self, words: Entries, kind: Literal["average"]) -> Columns:
        constants = tuple(words)

        def write(batch: Batch, out: np.ndarray, column: int) -> None:
            kernels.average(*batch, *constants, out, column)

        return Columns(words.vectors.shape[1], ((write, 0),))

    def relu(self, vector: Columns) -> Columns:
        if isinstance(vector, _Responses):
            return vector.rectified

        def write(batch: Batch, out: np.ndarray, column: int) -> None:
            np.maximum(vector.compute(batch), 0, out=out[:, column : column + vector.width])

        return Columns(vector.width, ((write, 0),))

    def concat(self, *vectors: Columns) -> Columns:
        starts = offsets_of(np.array([vector.width for vector in vectors])).tolist()
        placed = zip(vectors, starts, strict=False)
        return Columns(
            starts[-1], tuple((write, at + start) for vector, start in placed for write, at in vector.writers)
        )

    def dropout(self, vector: Columns, rate: float) -> Columns:
        return vector

    def linear(self, vector: Columns, name: str) -> Columns:
        weights, biases = self._weights(f"{name}.weight"), self._weights(f"{name}.bias")
        require(weights.shape == (len(biases), vector.width), f"the layer {name!r} does not fit its input")
        compute = vector.compute

        def write(batch: Batch, out: np.ndarray, column: int) -> None:
            kernels.linear(compute(batch), weights, biases, out, column)

        return Columns(len(biases), ((write, 0),))


def _step_sizes(words: Entries, weights: np.ndarray, filter_of_row: np.ndarray) -> np.ndarray:
    """For each filter, the step at which its largest response to any one entry just fits in int8."""
    peaks = np.full(filter_of_row.max() + 1, 1e-12, np.float32)
    for start in range(0, len(words.vectors), _CHUNK_ROWS):
        chunk = slice(start, start + _CHUNK_ROWS)
        responses = (words.vectors[chunk] * words.scales[chunk, None]) @ weights.T
        np.maximum.at(peaks, filter_of_row, np.abs(responses, out=responses).max(axis=0))
    return peaks / 127


def _aligned_rows(rows: int, columns: int) -> np.ndarray:
    """An int8 matrix that starts on a cache line, which NumPy does not promise."""
    space = np.empty(rows * columns + 64, np.int8)
    start = -space.ctypes.data % 64
    return space[start : start + rows * columns].reshape(rows, columns)
