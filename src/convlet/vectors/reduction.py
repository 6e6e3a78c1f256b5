"""Pretrained vectors can be reduced to fewer dimensions, or rescaled to another norm."""

import numpy as np

from convlet.errors import SettingError
from convlet.text.piece_table import PieceTable
from convlet.text.pieces import Pieces
from convlet.vectors.entries import WORD_NORM, table_of


def principal_axes(vectors: np.ndarray, count: int) -> np.ndarray:
    """Return the top `count` right singular vectors, shape (dimensions, count). `vectors` are not centred."""
    return np.linalg.eigh((vectors.T @ vectors).astype(np.float64)).eigenvectors[:, ::-1][:, :count]


def principal_components(vectors: np.ndarray, count: int) -> np.ndarray:
    """Project `vectors`, shape (rows, dimensions), onto their top `count` principal axes."""
    return vectors @ principal_axes(vectors, count).astype(np.float32)


def _project(table: PieceTable, dimensions: int) -> PieceTable:
    vectors = principal_components(table.vectors * table.scales[:, None], dimensions)
    return table_of(table.names, vectors, table.strengths, table.splitting)


def reduced(pieces: Pieces, dimensions: int) -> Pieces:
    """Project each source onto its top singular vectors. The sources divide `dimensions` in proportion to their own."""
    if dimensions == pieces.dimensions:
        return pieces
    sizes = np.diff(pieces.columns * dimensions // pieces.dimensions)
    if dimensions > pieces.dimensions or not sizes.all():
        min_dimensions = -(-pieces.dimensions // np.diff(pieces.columns).min())
        raise SettingError(
            f"dimensions is {dimensions}, but the pretrained vectors have {pieces.dimensions}. "
            f"Give from {min_dimensions} to {pieces.dimensions}, leave it out, or use random vectors."
        )
    return Pieces([_project(table, size) for table, size in zip(pieces.tables, sizes, strict=True)])


def with_norm(pieces: Pieces, length: float) -> Pieces:
    """Return the pieces with their vectors rescaled to the norm `length`."""
    if length == WORD_NORM:
        return pieces
    factor = np.float32(length / WORD_NORM)
    scaled = (
        {name: table.arrays[name] * factor for name in {"scales", "norm"} & set(table.arrays)}
        for table in pieces.tables
    )
    return Pieces([PieceTable(table.arrays | rescaled) for table, rescaled in zip(pieces.tables, scaled, strict=True)])
