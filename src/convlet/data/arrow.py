"""Texts from an Arrow column, without a Python string for each."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from convlet.data.cells import Cells


def decode_column(column: Any) -> Sequence[str]:
    """Decode a column that has no nulls. Invalid UTF-8, which Spark allows, becomes U+FFFD as it does there."""
    column = column.cast("large_binary")
    if not len(column):
        return []
    _, offsets, data = column.buffers()
    offsets = np.frombuffer(offsets, np.int64)[column.offset : column.offset + len(column) + 1]
    try:
        column.cast("large_string")
    except ValueError:
        return [text.decode(errors="replace") for text in column.to_pylist()]
    return Cells(memoryview(data or b"").toreadonly(), offsets[:-1], offsets[1:]).joined()  # type: ignore[arg-type]
