"""A key is a string's 64-bit hash, and kernels look keys up in a hash table. Model files depend on these exact keys.

A bucket of the table is one cache line: the high halves of up to seven keys, and then their values. It is searched with
SIMD, because a processor cannot guess which slot will match. The eighth value is what any other key gets.
"""

from collections.abc import Sequence

import numpy as np

from convlet.kernels.integer_simd import trailing_zeros, where_equal
from convlet.kernels.jit import kernel, opaque, prefetch
from convlet.kernels.simd_memory import load_integers
from convlet.support.arrays import require, table_empty
from convlet.text.strings import code_points, lengths_of

EMPTY_KEY = np.uint64(0x243F6A8885A308D3)
MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)
_SLOTS, _BUCKET_SIZE = 8, 16
_LAST_SLOT = np.uint64(1 << _SLOTS - 1)
_ABSENT, _OVERFLOW = -1, -2  # The latter says that some keys went on to the next bucket.
_MAX_KEYS = 2**26
_PREFETCH_DISTANCE = 64  # A large table's cache line takes about as long to arrive as so many lookups.


@kernel
def extend_key(key: np.uint64, letter: int | np.integer) -> np.uint64:
    """Return the key of a string that is one letter longer."""
    return (key ^ np.uint64(letter)) * MULTIPLIER


@kernel
def pair_key(first: np.uint64, second: np.uint64) -> np.uint64:
    """Return the key of a bigram."""
    return extend_key(extend_key(first, first >> _HALF), second)


@kernel
def key_of(letters: np.ndarray, start: int, end: int) -> np.uint64:
    key = EMPTY_KEY
    for position in range(start, end):
        key = extend_key(key, opaque(letters[position]))
    return key


@kernel
def _first_bucket(table: np.ndarray, key: np.uint64) -> int:
    """Return where a key's bucket starts. The low half is poorly mixed, but tells apart keys that a slot cannot."""
    fraction, n_buckets = np.uint32(key ^ key >> _HALF), np.uint32(len(table) // _BUCKET_SIZE)
    return _BUCKET_SIZE * np.int64(np.uint64(fraction) * np.uint64(n_buckets) >> _HALF)  # type: ignore[return-value]


@kernel
def _next_bucket(table: np.ndarray, bucket: int) -> int:
    return bucket + _BUCKET_SIZE if bucket + _BUCKET_SIZE < len(table) else 0


@kernel
def _search(table: np.ndarray, bucket: int, key: np.uint64) -> int:
    matches = where_equal(load_integers(table, (bucket,), _SLOTS), key >> _HALF)
    return table[np.uint64(bucket + _SLOTS + trailing_zeros(matches | _LAST_SLOT))]


@kernel
def _find_from(table: np.ndarray, bucket: int, key: np.uint64) -> int:
    value = _search(table, bucket, key)
    while value == _OVERFLOW:
        bucket = _next_bucket(table, bucket)
        value = _search(table, bucket, key)
    return value


@kernel
def find(table: np.ndarray, key: np.uint64) -> int:
    """Return the value of `key`, or -1."""
    return _find_from(table, _first_bucket(table, key), key)


@kernel
def find_each(table: np.ndarray, keys: np.ndarray, values: np.ndarray) -> None:
    """Write `find` of each key to `values`, which holds their buckets meanwhile, for prefetching."""
    for index in range(len(keys)):
        values[index] = _first_bucket(table, keys[index])
    address = np.int64(table.ctypes.data)
    for index in range(-_PREFETCH_DISTANCE, len(keys)):
        if index + _PREFETCH_DISTANCE < len(keys):
            prefetch(address + 4 * values[np.uint64(index + _PREFETCH_DISTANCE)])
        if index >= 0:
            values[np.uint64(index)] = _find_from(table, opaque(values[np.uint64(index)]), keys[np.uint64(index)])


def find_all(table: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Return `find` of each key, in the shape of `keys`."""
    indices = np.empty(keys.shape, np.int32)
    find_each(table, keys.ravel(), indices.ravel())
    return indices


@kernel
def _fill_table(keys: np.ndarray, values: np.ndarray, table: np.ndarray) -> None:
    for index, key in enumerate(keys):
        bucket, slot, high_half = _first_bucket(table, key), 0, np.int32(key >> _HALF)
        while table[bucket + _SLOTS + slot] != _ABSENT and table[bucket + slot] != high_half:
            slot += 1
            if slot == _SLOTS - 1:
                table[bucket + _SLOTS + slot] = _OVERFLOW
                bucket, slot = _next_bucket(table, bucket), 0
        table[bucket + slot], table[bucket + _SLOTS + slot] = high_half, values[index]


def key_table(keys: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
    """Build a table for `find`, with three keys in a bucket on average.

    The `values` may not be negative, and are by default the keys' indices. Of equal keys, the last one counts.
    """
    require(len(keys) < _MAX_KEYS, "it has too many words or n-grams")
    table = table_empty((_BUCKET_SIZE * (len(keys) // 3 + 1),), np.int32)
    table.fill(_ABSENT)
    values = np.arange(len(keys)) if values is None else values
    _fill_table(np.ascontiguousarray(keys), np.ascontiguousarray(values, np.int32), table)
    return table


@kernel
def _fill_keys(letters: np.ndarray, lengths: np.ndarray, keys: np.ndarray) -> None:
    start = 0
    for index, length in enumerate(lengths):
        keys[index] = key_of(letters, start, start + length)
        start += length


def keys_of(strings: Sequence[str]) -> np.ndarray:
    keys = np.empty(len(strings), np.uint64)
    _fill_keys(code_points(strings), lengths_of(strings), keys)
    return keys


@kernel
def _fill_prefix_keys(letters: np.ndarray, lengths: np.ndarray, min_size: int, keys: np.ndarray) -> None:
    start = count = 0
    for length in lengths:
        key = EMPTY_KEY
        for size in range(1, length + 1):
            key = extend_key(key, letters[start + size - 1])
            if size >= min_size:
                keys[count] = key
                count += 1
        start += length


def prefix_keys(strings: Sequence[str], min_size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the keys of each string's prefixes, from `min_size` letters to the whole, and each one's string."""
    lengths = lengths_of(strings)
    owners = np.arange(len(strings), dtype=np.int32).repeat((lengths - min_size + 1).clip(0))
    _fill_prefix_keys(code_points(strings), lengths, min_size, keys := np.empty(len(owners), np.uint64))
    return keys, owners


@kernel
def _number_distinct(keys: np.ndarray, slots: np.ndarray, first_indices: np.ndarray, inverse: np.ndarray) -> int:
    mask, count = len(slots) - 1, 0
    for index, key in enumerate(keys):
        slot = np.int64(key >> _HALF) & mask  # A product's high bits are its well-mixed ones.
        while slots[slot] and keys[first_indices[slots[slot] - 1]] != key:
            slot = (slot + 1) & mask
        if not slots[slot]:
            first_indices[count] = index
            slots[slot] = count = count + 1
        inverse[index] = slots[slot] - 1
    return count


def factorise(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the first index of each distinct key, and the inverse indices.

    This is like `np.unique`, but in linear time and in order of appearance.
    """
    first_indices, inverse = np.empty(len(keys), np.int64), np.empty(len(keys), np.int32)
    count = _number_distinct(keys, np.zeros(1 << (2 * len(keys)).bit_length(), np.int32), first_indices, inverse)
    return first_indices[:count], inverse
