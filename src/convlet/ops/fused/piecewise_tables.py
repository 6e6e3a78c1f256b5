"""The fused back end for relations. A distance from an entity has a table row as a word has, and the rows are added."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from convlet.kernels.integer_simd import as_floats, maximum
from convlet.kernels.jit import Step, bind, kernel, prefetch_row
from convlet.kernels.simd_memory import load, load_int8_as_int16, load_integers, store, store_unmasked
from convlet.ops.entities import PIECES, regions_of
from convlet.ops.fused.plan import Columns, Destination, Entries, Part
from convlet.ops.fused.table_kernels import BLOCK
from convlet.ops.fused.table_rows import PREFETCH_DISTANCE, find_row
from convlet.ops.fused.tables import ResponseTable, TableOps, averaging
from convlet.ops.interface import Filters, Pool
from convlet.support.arrays import aligned_empty, round_up

_LOWEST = -(2**15)
_MAX_DISTANCE_SUM = 16_000  # The words of the widest window take less than the rest of an int16.


@kernel
def _distance(position: int, start: int, end: int, max_distance: int) -> int:
    signed = min(position - start, 0) + max(position - end + 1, 0)
    return min(max(signed, -max_distance), max_distance) + max_distance


@kernel
def _conv_pieces(
    ids: np.ndarray,
    offsets: np.ndarray,
    pieces: np.ndarray,
    piece_weights: np.ndarray,
    piece_offsets: np.ndarray,
    entity_positions: np.ndarray,
    first_piece: int,
    vectors: np.ndarray,
    scales: np.ndarray,
    table: np.ndarray,
    weights: np.ndarray,
    gains: np.ndarray,
    distances: np.ndarray,
    steps: np.ndarray,
    biases: np.ndarray,
    spare: np.ndarray,
    sums: np.ndarray,
    out: np.ndarray,
    column: int,
    texts: int,
) -> None:
    """Do as `conv_max` for filters of one width, in each of three pieces.

    `sums[lag]` has the window that began `lags - 1 - lag` tokens ago. The next row is zeros, and the last the maxima.
    """
    lags, n_filters, max_distance = len(sums) - 2, len(steps), distances.shape[1] // 2
    mixtures, entries = (pieces, piece_weights, piece_offsets), (first_piece, vectors, scales)
    for text in range(texts):
        length, positions = offsets[text + 1] - offsets[text], entity_positions[text]
        head, head_end, tail, tail_end = int(positions[0]), int(positions[1]), int(positions[2]), int(positions[3])
        ends, result = (min(head_end, tail_end), max(head_end, tail_end), length), out[text, column:]
        sums[:-1] = 0
        sums[-1] = _LOWEST
        result[: 3 * n_filters] = 0
        for position in range(length + lags // 2):
            if position < length:
                token = offsets[text] + position
                prefetch_row(table, ids[min(token + PREFETCH_DISTANCE, len(ids) - 1)])
                entry = find_row(ids[token], mixtures, entries, table, weights, gains, spare, 0)
                row = np.int64((table[np.uint64(entry)] if entry >= 0 else spare[0]).ctypes.data)
                from_head = _distance(position, head, head_end, max_distance)
                from_tail = _distance(position, tail, tail_end, max_distance)
                for lag in range(lags):
                    for first in range(0, n_filters, BLOCK):
                        at = lag * n_filters + first
                        total = load_integers(sums, (lag + 1, first), BLOCK) + load_int8_as_int16(row + at, BLOCK)
                        total = total + load_integers(distances, (0, from_head, at), BLOCK)
                        store_unmasked(sums, (lag, first), total + load_integers(distances, (1, from_tail, at), BLOCK))
            # The window that has just ended is centred on this token. Past the text, it is one of the unfinished.
            centre, ended = position - lags // 2, max(0, position - length + 1)
            if centre < 0:
                continue
            piece = (centre >= ends[0]) + (centre >= ends[1])
            for first in range(0, n_filters, BLOCK):
                best = maximum(
                    load_integers(sums, (lags + 1, first), BLOCK), load_integers(sums, (ended, first), BLOCK)
                )
                store_unmasked(sums, (lags + 1, first), best)
                if centre + 1 == ends[piece]:
                    values = as_floats(best) * load(steps, (first,), BLOCK) + load(biases, (first,), BLOCK)
                    store(result[piece * n_filters : (piece + 1) * n_filters], (first,), values)
            if centre + 1 == ends[piece]:
                sums[-1] = _LOWEST


class _Bank(NamedTuple):
    table: ResponseTable
    distances: np.ndarray  # (entities, distances, columns), in the table's steps.
    biases: np.ndarray
    width: int


def _plan_averages(words: Entries, names: tuple[str, ...], to: Destination) -> list[Step]:
    batch, width = to.batch, words.vectors.shape[1]
    starts, ends = np.empty((2, len(names), len(to.out)), np.int64)

    def find_regions(rows: int) -> None:
        offsets, spans = batch.offsets[: rows + 1, None], batch.row_features[:rows, :4].astype(np.int64)
        first, last = regions_of(np, names, spans, offsets[1:] - offsets[:-1])
        starts[:, :rows], ends[:, :rows] = (first + offsets[:-1]).T, (last + offsets[:-1]).T

    return [
        find_regions,
        *(
            averaging((batch.ids, *bounds, *batch.mixtures), words, to.out, to.column + index * width)
            for index, bounds in enumerate(zip(starts, ends, strict=True))
        ),
    ]


class PiecewiseTableOps(TableOps):
    """These ops add a "same" convolution over words and both distances, its maximum in `PIECES`, and regions' means."""

    def distances(self, name: str, entity: int) -> np.ndarray:
        return self.weights.dense[name]

    def conv(self, words: Entries, name: str, filters: Filters, border: str, *more: np.ndarray) -> list[_Bank]:
        assert border == "same"
        banks, dimensions = [], words.vectors.shape[1]
        for first, rows in filters.banks():
            width = len(rows)
            weights = self.weights.dense[f"{name}.weight"][(rows[::-1, None] + range(filters.maps)).ravel()]
            biases = self.weights.dense[f"{name}.bias"][first : first + filters.maps]
            # In float64, so that the integers below are the same with any BLAS.
            pairs = zip(more, np.hsplit(weights[:, dimensions:].astype(np.float64), 2), strict=True)
            responses = np.stack([vectors @ part.T for vectors, part in pairs]).reshape(2, -1, width, filters.maps)
            min_step = (abs(responses).max(axis=1).sum(axis=(0, 1)) / _MAX_DISTANCE_SUM).astype(np.float32)
            bank_filters = Filters((width,), filters.maps)
            table = self._table(words, weights[:, :dimensions], f"{name}.{first}", bank_filters, min_step)
            distances = aligned_empty((*responses.shape[:2], len(table.gains)), np.int16)
            distances.fill(0)
            distances[:, :, : len(weights)] = np.rint(responses / table.steps).reshape(2, -1, len(weights))
            banks.append(_Bank(table, distances, biases, width))
        return banks

    def regions(self, values: Any, kind: Pool, *names: str) -> Columns:
        if kind == "average":
            return (Part(len(names) * values.vectors.shape[1], partial(_plan_averages, values, names)),)
        assert (kind, names) == ("max", PIECES)
        bank = values
        table = bank.table

        def planner(to: Destination) -> list[Step]:
            constants = *table.arguments, bank.distances, table.steps, bank.biases
            # Whole SIMD vectors spare the loops a slow tail. What they read past a lag is never used.
            sums = aligned_empty((bank.width + 2, round_up(len(table.steps), BLOCK)), np.int16)
            buffers = table.spare_rows(1), sums, to.out, to.column
            return [bind(_conv_pieces, *to.tokens, to.batch.row_features, *constants, *buffers)]

        return (Part(len(PIECES) * len(table.steps), planner),)
