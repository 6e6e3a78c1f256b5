"""A small model's arrays as one compressed array."""

import lzma

import numpy as np
import safetensors.numpy

from convlet.support.arrays import Arrays, checked, require

MAX_UNPACKED_BYTES = 1_000_000_000


def _regrouped(array: np.ndarray, into_planes: bool) -> np.ndarray:
    """Put all first bytes of the numbers first, then all second ones, and so on, or undo that. This compresses well."""
    shape = (-1, array.itemsize) if into_planes else (array.itemsize, -1)
    data = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    return data.reshape(shape).T.ravel().copy().view(array.dtype).reshape(array.shape) if array.size else array


def packed(arrays: Arrays) -> dict[str, np.ndarray]:
    data = safetensors.numpy.save({name: _regrouped(array, True) for name, array in arrays.items()})
    filters = [{"id": lzma.FILTER_LZMA2, "preset": 4, "lc": 1, "pb": 0}]
    return {"packed": np.frombuffer(lzma.compress(data, filters=filters), np.uint8)}


def unpacked(arrays: Arrays) -> dict[str, np.ndarray]:
    reader = lzma.LZMADecompressor(memlimit=2**27)
    data = reader.decompress(checked(arrays, "packed", np.uint8, None).tobytes(), MAX_UNPACKED_BYTES)
    require(reader.eof, f"its arrays are cut short, or unpack to over {MAX_UNPACKED_BYTES:,} bytes")
    return {name: _regrouped(array, False) for name, array in safetensors.numpy.load(data).items()}
