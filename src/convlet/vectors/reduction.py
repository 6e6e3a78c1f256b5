"""Pretrained vectors in fewer dimensions, or at another length."""

import numpy as np

from convlet.errors import SettingError
from convlet.text.piece_table import PieceTable
from convlet.text.pieces import Pieces
from convlet.vectors.table import WORD_NORM, table_of


def _on_main_axes(table: PieceTable, dimensions: int) -> PieceTable:
    vectors = table.vectors * table.scales[:, None]
    axes = np.linalg.eigh((vectors.T @ vectors).astype(np.float64)).eigenvectors[:, ::-1][:, :dimensions]
    return table_of(table.names, vectors @ axes.astype(np.float32), table.strengths, table.merges)


def reduced(pieces: Pieces, dimensions: int) -> Pieces:
    """Each source keeps its share of the dimensions: the directions in which its vectors are longest."""
    if dimensions == pieces.dimensions:
        return pieces
    shares = np.diff(pieces.columns * dimensions // pieces.dimensions)
    if dimensions > pieces.dimensions or not shares.all():
        fewest = -(-pieces.dimensions // np.diff(pieces.columns).min())
        raise SettingError(
            f"dimensions is {dimensions}, but the pretrained vectors have {pieces.dimensions}. "
            f"Give from {fewest} to {pieces.dimensions}, leave it out, or use random vectors."
        )
    return Pieces([_on_main_axes(table, share) for table, share in zip(pieces.tables, shares, strict=True)])


def at_length(pieces: Pieces, length: float) -> Pieces:
    if length == WORD_NORM:
        return pieces
    factor = np.float32(length / WORD_NORM)
    scaled = ({name: table.arrays[name] * factor for name in ("scales", "norm")} for table in pieces.tables)
    return Pieces([PieceTable(table.arrays | own) for table, own in zip(pieces.tables, scaled, strict=True)])
