"""The general prediction back end: each operation runs at once, on NumPy arrays.

A layer on the word vectors is a constant for each word, so it is kept as a table. Rare and unseen words go through the
same fixed-order product when they come, and no answer depends on its batch.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from convlet.errors import DataError
from convlet.kernels.int16_layer import Int16Layer
from convlet.kernels.jit import Step
from convlet.kernels.matmul import Layer
from convlet.ops.flat.base import FlatOps, Ragged
from convlet.ops.flat.primitives import Result
from convlet.ops.flat.primitives.recurrence import scan
from convlet.ops.fused.plan import Columns, Destination, Entries, Part, plan
from convlet.ops.fused.tables import TableOps, word_vectors
from convlet.ops.interface import SCAN_WEIGHTS, Either
from convlet.text.keys import factorise
from convlet.text.piece_table import Mixtures
from convlet.text.reader import Batch

MAX_TABLE_BYTES = 128 * 2**20
MAX_TOKENS = 2_000_000  # Each token takes up to a few kilobytes while its text is computed.


class Constants:
    """What a model computes once, when it is first needed, and all its batches share."""

    def __init__(self, source: TableOps) -> None:
        self.weights = source.weights
        self.entries = cache(source.lookup)
        self.entries(*source.weights.embeddings)  # Checks them at load.
        self.layers: dict[tuple[str, int], Layer | Int16Layer] = {}
        self.tables: dict[tuple[str, int], np.ndarray] = {}

    def columns(
        self, compute: Callable[..., np.ndarray], width: int, inputs: Columns = (), texts_per_row: int = 1
    ) -> Columns:
        """Make `compute(ops)` part of a plan or, with `inputs`, `compute(ops, their values)`."""

        def planner(to: Destination) -> list[Step]:
            batch, out, column, _ = to
            values, earlier = plan(inputs, batch)

            def step(rows: int) -> None:
                if texts := rows * texts_per_row:
                    for other in earlier:
                        other(texts)
                    ops = EagerOps(self, batch, texts)
                    out[:rows, column : column + width] = compute(ops, values[:texts]) if inputs else compute(ops)

            return [step]

        return (Part(width, planner),)


class _Words(NamedTuple):
    """The vectors of a batch's distinct words, not yet computed: a layer with a table has no need of them."""

    ids: np.ndarray
    entries: Entries
    mixtures: Mixtures

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.ids), self.entries.vectors.shape[1]

    def vectors(self) -> np.ndarray:
        return word_vectors(self.ids, self.mixtures, self.entries)


class EagerOps(FlatOps):
    """The operations on the first `texts` texts of a batch."""

    def __init__(self, constants: Constants, batch: Batch, texts: int) -> None:
        offsets, rows = batch.offsets[: texts + 1], texts * len(batch.row_features) // (len(batch.offsets) - 1)
        super().__init__(np, constants.weights.dense, offsets, batch.depths[: offsets[-1]], batch.row_features[:rows])
        self._constants, self._batch = constants, batch

    def _run(self, primitive: Callable[..., Result], *arrays: Any, **options: Any) -> np.ndarray:
        return primitive(*(each.vectors() if isinstance(each, _Words) else each for each in arrays), **options)[0]

    def _layer(self, name: str, first: int, size: int, biased: bool) -> Any:
        layers = self._constants.layers
        if (name, first) not in layers:
            layers[name, first] = self._constants.weights.layer(name, slice(first, first + size), biased)
        return layers[name, first]

    def _product(self, rows: np.ndarray | _Words, name: str, first: int = 0, biased: bool = True) -> np.ndarray:
        layer, tables = self._layer(name, first, rows.shape[1], biased), self._constants.tables
        if not isinstance(rows, _Words):
            return layer.apply(rows)
        if (name, first) not in tables:
            words = rows.entries.first_piece
            common = np.arange(
                min(words, 1 + MAX_TABLE_BYTES // (4 * len(self._weights[f"{name}.weight"]))), dtype=np.int32
            )
            tables[name, first] = layer.apply(rows._replace(ids=common).vectors())
        out = tables[name, first].take(rows.ids, axis=0, mode="clip")
        if len(rest := np.flatnonzero((rows.ids < 0) | (rows.ids >= len(tables[name, first])))):
            out[rest] = layer.apply(rows._replace(ids=rows.ids[rest]).vectors())
        return out

    def _scan(self, inputs: np.ndarray, name: str, **options: Any) -> np.ndarray:
        weights, biases, start = (self._weights[f"{name}.{part}"] for part in SCAN_WEIGHTS)
        return scan(inputs, weights, biases, start, layer=self._layer(name, 0, len(start), True), **options)[0]

    def lookup(self, *names: str) -> Ragged:
        batch, entries = self._batch, self._constants.entries(*names)
        if self._offsets[-1] > MAX_TOKENS:
            raise DataError(
                f"A text has {self._offsets[-1]:,} tokens, and this network reads up to {MAX_TOKENS:,}. "
                "Split it into parts, or use the model 'auto'."
            )
        firsts, ids = factorise(batch.keys[: self._offsets[-1]])
        return Ragged(_Words(batch.ids[firsts], entries, batch.mixtures), self._offsets, ids)

    def dropout(self, values: Either, rate: float) -> Either:
        return values
