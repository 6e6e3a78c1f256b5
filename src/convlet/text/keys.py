"""64-bit keys of strings, and the hash table that kernels look them up in. Model files depend on these exact keys."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from convlet.kernels.jit import kernel, opaque, prefetch
from convlet.support.arrays import require, table_empty
from convlet.text.buckets import ABSENT, FURTHER, POSITIONS, SLOTS, answer, compared, write_answers
from convlet.text.strings import code_points, lengths_of

EMPTY_KEY = np.uint64(0x243F6A8885A308D3)
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)
_LOW = np.uint64(POSITIONS)
_FREE, _SPILLS = np.uint64(ABSENT & POSITIONS), np.uint64(FURTHER & POSITIONS)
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
def _bucket(table: np.ndarray, key: np.uint64) -> int:
    """A key's low bits are poorly mixed, but they tell apart the keys that a slot cannot."""
    return np.int64(key ^ key >> _HALF) & len(table) - 1  # type: ignore[return-value]


@kernel
def _address(table: np.ndarray, bucket: int) -> int:
    return np.int64(table.ctypes.data) + bucket * 8 * SLOTS  # type: ignore[return-value]


@kernel
def find(table: np.ndarray, key: np.uint64) -> int:
    """The position that `key` had when the table was built, or -1."""
    bucket = _bucket(table, key)
    while True:
        position = answer((compared(_address(table, bucket), key),))
        if position != FURTHER:
            return position
        bucket = (bucket + 1) & (len(table) - 1)


@kernel
def _two(table: np.ndarray, keys: np.ndarray, buckets: np.ndarray, first: int) -> tuple[Any, Any]:
    one, two = np.uint64(first), np.uint64(first + 1)
    return compared(_address(table, buckets[one]), keys[one]), compared(_address(table, buckets[two]), keys[two])


@kernel
def find_each(table: np.ndarray, keys: np.ndarray, positions: np.ndarray) -> None:
    """Eight at a time, which share most of the instructions. Until then, `positions` has their buckets."""
    grouped = len(keys) // 8 * 8
    for index in range(len(keys)):
        positions[index] = _bucket(table, keys[index])
    for index in range(min(_AHEAD, len(keys))):
        prefetch(opaque(_address(table, positions[index])))
    for at in range(0, grouped, 8):
        ahead = min(at + _AHEAD, len(keys) - 8)
        for index in range(8):
            prefetch(_address(table, positions[np.uint64(ahead + index)]))
        four = _two(table, keys, positions, at) + _two(table, keys, positions, at + 2)
        eight = four + _two(table, keys, positions, at + 4) + _two(table, keys, positions, at + 6)
        if write_answers(eight, np.int64(positions.ctypes.data) + 4 * at):
            for index in range(at, opaque(at + 8)):
                if positions[index] == FURTHER:
                    positions[index] = find(table, keys[index])
    for index in range(grouped, len(keys)):
        positions[index] = find(table, keys[index])


def find_all(table: np.ndarray, keys: np.ndarray) -> np.ndarray:
    positions = np.empty(keys.shape, np.int32)
    find_each(table, keys.ravel(), positions.ravel())
    return positions


@kernel
def _fill_table(keys: np.ndarray, table: np.ndarray) -> None:
    for position, key in enumerate(keys):
        bucket, slot = _bucket(table, key), 0
        while table[bucket, slot] != _FREE and (table[bucket, slot] ^ key) > _LOW:
            slot += 1
            if slot == SLOTS - 1:
                table[bucket, slot] = _SPILLS
                bucket, slot = (bucket + 1) & (len(table) - 1), 0
        table[bucket, slot] = key & ~_LOW | np.uint64(position)


def key_table(keys: np.ndarray) -> np.ndarray:
    """A table for `find`, with at most three keys in a bucket on average."""
    require(len(keys) < _SPILLS, "it has too many words or n-grams")
    table = table_empty((1 << (len(keys) // 3).bit_length(), SLOTS), np.uint64)
    table.fill(_FREE)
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
        slot = np.int64(key >> _HALF) & mask  # A product's high bits are its well-mixed ones.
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
