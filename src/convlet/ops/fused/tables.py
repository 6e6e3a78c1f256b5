"""The fused prediction back end: kernels over tables, without torch.

A network's forward pass runs once against `TableOps`, at load. That folds word vectors and filters into tables and
returns `Columns`, which `plan` turns into a list of kernel calls.

A convolution is linear in each word, so a word's response to every filter is a constant row of a table. A text then
costs additions and maxima. The rows are int8, with one step size per filter that is fixed in `fit`; sums are int16.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from convlet.kernels.int8_matmul import pack_int8
from convlet.kernels.jit import Step, bind, blocks_for, compiled_for
from convlet.kernels.matmul import Layer, linear
from convlet.kernels.quantisation import Quantised, quantise
from convlet.ops.dense import activated
from convlet.ops.fused import table_kernels, table_rows
from convlet.ops.fused.plan import Columns, Destination, Entries, Part, plan, starts_of
from convlet.ops.interface import Either, Filters, Parameter
from convlet.ops.weights import Weights
from convlet.support.arrays import aligned_empty, as_table, checked, require, round_up, table_empty
from convlet.support.threads import map_in_threads
from convlet.text.piece_table import Mixtures
from convlet.text.pieces import Pieces

# The rows of rarer words are computed at each use, by the same arithmetic.
MAX_TABLE_BYTES = 256 * 2**20
_CHUNK_ROWS = 1024
_MAX_FOLDED_OUTPUTS = 128
_COMPILED_AVERAGES: dict[int, Callable[..., None]] = {}  # By width. Looking one up by its types takes 0.1 ms.

Ranges = tuple[np.ndarray, ...]


class ResponseTable(NamedTuple):
    """The responses of the entries to some filters.

    Attributes:
        rows: int8 of shape (entries, columns), with a column for each row of the filters' weights.
        weights, gains: the filters in int8 and each column's factor, from which a row that is not stored is computed.
        steps: shape (filters,), the response that one unit of a row stands for.
    """

    entries: Entries
    rows: np.ndarray
    weights: np.ndarray
    gains: np.ndarray
    steps: np.ndarray

    @property
    def arguments(self) -> tuple[Any, ...]:
        """Without weights, which a whole table has no need of, a kernel takes less time to compile."""
        is_whole = len(self.rows) == len(self.entries.vectors)
        return *self.entries, self.rows, None if is_whole else self.weights, self.gains

    def spare_rows(self, count: int) -> np.ndarray:
        """Return a buffer for `find_row` to fill, whose first row is zeros."""
        (spare := aligned_empty((count, len(self.gains)), np.int8))[0] = 0
        return spare


def entries_of(words: Quantised, pieces: Pieces | None, piece_weight: float = 1) -> Entries:
    if pieces is None:
        return Entries(len(words.scales), as_table(words.values), words.scales)
    require(pieces.dimensions == words.values.shape[1], "its word pieces and its words differ in size")
    scales = np.concatenate([words.scales, pieces.scales * piece_weight])
    return Entries(len(words.scales), as_table(words.values, pieces.vectors), scales)


def _average_arguments(ranges: Ranges, entries: Any, out: np.ndarray, column: int, add_to: int) -> tuple[Any, ...]:
    width = add_to or entries[1].shape[1]
    return *ranges, *entries, width, *blocks_for(width), add_to > 0, out, column


def averaging(ranges: Ranges, entries: Any, out: np.ndarray, column: int, add_to: int = 0) -> Step:
    """Return a step that writes means of entries over `Destination.token_ranges`, or adds them to so many columns."""
    return bind(table_kernels.average, *_average_arguments(ranges, entries, out, column, add_to))


def word_vectors(ids: np.ndarray, mixtures: Mixtures, entries: Entries) -> np.ndarray:
    """Return the float32 vectors of some int32 ids, each as the mean of itself alone."""
    bounds, out = np.arange(len(ids) + 1), np.empty((len(ids), width := entries.vectors.shape[1]), np.float32)
    arguments = _average_arguments((ids, bounds[:-1], bounds[1:], *mixtures), entries, out, 0, 0)
    if width not in _COMPILED_AVERAGES:
        _COMPILED_AVERAGES[width] = compiled_for(table_kernels.average, *arguments)
    _COMPILED_AVERAGES[width](*arguments, len(ids))
    return out


def average(words: Entries) -> Columns:
    def planner(to: Destination) -> list[Step]:
        return [averaging(to.token_ranges, words, to.out, to.column)]

    return (Part(words.vectors.shape[1], planner, mean_of=words),)


class TableOps:
    """If the weights have no step sizes yet, this chooses them and leaves the tables unfilled.

    Attributes:
        tables: those that the forward pass has made, by their layers' names.
    """

    def __init__(
        self, parameters: Mapping[str, Parameter], weights: Weights, pieces: Pieces | None, threads: int
    ) -> None:
        self._parameters, self._pieces, self._threads = parameters, pieces, threads
        self.weights = weights
        self.tables: dict[str, ResponseTable] = {}

    def _in_chunks(self, function: Callable[[slice], Any], rows: int) -> list[Any]:
        chunks = [slice(start, start + _CHUNK_ROWS) for start in range(0, rows, _CHUNK_ROWS)]
        return map_in_threads(function, chunks, self._threads)

    def _step_sizes(self, words: Entries, packed: np.ndarray, scales: np.ndarray, filters: np.ndarray) -> np.ndarray:
        """Return, for each filter, the step at which its largest response to any one entry just fits in int8."""

        def column_peaks(chunk: slice) -> np.ndarray:
            table_rows.max_abs_responses(
                words.vectors[chunk], words.scales[chunk], packed, peaks := np.empty_like(scales)
            )
            return peaks * scales

        peaks = np.full(filters.max() + 1, 1e-12, np.float32)
        by_column = np.max(self._in_chunks(column_peaks, len(words.vectors)), axis=0)
        np.maximum.at(peaks, filters, by_column[: len(filters)])
        return peaks / 127

    def _table(
        self, words: Entries, weights: np.ndarray, name: str, filters: Filters, min_step: Any = 0
    ) -> ResponseTable:
        blocks = filters.blocks(table_kernels.BLOCK)  # Each is read in whole SIMD vectors, so a row is padded.
        width = round_up(int((blocks[:, 3:].max(axis=1) + table_kernels.BLOCK).max()), 64)
        values, gains = quantise(np.pad(weights, ((0, width - len(weights)), (0, 0))))
        packed = pack_int8(values)
        filter_of_column = np.concatenate([*map(np.arange, np.diff(filters.lag_starts))])
        if self.weights.step_sizes is None:
            steps, n_rows = np.maximum(self._step_sizes(words, packed, gains, filter_of_column), min_step), 0
        else:
            steps = checked(self.weights.step_sizes, name, np.float32, filters.count)
            n_rows = min(len(words.vectors), MAX_TABLE_BYTES // width)
        require((steps > 0).all(), "a table's step size is not positive")
        gains[: len(weights)] /= steps[filter_of_column]
        rows = table_empty((n_rows, width), np.int8)
        self._in_chunks(
            lambda chunk: table_rows.fill_table(words.vectors[chunk], words.scales[chunk], packed, gains, rows[chunk]),
            n_rows,
        )
        self.tables[name] = ResponseTable(words, rows, packed, gains, steps)
        return self.tables[name]

    def _projected(self, words: Entries, weights: np.ndarray) -> tuple[int, np.ndarray, None]:
        """Return the entries after a linear layer without biases, as floats that need no scales."""
        layer = Layer.of(weights)
        # No row then lies across one cache line more than it has to.
        width = round_up(len(weights), 16) if len(weights) > 8 else 1 << (len(weights) - 1).bit_length()
        (out := table_empty((len(words.vectors), width), np.float32)).fill(0)

        def fill(chunk: slice) -> None:
            linear(words.vectors[chunk].astype(np.float32), *layer, out[chunk], 0, len(out[chunk]))
            out[chunk] *= words.scales[chunk, None]

        self._in_chunks(fill, len(out))
        return words.first_piece, out, None

    def lookup(self, *names: str) -> Entries:
        channels = [self.weights.embeddings[name] for name in names]
        words = channels[0] if len(names) == 1 else quantise(np.sum([table.dequantised() for table in channels], 0))
        # An unseen word is in every pretrained channel.
        return entries_of(words, self._pieces, sum(self._parameters[name].pretrained for name in names))

    def conv_max(self, words: Entries, name: str, filters: Filters) -> Columns:
        table = self._table(words, self.weights.dense[f"{name}.weight"], name, filters)
        biases, blocks = self.weights.dense[f"{name}.bias"], filters.blocks(table_kernels.BLOCK)

        def planner(floor: float, to: Destination) -> list[Step]:
            affine = np.pad([table.steps, biases, np.full_like(table.steps, floor)], ((0, 0), (0, table_kernels.BLOCK)))
            tokens = table_kernels.STRETCH + 2 * max(filters.widths)
            buffers = table.spare_rows(tokens), np.zeros(2 * tokens, np.int64), to.winners, to.out, to.column
            return [bind(table_kernels.conv_max, *to.tokens, *table.arguments, blocks, affine, *buffers)]

        return (Part(filters.count, partial(planner, -np.inf), rectified=partial(planner, 0)),)

    def average(self, words: Entries) -> Columns:
        return average(words)

    def activate(self, values: Any, kind: str) -> Any:
        return tuple(
            Part(part.width, (kind == "relu" and part.rectified) or partial(_activate, part, kind)) for part in values
        )

    def concat(self, *vectors: Columns) -> Columns:
        return sum(vectors, ())

    def dropout(self, values: Either, rate: float) -> Either:
        return values

    def linear(self, vector: Columns, name: str) -> Columns:
        weights, biases = self.weights.dense[f"{name}.weight"], self.weights.dense[f"{name}.bias"]
        *starts, width = starts_of(vector)
        require(weights.shape == (len(biases), width), f"the layer {name!r} does not fit its input")
        # The layer's response to a mean is the mean of its responses, and those are constants.
        means, others, is_other = [], [], np.ones(width, bool)
        for part, start in zip(vector, starts, strict=True):
            if part.mean_of and len(biases) <= _MAX_FOLDED_OUTPUTS:
                means.append(self._projected(part.mean_of, weights[:, start : start + part.width]))
                is_other[start : start + part.width] = False
            else:
                others.append(part)
        layer = self.weights.layer(name, is_other)

        def planner(to: Destination) -> list[Step]:
            inputs, steps = plan(tuple(others), to.batch, to.winners)
            steps.append(layer.step(inputs, to.out, to.column))
            return steps + [averaging(to.token_ranges, entries, to.out, to.column, len(biases)) for entries in means]

        return (Part(len(biases), planner),)


def _activate(part: Part, kind: str, to: Destination) -> list[Step]:
    columns = to.out[:, to.column : to.column + part.width]
    # On a copy, because NumPy may take another route through strided rows than through a single one.
    return [*part.plan(to), lambda rows: np.copyto(columns[:rows], activated(np, columns[:rows].copy(), kind))]
