"""The fused prediction back end: kernels over tables, without torch.

A network's forward pass runs once against `TableOps`, at load. That folds word vectors and filters into tables and
returns `Columns`, which `plan` turns into a list of kernel calls with their arguments already bound.

A convolution is linear in each word, so a word's response to every filter is a constant row of a table. A text then
costs additions and maxima. The rows are int8, with one step size per filter that is fixed in `fit`; sums are int16.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from convlet.ops import table_kernels as kernels
from convlet.ops.dense import activated
from convlet.ops.interface import Either, Filters, Parameter
from convlet.support.arrays import Arrays, aligned_empty, checked, offsets_of, quantise, require, round_up
from convlet.support.jit import Step, bind
from convlet.support.threads import map_in_threads
from convlet.text.pieces import Pieces
from convlet.text.reader import Batch

# The rows of rarer words are computed at each use, by the same arithmetic.
MAX_TABLE_BYTES = 256 * 2**20
_LANES = 32  # Each lag is padded to whole vector registers.
_CHUNK_ROWS = 1024
_MOST_FOLDED_OUTPUTS = 128


class Entries(NamedTuple):
    """The vectors of the word pieces, then of the words."""

    first_word: int
    vectors: np.ndarray
    scales: np.ndarray


class Table(NamedTuple):
    """Each entry's responses to some filters.

    Attributes:
        rows: the entries, the table, and the weights and gains from which any other row is computed.
        layout: where each lag starts in a row, and how many of its columns are not padding.
        columns: the column of each row of the filters' weights.
    """

    rows: tuple[Any, ...]
    steps: np.ndarray
    layout: np.ndarray
    columns: np.ndarray

    def scratch(self) -> np.ndarray:
        starts = self.layout[0]
        return aligned_empty((int(2 * starts[-1] + len(starts) * starts[1] // 2),), np.int32)


# Given a batch, a matrix and a column, the steps that write there. A step is called with the number of texts.
Planner = Callable[[Batch, np.ndarray, int], list[Step]]


@dataclass(frozen=True)
class Part:
    """Some columns of a vector.

    Attributes:
        rectified: writes the ReLU of these columns, if that costs nothing more.
        mean_of: the entries, if these columns are their mean.
    """

    width: int
    plan: Planner
    rectified: Planner | None = None
    mean_of: Entries | None = None


# One vector per text, not yet computed. Each part writes its own columns, so that joining copies nothing.
Columns = tuple[Part, ...]


def plan(vector: Columns, batch: Batch) -> tuple[np.ndarray, list[Step]]:
    """A matrix with a row for as many texts as `batch` has room for, and the steps that fill it with `vector`."""
    starts = _starts(vector)
    out = aligned_empty((len(batch.offsets) - 1, starts[-1]), np.float32)
    return out, [step for part, start in zip(vector, starts, strict=False) for step in part.plan(batch, out, start)]


def words_of(batch: Batch) -> tuple[np.ndarray, ...]:
    return batch.ids, batch.offsets, *batch.mixtures


def _starts(vector: Columns) -> list[int]:
    return [0, *accumulate(part.width for part in vector)]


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
        self,
        parameters: Mapping[str, Parameter],
        arrays: dict[str, np.ndarray],
        pieces: Pieces | None,
        fresh: bool,
        threads: int,
    ) -> None:
        self._parameters, self._arrays, self._pieces = parameters, arrays, pieces
        self._fresh, self._threads = fresh, threads

    def _by_chunks(self, function: Callable[[slice], Any], rows: int) -> list[Any]:
        chunks = [slice(start, start + _CHUNK_ROWS) for start in range(0, rows, _CHUNK_ROWS)]
        return map_in_threads(function, chunks, self._threads)

    def _step_sizes(self, words: Entries, weights: np.ndarray, filter_of_row: np.ndarray) -> np.ndarray:
        """For each filter, the step at which its largest response to any one entry just fits in int8."""

        def peaks_of(chunk: slice) -> np.ndarray:
            responses = (words.vectors[chunk] * words.scales[chunk, None]) @ weights.T
            return np.abs(responses, out=responses).max(axis=0)

        peaks = np.full(filter_of_row.max() + 1, 1e-12, np.float32)
        np.maximum.at(peaks, filter_of_row, np.max(self._by_chunks(peaks_of, len(words.vectors)), axis=0))
        return peaks / 127

    def _responses(self, words: Entries, weights: np.ndarray) -> Entries:
        weights, zeros = np.ascontiguousarray(weights), np.zeros(len(weights), np.float32)
        out = np.empty((len(words.vectors), len(weights)), np.float32)

        def fill(chunk: slice) -> None:
            kernels.linear(words.vectors[chunk].astype(np.float32), weights, zeros, out[chunk], 0, len(out[chunk]))

        self._by_chunks(fill, len(out))
        return words._replace(vectors=out)

    def weights(self, name: str) -> np.ndarray:
        parameter = self._parameters[name]
        return checked(self._arrays, name, np.int8 if parameter.per_word else np.float32, *parameter.shape)

    def lookup(self, *names: str) -> Entries:
        tables = [self.weights(name) for name in names]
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

    def _table(self, words: Entries, weights: np.ndarray, name: str, filters: Filters, least: Any = 0) -> Table:
        """No step is less than `least`."""
        sizes = np.diff(filters.lag_starts)
        filter_of_row = np.concatenate([np.arange(size) for size in sizes])
        if self._fresh:
            self._arrays[f"{name}.steps"] = np.maximum(self._step_sizes(words, weights, filter_of_row), least)
        steps = checked(self._arrays, f"{name}.steps", np.float32, filters.count)
        require((steps > 0).all(), "a table's step size is not positive")

        starts = offsets_of(round_up(sizes, _LANES))
        columns = np.repeat(starts[:-1], sizes) + filter_of_row
        padded, gains = np.zeros((starts[-1], weights.shape[1]), np.int8), np.zeros(starts[-1], np.float32)
        padded[columns], scales = quantise(weights)
        gains[columns] = scales / steps[filter_of_row]
        table = aligned_empty((min(len(words.vectors), MAX_TABLE_BYTES // len(gains)), len(gains)), np.int8)
        self._by_chunks(
            lambda chunk: kernels.fill_table(words.vectors[chunk], words.scales[chunk], padded, gains, table[chunk]),
            len(table),
        )
        return Table((*words, table, padded, gains), steps, np.array([starts, [*sizes, 0]]), columns)

    def conv_max(self, words: Entries, name: str, filters: Filters) -> Columns:
        table = self._table(words, self.weights(f"{name}.weight"), name, filters)

        def planner(floor: float) -> Planner:
            finish = np.array([table.steps, self.weights(f"{name}.bias"), np.full_like(table.steps, floor)])
            constants = (*table.rows, table.layout, finish)
            return lambda batch, out, column: [
                bind(kernels.conv_max, *words_of(batch), *constants, table.scratch(), out, column)
            ]

        return (Part(filters.count, planner(-np.inf), rectified=planner(0)),)

    def average(self, words: Entries) -> Columns:
        def planner(batch: Batch, out: np.ndarray, column: int) -> list[Step]:
            return [bind(kernels.average, *words_of(batch), *words, False, out, column)]

        return (Part(words.vectors.shape[1], planner, mean_of=words),)

    def activate(self, values: Any, kind: str) -> Any:
        return tuple(
            Part(part.width, (kind == "relu" and part.rectified) or partial(_activate, part, kind)) for part in values
        )

    def concat(self, *vectors: Columns) -> Columns:
        return sum(vectors, ())

    def dropout(self, values: Either, rate: float) -> Either:
        return values

    def linear(self, vector: Columns, name: str) -> Columns:
        weights, biases, starts = self.weights(f"{name}.weight"), self.weights(f"{name}.bias"), _starts(vector)
        require(weights.shape == (len(biases), starts[-1]), f"the layer {name!r} does not fit its input")
        # The layer's response to a mean is the mean of its responses, and those are constants.
        means, rest, kept = [], [], np.ones(starts[-1], bool)
        for part, start in zip(vector, starts, strict=False):
            if part.mean_of and len(biases) <= _MOST_FOLDED_OUTPUTS:
                means.append(self._responses(part.mean_of, weights[:, start : start + part.width]))
                kept[start : start + part.width] = False
            else:
                rest.append(part)
        own = aligned_empty((len(biases), int(kept.sum())), np.float32)
        own[:] = weights[:, kept]

        def planner(batch: Batch, out: np.ndarray, column: int) -> list[Step]:
            inputs, steps = plan(tuple(rest), batch)
            steps.append(bind(kernels.linear, inputs, own, biases, out, column))
            return steps + [bind(kernels.average, *words_of(batch), *entries, True, out, column) for entries in means]

        return (Part(len(biases), planner),)


def _activate(part: Part, kind: str, batch: Batch, out: np.ndarray, column: int) -> list[Step]:
    own = out[:, column : column + part.width]
    # On a copy, because NumPy may take another route through strided rows than through a single one.
    return [
        *part.plan(batch, out, column),
        lambda texts: np.copyto(own[:texts], activated(np, own[:texts].copy(), kind)),
    ]
