"""64-bit keys of strings, and the hash table that kernels look them up in. Model files depend on these exact keys."""

from collections.abc import Sequence

import numpy as np

from convlet.support.arrays import require, table_empty
from convlet.support.jit import kernel, opaque, prefetch
from convlet.support.whole_lanes import least_difference
from convlet.text.strings import code_points, lengths_of

EMPTY_KEY = np.uint64(0x243F6A8885A308D3)
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)
_BUCKET = 8  # Slots, which are one cache line.
_POSITION_BITS = np.uint64(26)
_POSITIONS = np.uint64(2**26 - 1)
_AHEAD = 64  # Keys. A large table's line takes about that long to arrive.


@kernel
def extend_key(key: np.uint64, letter: int | np.integer) -> np.uint64:
    """The key of a string that is one letter longer."""
    return (key ^ np.uint64(letter)) * _MIXER


@kernel
def pair_key(first: np.uint64, second: np.uint64) -> np.uint64:
    """The key of two words in a row."""
    return extend_key(extend_key(first, first >> _HALF), second)


@kernel
def key_of(letters: np.ndarray, start: int, end: int) -> np.uint64:
    key = EMPTY_KEY
    for position in range(start, end):
        key = extend_key(key, opaque(letters[position]))
    return key


@kernel
def first_slot(key: np.uint64, mask: int) -> int:
    """Where the search for `key` starts. A product's high bits are its well-mixed ones."""
    return np.int64(key >> _HALF) & mask  # type: ignore[return-value]


@kernel
def _bucket(table: np.ndarray, key: np.uint64) -> np.uint64:
    return np.uint64(first_slot(extend_key(key, key >> _HALF), len(table) - 1))


@kernel
def _mark(key: np.uint64) -> np.uint64:
    """What a slot keeps of a key. It is never 0, which is an empty slot."""
    return key & ~_POSITIONS | _POSITIONS + np.uint64(1)


@kernel
def _address(table: np.ndarray, bucket: np.uint64) -> np.uint64:
    return table.ctypes.data + bucket * np.uint64(8 * _BUCKET)


@kernel
def expect(table: np.ndarray, key: np.uint64) -> None:
    """Make a coming `find` quicker."""
    prefetch(opaque(_address(table, _bucket(table, key))))


@kernel
def find(table: np.ndarray, key: np.uint64) -> int:
    """The position that `key` had when the table was built, or -1.

    A whole bucket is compared at once, because a processor cannot guess which slot will match, or whether any will.
    """
    bucket, mark = _bucket(table, key), _mark(key)
    while True:
        least = least_difference(_address(table, bucket), mark)
        position = np.int64(least) & opaque(np.int64(least >> _POSITION_BITS) - 1) >> 63
        if opaque(np.int64(table[bucket, _BUCKET - 1] == 0) | position):
            return position - 1
        bucket = np.uint64((np.int64(bucket) + 1) & (len(table) - 1))


@kernel
def find_each(table: np.ndarray, keys: np.ndarray, positions: np.ndarray) -> None:
    for index in range(min(_AHEAD, len(keys))):
        expect(table, keys[index])
    for index in range(len(keys)):
        expect(table, keys[np.uint64(min(index + _AHEAD, len(keys) - 1))])
        positions[index] = find(table, keys[index])


def find_all(table: np.ndarray, keys: np.ndarray) -> np.ndarray:
    positions = np.empty(keys.shape, np.int32)
    find_each(table, keys.ravel(), positions.ravel())
    return positions


@kernel
def _fill_table(keys: np.ndarray, table: np.ndarray) -> None:
    for position, key in enumerate(keys):
        bucket, slot, mark = np.int64(_bucket(table, key)), 0, _mark(key)
        while table[bucket, slot] != 0 and table[bucket, slot] & ~_POSITIONS != mark:
            bucket, slot = (bucket + (slot + 1) // _BUCKET) & (len(table) - 1), (slot + 1) % _BUCKET
        table[bucket, slot] = mark | np.uint64(position + 1)


def key_table(keys: np.ndarray) -> np.ndarray:
    """A table for `find`. A slot has a key's high bits and its position + 1, and a bucket at most three on average."""
    require(len(keys) < _POSITIONS, "it has too many words or n-grams")
    table = table_empty((1 << (len(keys) // 3).bit_length(), _BUCKET), np.uint64)
    table.fill(0)
    _fill_table(keys, table)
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
def _number_distinct(keys: np.ndarray, slots: np.ndarray, firsts: np.ndarray, numbers: np.ndarray) -> int:
    mask, count = len(slots) - 1, 0
    for position, key in enumerate(keys):
        slot = first_slot(key, mask)
        while slots[slot] and keys[firsts[slots[slot] - 1]] != key:
            slot = (slot + 1) & mask
        if not slots[slot]:
            firsts[count] = position
            slots[slot] = count = count + 1
        numbers[position] = slots[slot] - 1
    return count


def number_distinct(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each distinct key first occurs, in order, and the number of every key among those."""
    firsts, numbers = np.empty(len(keys), np.int64), np.empty(len(keys), np.int32)
    count = _number_distinct(keys, np.zeros(1 << (2 * len(keys)).bit_length(), np.int32), firsts, numbers)
    return firsts[:count], numbers
