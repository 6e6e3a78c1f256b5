"""Texts from a column of Arrow, polars or pandas, without a Python string for each."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from convlet.text.strings import EncodedTexts, as_list

_MIN_ROWS = 200  # Fewer are made into strings sooner than Arrow can hand them over.


def encoded_texts(column: Any) -> EncodedTexts:
    """Return the texts of an Arrow array of strings that has no nulls."""
    import pyarrow as pa

    column = column if pa.types.is_string(column.type) else column.cast(pa.large_string())
    _, offsets, data = column.buffers()
    offsets = np.frombuffer(offsets or bytes(8), np.int32 if pa.types.is_string(column.type) else np.int64)
    offsets = offsets[column.offset : column.offset + len(column) + 1].astype(np.int64)
    return EncodedTexts(data or b"", offsets[:-1], offsets[1:])


def as_texts(column: Any, blank_nulls: bool = False) -> Sequence[Any]:
    """Return a user's column as the tokeniser reads it most quickly. Its items are not yet checked."""
    if type(column) is list or type(column) is EncodedTexts:
        return column
    dtype = getattr(column, "dtype", getattr(column, "type", None))
    is_arrow = hasattr(column, "__arrow_c_stream__") or hasattr(column, "__arrow_c_array__")
    is_arrow &= str(dtype).lower().startswith(("str", "large_string")) and getattr(dtype, "storage", "") != "python"
    if is_arrow and len(column) >= _MIN_ROWS:
        import pyarrow as pa

        chunks = pa.chunked_array(column if hasattr(column, "__arrow_c_stream__") else [column])
        if blank_nulls and chunks.null_count and not pa.types.is_struct(chunks.type):
            chunks = chunks.cast(pa.large_string()).fill_null("")
        if not chunks.null_count and not pa.types.is_struct(chunks.type):
            is_whole = chunks.num_chunks == 1
            return encoded_texts(chunks.chunk(0) if is_whole else chunks.cast(pa.large_string()).combine_chunks())
    return as_list(column, "texts")


def as_encoded(texts: Sequence[str]) -> EncodedTexts:
    """This raises `UnicodeEncodeError` for a lone surrogate."""
    if isinstance(texts, EncodedTexts):
        return texts
    import pyarrow as pa

    return encoded_texts(pa.array(texts, pa.large_string()))
