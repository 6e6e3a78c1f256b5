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

from convlet.kernels.jit import Step, bind
from convlet.kernels.matmul import Layer, linear
from convlet.kernels.quantisation import quantise
from convlet.kernels.simd import WIDE
from convlet.ops.dense import activated
from convlet.ops.fused import table_kernels as kernels
from convlet.ops.fused import table_rows
from convlet.ops.interface import Either, Filters, Parameter
from convlet.support.arrays import Arrays, aligned_empty, as_table, checked, require, round_up, table_empty
from convlet.support.threads import map_in_threads
from convlet.text.pieces import Pieces
from convlet.text.reader import Batch

# The rows of rarer words are computed at each use, by the same arithmetic.
MAX_TABLE_BYTES = 256 * 2**20
_CHUNK_ROWS = 1024
_MOST_FOLDED_OUTPUTS = 128


class Entries(NamedTuple):
    """The vectors of the word pieces, then of the words."""

    first_word: int
    vectors: np.ndarray
    scales: np.ndarray


class ResponseTable(NamedTuple):
    """Each entry's responses to some filters, with a column for each row of their weights.

    Attributes:
        rows: the entries, the table, and the weights and gains from which any other row is computed.
    """

    rows: tuple[Any, ...]
    steps: np.ndarray

    @property
    def width(self) -> int:
        return len(self.rows[-1])

    def spare_rows(self, count: int) -> np.ndarray:
        """For `compute_row` to fill. The first is zeros."""
        (spare := aligned_empty((count, self.width), np.int8))[0] = 0
        return spare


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

    def _step_sizes(self, words: Entries, pairs: np.ndarray, scales: np.ndarray, filters: np.ndarray) -> np.ndarray:
        """For each filter, the step at which its largest response to any one entry just fits in int8."""

        def peaks_of(chunk: slice) -> np.ndarray:
            table_rows.find_peaks(words.vectors[chunk], words.scales[chunk], pairs, own := np.empty_like(scales))
            return own * scales

        peaks = np.full(filters.max() + 1, 1e-12, np.float32)
        np.maximum.at(peaks, filters, np.max(self._by_chunks(peaks_of, len(words.vectors)), axis=0)[: len(filters)])
        return peaks / 127

    def _responses(self, words: Entries, weights: np.ndarray) -> Entries:
        layer = Layer.of(weights)
        # No row then lies across one cache line more than it has to.
        width = round_up(len(weights), 16) if len(weights) > 8 else 1 << (len(weights) - 1).bit_length()
        (out := table_empty((len(words.vectors), width), np.float32)).fill(0)

        def fill(chunk: slice) -> None:
            linear(words.vectors[chunk].astype(np.float32), *layer, out[chunk], 0, len(out[chunk]))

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
            as_table(self._pieces.vectors, vectors),
            np.concatenate([piece_scales, word_scales]),
        )

    def _table(self, words: Entries, weights: np.ndarray, name: str, filters: Filters, least: Any = 0) -> ResponseTable:
        """No step is less than `least`."""
        blocks = filters.blocks(kernels.BLOCK)  # Each is read in whole registers, which a row needs room for.
        width = round_up(int((blocks[:, 3:].max(axis=1) + round_up(blocks[:, 1], WIDE)).max()), 64)
        values, gains = quantise(np.pad(weights, ((0, width - len(weights)), (0, 0))))
        pairs, owners = table_rows.pairs_of(values), np.concatenate([*map(np.arange, np.diff(filters.lag_starts))])
        if self._fresh:
            self._arrays[f"{name}.steps"] = np.maximum(self._step_sizes(words, pairs, gains, owners), least)
        steps = checked(self._arrays, f"{name}.steps", np.float32, filters.count)
        require((steps > 0).all(), "a table's step size is not positive")

        gains[: len(weights)] /= steps[owners]
        table = table_empty((min(len(words.vectors), MAX_TABLE_BYTES // width), width), np.int8)
        self._by_chunks(
            lambda chunk: table_rows.fill_table(words.vectors[chunk], words.scales[chunk], pairs, gains, table[chunk]),
            len(table),
        )
        return ResponseTable((*words, table, pairs, gains), steps)

    def conv_max(self, words: Entries, name: str, filters: Filters) -> Columns:
        table, biases = self._table(words, self.weights(f"{name}.weight"), name, filters), self.weights(f"{name}.bias")

        def planner(floor: float, batch: Batch, out: np.ndarray, column: int) -> list[Step]:
            finish = np.array([table.steps, biases, np.full_like(table.steps, floor)])
            tokens, constants = (
                kernels.STRETCH + 2 * max(filters.widths),
                (*table.rows, filters.blocks(kernels.BLOCK), finish),
            )
            room = table.spare_rows(tokens), np.empty(tokens, np.int64)
            return [bind(kernels.conv_max, *words_of(batch), *constants, *room, out, column)]

        return (Part(filters.count, partial(planner, -np.inf), rectified=partial(planner, 0)),)

    def average(self, words: Entries) -> Columns:
        def planner(batch: Batch, out: np.ndarray, column: int) -> list[Step]:
            return [bind(kernels.average, *words_of(batch), *words, words.vectors.shape[1], False, out, column)]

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
        layer = Layer.of(weights[:, kept], biases)

        def planner(batch: Batch, out: np.ndarray, column: int) -> list[Step]:
            inputs, steps = plan(tuple(rest), batch)
            steps.append(bind(linear, inputs, *layer, out, column))
            return steps + [
                bind(kernels.average, *words_of(batch), *entries, len(biases), True, out, column) for entries in means
            ]

        return (Part(len(biases), planner),)


def _activate(part: Part, kind: str, batch: Batch, out: np.ndarray, column: int) -> list[Step]:
    own = out[:, column : column + part.width]
    # On a copy, because NumPy may take another route through strided rows than through a single one.
    return [
        *part.plan(batch, out, column),
        lambda texts: np.copyto(own[:texts], activated(np, own[:texts].copy(), kind)),
    ]
