"""The fused back end for PCNN. A distance from an entity has a table row as a word has, and the rows are added."""

from typing import NamedTuple

import numpy as np

from convlet.kernels.jit import Step, bind, kernel
from convlet.kernels.simd import WIDE
from convlet.ops.entities import PIECES
from convlet.ops.fused.plan import Columns, Destination, Entries, Part
from convlet.ops.fused.table_rows import find_row
from convlet.ops.fused.tables import ResponseTable, TableOps
from convlet.ops.interface import Filters, Pool
from convlet.support.arrays import aligned_empty, round_up

_MAX_DISTANCE_SUM = 16_000  # The words of the widest window take less than the rest of an int16.


@kernel
def _distance(position: int, start: float, end: float, max_distance: int) -> int:
    return (
        min(max(min(position - int(start), 0) + max(position - int(end) + 1, 0), -max_distance), max_distance)
        + max_distance
    )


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
    """Do as `conv_max` for filters of one width, in each of three pieces. The last row of `sums` holds the maxima."""
    lags, filters, max_distance = len(sums) - 2, sums.shape[1], distances.shape[1] // 2
    best = sums[-1]
    for text in range(texts):
        length, positions, result = offsets[text + 1] - offsets[text], entity_positions[text], out[text, column:]
        ends = int(min(positions[1], positions[3])), int(max(positions[1], positions[3])), length
        sums[:] = 0
        best[:] = -(2**15)
        result[: 3 * len(steps)] = 0
        for position in range(length + lags // 2):
            if position < length:
                token = offsets[text] + position
                mixtures, entries = (pieces, piece_weights, piece_offsets), (first_piece, vectors, scales)
                entry = find_row(ids[token], mixtures, entries, table, weights, gains, spare, 0)
                row = table[entry] if entry >= 0 else spare[0]
                from_head = distances[0, _distance(position, positions[0], positions[1], max_distance)]
                from_tail = distances[1, _distance(position, positions[2], positions[3], max_distance)]
                for lag in range(lags):
                    current, earlier, start = sums[lag], sums[lag + 1], lag * len(steps)
                    part, head, tail = row[start:], from_head[start:], from_tail[start:]
                    for index in range(filters):
                        current[index] = earlier[index] + part[index] + head[index] + tail[index]
            # The window that has just ended is centred on this token. Past the text, it is one of the unfinished.
            centre = position - lags // 2
            if centre >= 0:
                response = sums[max(0, position - length + 1)]
                for index in range(filters):
                    best[index] = max(best[index], response[index])
                piece = (centre >= ends[0]) + (centre >= ends[1])
                if centre + 1 == ends[piece]:
                    finished = result[piece * len(steps) :]
                    for index in range(len(steps)):
                        finished[index] = np.float32(best[index]) * steps[index] + biases[index]
                    best[:] = -(2**15)


class _Bank(NamedTuple):
    table: ResponseTable
    distances: np.ndarray  # (entities, distances, columns), in the table's steps.
    biases: np.ndarray
    width: int


class PiecewiseTableOps(TableOps):
    """These ops add a "same" convolution over words and both distances, then the maximum of each of `PIECES`."""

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

    def regions(self, bank: _Bank, kind: Pool, *names: str) -> Columns:
        assert (kind, names) == ("max", PIECES)
        table = bank.table

        def planner(to: Destination) -> list[Step]:
            constants = *table.arguments, bank.distances, table.steps, bank.biases
            # Whole SIMD vectors spare the loops a slow tail. What they read past a lag is never used.
            sums = aligned_empty((bank.width + 2, round_up(len(table.steps), min(32, WIDE))), np.int16)
            buffers = table.spare_rows(1), sums, to.out, to.column
            return [bind(_conv_pieces, *to.tokens, to.batch.row_features, *constants, *buffers)]

        return (Part(len(PIECES) * len(table.steps), planner),)
