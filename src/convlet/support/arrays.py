"""These helpers handle ragged arrays, aligned memory and the arrays of a model file.

A ragged array is flat values plus offsets: item i has `values[offsets[i]:offsets[i + 1]]`.
"""

import math
from collections.abc import Hashable, Iterable, Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from convlet.errors import ModelFileError

Arrays = Mapping[str, np.ndarray]

_HUGE_PAGE = 2**21
_TABLE_SLACK = 256  # Bytes.


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    """Return the offsets, shape (n_items + 1,), of items with these lengths."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def ragged_ranges(starts: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the ragged array whose item i is `range(starts[i], starts[i] + lengths[i])`."""
    offsets = offsets_of(lengths)
    return (starts - offsets[:-1]).repeat(lengths) + np.arange(offsets[-1]), offsets


def select_ragged(values: np.ndarray, offsets: np.ndarray, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the values and offsets of the chosen items, in the order given."""
    indices, selected_offsets = ragged_ranges(offsets[items], offsets[items + 1] - offsets[items])
    return values[indices], selected_offsets


def cut_by_cost(costs: np.ndarray, budget: int) -> list[slice]:
    """Cut a sequence of items into slices that cost about `budget` each. An item is never split."""
    totals = np.cumsum(costs)
    cuts = np.searchsorted(totals, np.arange(budget, totals[-1] if len(totals) else 0, budget)) + 1
    return [slice(*pair) for pair in pairwise(sorted({0, *cuts.tolist(), len(costs)}))]


def commonest(counts: np.ndarray, limit: int) -> np.ndarray:
    """Return the indices of the `limit` largest counts that are not zero, from the largest."""
    order = np.argsort(-counts, kind="stable")[:limit]
    return order[counts[order] > 0]


def first_occurrences(items: Iterable[Hashable]) -> np.ndarray:
    """Return for each item the index of the first that equals it. Only their 64-bit hashes are kept in memory."""
    hashes = items if isinstance(items, np.ndarray) else np.fromiter(map(hash, items), np.int64)
    _, first_indices, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    return first_indices[inverse]


def round_up(size: Any, multiple: int) -> Any:
    return -(-size // multiple) * multiple


def aligned_empty(shape: tuple[int, ...], dtype: Any, boundary: int = 64) -> np.ndarray:
    """Return an array that starts on a cache line, which NumPy does not promise."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.empty(size + boundary, np.uint8)
    start = -buffer.ctypes.data % boundary
    return buffer[start : start + size].view(dtype).reshape(shape)


def table_empty(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """Return an array for a lookup table, which lives long and is read at random.

    Finding a row's page can take longer than fetching the row, so a large table starts on a huge page. On Linux,
    NumPy asks for those from 4 MB on. Zeros follow the table, so that a SIMD load from its last row needs no mask.
    """
    size = math.prod(shape) * np.dtype(dtype).itemsize
    boundary = 64 if size < _HUGE_PAGE // 8 else _HUGE_PAGE
    buffer = aligned_empty((round_up(size + _TABLE_SLACK, boundary),), np.uint8, boundary)
    buffer[size : size + _TABLE_SLACK] = 0
    return buffer[:size].view(dtype).reshape(shape)


def as_table(*parts: np.ndarray) -> np.ndarray:
    """Concatenate the parts into memory from `table_empty`."""
    return np.concatenate(parts, out=table_empty((sum(map(len, parts)), *parts[0].shape[1:]), parts[0].dtype))


def pack_strings(strings: Iterable[str]) -> np.ndarray:
    """Store strings that hold no line feed as one byte array."""
    return np.frombuffer("".join(f"{string}\n" for string in strings).encode(), np.uint8)


def unpack_strings(arrays: Arrays, name: str) -> list[str]:
    return checked(arrays, name, np.uint8, None).tobytes().decode().split("\n")[:-1]


def checked(arrays: Arrays, name: str, dtype: Any, *shape: int | None) -> np.ndarray:
    """Return a model's array if it has this dtype and shape, in which None is an axis of any size.

    Kernels check no bounds, so every array of a model file comes through here.
    """
    require(name in arrays, f"the array {name!r} is missing")
    array = arrays[name]
    fits = array.ndim == len(shape) and all(size in (None, got) for size, got in zip(shape, array.shape, strict=True))
    require(
        fits and array.dtype == dtype,
        f"the array {name!r} is {array.dtype}{array.shape} where {np.dtype(dtype)}{shape} is needed",
    )
    require(array.dtype.kind != "f" or np.isfinite(array).all(), f"the array {name!r} holds NaN or infinity")
    # numba compiles once more for a read-only or strided array.
    return np.require(array, requirements=("C", "A", "W"))


def require(condition: Any, problem: str) -> None:
    """Refuse a model whose parts do not fit together."""
    if not condition:
        raise ModelFileError(problem)


def row_norms(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->i", vectors, vectors)).clip(1e-30)


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    return vectors / row_norms(vectors)[:, None]
