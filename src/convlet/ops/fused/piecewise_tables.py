"""The fused back end for PCNN. A distance from an entity has a table row as a word has, and the rows are added."""

from typing import NamedTuple

import numpy as np

from convlet.kernels.jit import Step, bind, kernel
from convlet.kernels.simd import WIDE
from convlet.ops.entities import PIECES
from convlet.ops.fused.table_rows import AHEAD, compute_row, expect_rows
from convlet.ops.fused.tables import Columns, Entries, Part, ResponseTable, TableOps, words_of
from convlet.ops.interface import Filters, Pool
from convlet.support.arrays import aligned_empty, round_up
from convlet.text.reader import Batch

_ROOM_FOR_DISTANCES = 16_000  # Of an int16 sum. The words of the widest window take less than the rest.


@kernel
def _distance(position: int, start: float, end: float, most: int) -> int:
    return min(max(min(position - int(start), 0) + max(position - int(end) + 1, 0), -most), most) + most


@kernel
def _conv_pieces(
    ids: np.ndarray,
    offsets: np.ndarray,
    pieces: np.ndarray,
    piece_weights: np.ndarray,
    piece_offsets: np.ndarray,
    edges: np.ndarray,
    first_word: int,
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
    """As `conv_max`, for filters of one width and with the best response of each piece in the last row of `sums`."""
    lags, filters, most = len(sums) - 2, sums.shape[1], distances.shape[1] // 2
    best, expected, tokens = sums[-1], 0, offsets[texts]
    for text in range(texts):
        length, own, result = offsets[text + 1] - offsets[text], edges[text], out[text, column:]
        ends = int(min(own[1], own[3])), int(max(own[1], own[3])), length
        sums[:] = 0
        best[:] = -(2**15)
        result[: 3 * len(steps)] = 0
        for position in range(length + lags // 2):
            if position < length:
                token = offsets[text] + position
                expected = expect_rows(
                    table, ids, pieces, piece_offsets, first_word, expected, min(token + AHEAD, tokens)
                )
                word, row = ids[token], spare[0]
                if 0 <= word < len(table) - first_word:
                    row = table[first_word + word]
                else:
                    mixtures, entries = (pieces, piece_weights, piece_offsets), (first_word, vectors, scales)
                    compute_row(word, mixtures, entries, table, weights, gains, spare)
                from_head = distances[0, _distance(position, own[0], own[1], most)]
                from_tail = distances[1, _distance(position, own[2], own[3], most)]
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
    """Adds one thing: a "same" convolution over words and both distances, then the maximum of each of `PIECES`."""

    def distances(self, name: str, entity: int) -> np.ndarray:
        return self.weights(name)

    def conv(self, words: Entries, name: str, filters: Filters, border: str, *more: np.ndarray) -> list[_Bank]:
        assert border == "same"
        banks, size = [], words.vectors.shape[1]
        for first, rows in filters.banks():
            width, own = len(rows), self.weights(f"{name}.weight")[(rows[::-1, None] + range(filters.maps)).ravel()]
            # In float64, so that the whole numbers below are the same with any BLAS.
            pairs = zip(more, np.hsplit(own[:, size:].astype(np.float64), 2), strict=True)
            responses = np.stack([vectors @ part.T for vectors, part in pairs]).reshape(2, -1, width, filters.maps)
            least = (abs(responses).max(axis=1).sum(axis=(0, 1)) / _ROOM_FOR_DISTANCES).astype(np.float32)
            table = self._table(words, own[:, :size], f"{name}.{first}", Filters((width,), filters.maps), least)
            distances = aligned_empty((*responses.shape[:2], table.width), np.int16)
            distances.fill(0)
            distances[:, :, : len(own)] = np.rint(responses / table.steps).reshape(2, -1, len(own))
            banks.append(_Bank(table, distances, self.weights(f"{name}.bias")[first : first + filters.maps], width))
        return banks

    def regions(self, bank: _Bank, kind: Pool, *names: str) -> Columns:
        assert (kind, names) == ("max", PIECES)
        table = bank.table

        def planner(batch: Batch, out: np.ndarray, column: int) -> list[Step]:
            constants = *table.rows, bank.distances, table.steps, bank.biases
            # Whole vector registers spare the loops a slow tail. What they read past a lag is never used.
            room = (
                table.spare_rows(1),
                aligned_empty((bank.width + 2, round_up(len(table.steps), min(32, WIDE))), np.int16),
            )
            return [bind(_conv_pieces, *words_of(batch), batch.row_features, *constants, *room, out, column)]

        return (Part(len(PIECES) * len(table.steps), planner),)
