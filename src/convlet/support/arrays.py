"""Helpers for flat arrays with offsets, and for the arrays of a model file."""

import math
from collections.abc import Hashable, Iterable, Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from convlet.errors import ModelFileError
from convlet.support.jit import float_kernel, kernel

Arrays = Mapping[str, np.ndarray]

_HUGE_PAGE = 2**21


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    """Item i of a flat array owns `offsets[i]:offsets[i + 1]`."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def runs_from(starts: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`lengths[i]` whole numbers from each `starts[i]`, end to end, and their offsets."""
    offsets = offsets_of(lengths)
    return (starts - offsets[:-1]).repeat(lengths) + np.arange(offsets[-1]), offsets


def select_ragged(values: np.ndarray, offsets: np.ndarray, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The values and offsets of the chosen items, in the order given."""
    places, chosen = runs_from(offsets[items], offsets[items + 1] - offsets[items])
    return values[places], chosen


def cut_by_cost(costs: np.ndarray, budget: int) -> list[slice]:
    """Cut a run of items into slices of about `budget` each. An item is never split."""
    totals = np.cumsum(costs)
    cuts = np.searchsorted(totals, np.arange(budget, totals[-1] if len(totals) else 0, budget)) + 1
    return [slice(*pair) for pair in pairwise(sorted({0, *cuts.tolist(), len(costs)}))]


def commonest(counts: np.ndarray, most: int) -> np.ndarray:
    order = np.argsort(-counts, kind="stable")[:most]
    return order[counts[order] > 0]


def first_equals(items: Iterable[Hashable]) -> np.ndarray:
    """For each item, the place of the first that equals it. Only their 64-bit hashes are held."""
    hashes = items if isinstance(items, np.ndarray) else np.fromiter(map(hash, items), np.int64)
    _, firsts, numbers = np.unique(hashes, return_index=True, return_inverse=True)
    return firsts[numbers]


def round_up(size: Any, multiple: int) -> Any:
    return -(-size // multiple) * multiple


def aligned_empty(shape: tuple[int, ...], dtype: Any, boundary: int = 64) -> np.ndarray:
    """An array that starts on a cache line, which NumPy does not promise."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    space = np.empty(size + boundary, np.uint8)
    start = -space.ctypes.data % boundary
    return space[start : start + size].view(dtype).reshape(shape)


def table_empty(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """For a lasting array that is read at random. Finding a row's page can take longer than fetching the row, so a
    large one starts on a huge page. On Linux, NumPy asks for those from 4 MB on."""
    if (size := math.prod(shape) * np.dtype(dtype).itemsize) < _HUGE_PAGE // 8:
        return aligned_empty(shape, dtype)
    return aligned_empty((round_up(size, _HUGE_PAGE),), np.uint8, _HUGE_PAGE)[:size].view(dtype).reshape(shape)


def as_table(*parts: np.ndarray) -> np.ndarray:
    """A copy of the parts, one under another, in `table_empty`'s memory."""
    return np.concatenate(parts, out=table_empty((sum(map(len, parts)), *parts[0].shape[1:]), parts[0].dtype))


@float_kernel
def add_scaled(total: np.ndarray, row: np.ndarray, factor: np.float32) -> None:
    for index in range(len(total)):
        total[index] += factor * np.float32(row[index])


@float_kernel
def _row_products(left: np.ndarray, lefts: np.ndarray, right: np.ndarray, rights: np.ndarray, out: np.ndarray) -> None:
    for index in range(len(out)):
        first, second, total = left[lefts[index]], right[rights[index]], np.float32(0)
        for axis in range(len(second)):
            total += np.float32(first[axis]) * second[axis]
        out[index] = total


def row_products(left: np.ndarray, lefts: np.ndarray, right: np.ndarray, rights: np.ndarray) -> np.ndarray:
    """`left[lefts[i]] @ right[rights[i]]` for each i, without copying the rows."""
    _row_products(left, lefts, right, rights, out := np.empty(len(lefts), np.float32))
    return out


@kernel
def to_int8(value: np.float32) -> np.int8:
    return np.int8(np.int32(np.rint(min(max(value, np.float32(-127)), np.float32(127)))))


@kernel
def _quantise(matrix: np.ndarray, values: np.ndarray, scales: np.ndarray) -> None:
    for index in range(len(matrix)):
        row, out, bits, peak = matrix[index], values[index], matrix[index].view(np.int32), np.int32(0)
        # Without their signs, floats sort as their bits do. That vectorises, and keeps a NaN.
        for axis in range(len(row)):
            peak = max(peak, np.int32(bits[axis] & 0x7FFFFFFF))
        scales.view(np.int32)[index] = peak
        scales[index] /= np.float32(127)
        gain = np.float32(1) / max(scales[index], np.float32(1e-30))
        for axis in range(len(row)):
            out[axis] = to_int8(row[axis] * gain)


def quantise(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return int8 values and one float32 scale per row, whose product is close to `matrix`."""
    values, scales = np.empty(matrix.shape, np.int8), np.empty(len(matrix), np.float32)
    _quantise(np.ascontiguousarray(matrix, np.float32), values, scales)
    return values, scales


def pack_strings(strings: Iterable[str]) -> np.ndarray:
    """Store strings that hold no line feed as one byte array."""
    return np.frombuffer("".join(f"{string}\n" for string in strings).encode(), np.uint8)


def unpack_strings(arrays: Arrays, name: str) -> list[str]:
    return checked(arrays, name, np.uint8, None).tobytes().decode().split("\n")[:-1]


def checked(arrays: Arrays, name: str, dtype: Any, *shape: int | None) -> np.ndarray:
    """A model's array, with None for an axis of any size. Kernels check no bounds, so all come through here."""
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


def require(condition: Any, fault: str) -> None:
    """Refuse a model whose parts do not fit together."""
    if not condition:
        raise ModelFileError(fault)
