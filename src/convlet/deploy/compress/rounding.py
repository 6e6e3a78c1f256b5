"""Rounding a model's numbers. They keep their types but take few values, which is what packing gains from."""

import math
from dataclasses import replace

import numpy as np

from convlet.deploy.compress.pruning import with_piece_tables
from convlet.kernels.quantisation import Quantised
from convlet.model import Model
from convlet.ops.weights import Weights
from convlet.text.piece_table import PieceTable


def _five_bit_mantissas(values: np.ndarray) -> np.ndarray:
    return ((np.ascontiguousarray(values).view(np.uint32) + np.uint32(2**17)) & np.uint32(0xFFFC0000)).view(np.float32)


def _coarse_rows(table: Quantised, step: float) -> Quantised:
    units = np.maximum(1, step * np.sqrt(np.square(table.values, dtype=np.float32).mean(axis=1, keepdims=True)))
    return Quantised(np.rint(table.values / units).astype(np.int8), _five_bit_mantissas(table.scales * units[:, 0]))


def _coarse_floats(array: np.ndarray, step: float) -> np.ndarray:
    if array.ndim != 2 or not array.any():
        return array
    unit = np.float32(2 ** math.floor(math.log2(step * 0.7 * np.sqrt(np.square(array).mean()))))
    return np.rint(array / unit) * unit + np.float32(0)  # Adding 0 turns -0 into 0.


def rounded(model: Model, step: float) -> Model:
    """`step` is the spacing of the values, as a fraction of a row's root mean square."""

    def coarse_pieces(_: int, table: PieceTable) -> PieceTable:
        vectors, scales = _coarse_rows(Quantised(table.vectors, table.scales), step)
        return table.replaced(vectors=vectors, scales=scales, strengths=_five_bit_mantissas(table.strengths))

    embeddings = {name: _coarse_rows(table, step) for name, table in model.weights.embeddings.items()}
    dense = {name: _coarse_floats(array, step) for name, array in model.weights.dense.items()}
    spacing, ngrams = max(1, round(16 * step)), model.ngrams
    if ngrams:
        ngrams = replace(
            ngrams,
            values=(np.rint(ngrams.values / spacing) * spacing).clip(-127, 127).astype(np.int8),
            scales=_five_bit_mantissas(ngrams.scales),
            squared_norms=_five_bit_mantissas(ngrams.squared_norms),
        )
    return replace(with_piece_tables(model, coarse_pieces), weights=Weights(embeddings, dense), ngrams=ngrams)
