"""Copying texts into the tokeniser's buffer of code points: from Python's strings, or from UTF-8.

Text i gets `codes[starts[i]:starts[i + 1] - 1]`, and a space after it. Both kernels take texts until the buffer holds
`enough` code points or the next text does not fit, and return how many they took.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from convlet.kernels.integer_simd import trailing_zeros, where_any_set
from convlet.kernels.jit import kernel, kernel_with_gil, select
from convlet.kernels.simd import INT32, call
from convlet.kernels.simd_memory import load_integers, store_unmasked

_SPACE = ord(" ")
_STEP = 32  # Bytes at a time. The buffer needs as many spare items after its `capacity`.
_LAST_CODE_POINT = 0x10FFFF
_POINTER, _SIZE = ir.IntType(8).as_pointer(), ir.IntType(64)
# By a byte's high four bits: which of its bits belong to the code point.
_PAYLOAD = np.array([0x7F] * 8 + [0x3F] * 4 + [0x1F] * 2 + [0x0F, 0x07], np.int64)


@intrinsic
def _copy_item(typing: Any, texts: Any, index: Any, target: Any, room: Any) -> Any:
    """Copy a list's item to the address `target` and return its length, or -1 if it is no string or longer than `room`.

    `texts` is the list's `id`. These functions are in Python's stable ABI, and check types and bounds.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        texts, index, target, room = arguments
        item = call(builder, "PyList_GetItem", _POINTER, texts := builder.inttoptr(texts, _POINTER), index)
        # Another thread may have shortened the list. It then stands in for the item, and is no string.
        item = builder.select(cgutils.is_null(builder, item), texts, item)
        length = call(builder, "PyUnicode_GetLength", _SIZE, item)
        fits = builder.icmp_unsigned("<=", length, room)
        with builder.if_else(fits, likely=True) as (then, otherwise):
            with then:
                call(builder, "PyUnicode_AsUCS4", _POINTER, item, builder.inttoptr(target, _POINTER), room, INT32(0))
            with otherwise:
                call(builder, "PyErr_Clear", ir.VoidType())
        return builder.select(fits, length, _SIZE(-1))

    return types.int64(*[types.int64] * 4), generate


@kernel_with_gil
def copy_strings(codes: np.ndarray, starts: np.ndarray, capacity: int, enough: int, texts: int, n_texts: int) -> int:
    """`texts` is the `id` of a list. Reading it here saves joining and encoding its strings in Python."""
    size = 0
    for text in range(n_texts):
        if size >= min(enough, capacity):
            return text
        length = _copy_item(texts, text, np.int64(codes.ctypes.data) + 4 * size, capacity - size - 1)
        if length < 0:
            return text
        codes[size + length] = _SPACE
        starts[text + 1] = size = size + length + 1
    return n_texts


@kernel
def _widen_ascii(data: np.ndarray, start: int, end: int, codes: np.ndarray) -> int:
    """Copy the ASCII bytes at the start to code points, and return their number. This writes up to `_STEP` more."""
    if end + _STEP > len(data):
        return 0
    for offset in range(0, end - start, _STEP):
        block = load_integers(data, (start + offset,), _STEP)
        store_unmasked(codes, (offset,), block)
        others = where_any_set(block, 0x80)
        if others:
            return min(offset + trailing_zeros(others), end - start)
    return end - start


@kernel
def _decode(data: np.ndarray, codes: np.ndarray) -> int:
    """Decode UTF-8 without a branch, and return the number of code points. Invalid bytes give wrong but valid ones."""
    count = code = 0
    for byte in data:
        continues = byte & 0xC0 == 0x80
        code = select(continues, code << 6, 0) | byte & _PAYLOAD[np.uint64(byte >> 4)]
        count += not continues
        codes[np.uint64(max(count - 1, 0))] = min(np.uint64(code), np.uint64(_LAST_CODE_POINT))
    return count


@kernel
def decode_texts(
    codes: np.ndarray,
    starts: np.ndarray,
    capacity: int,
    enough: int,
    data: np.ndarray,
    byte_starts: np.ndarray,
    byte_ends: np.ndarray,
) -> int:
    size = 0
    for text in range(len(byte_starts)):
        start, end = byte_starts[text], byte_ends[text]
        if size >= enough or size + end - start >= capacity:
            return text
        n_ascii = _widen_ascii(data, start, end, codes[size:])
        size += n_ascii + _decode(data[start + n_ascii : end], codes[size + n_ascii :]) + 1
        codes[size - 1], starts[text + 1] = _SPACE, size
    return len(byte_starts)
