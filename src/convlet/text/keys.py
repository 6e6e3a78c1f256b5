"""64-bit keys of strings, and the hash table that kernels look them up in. Model files depend on these exact keys."""

from collections.abc import Sequence

import numpy as np

from convlet.support.jit import kernel, prefetch_row
from convlet.text.strings import code_points, lengths_of

EMPTY_KEY = np.uint64(0x243F6A8885A308D3)
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)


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
        key = extend_key(key, letters[position])
    return key


@kernel
def first_slot(key: np.uint64, mask: int) -> int:
    """Where the search for `key` starts. A product's high bits are its well-mixed ones."""
    return np.int64(key >> _HALF) & mask  # type: ignore[return-value]


@kernel
def expect(table: np.ndarray, key: np.uint64) -> None:
    """Make a coming `find` quicker."""
    prefetch_row(table, first_slot(key, len(table) - 1))


@kernel
def find(table: np.ndarray, key: np.uint64) -> int:
    """The position that `key` had when the table was built, or -1."""
    mask = len(table) - 1
    slot = first_slot(key, mask)
    while table[slot, 0] != key and table[slot, 1] != 0:
        slot = (slot + 1) & mask
    return np.int64(table[slot, 1]) - 1  # type: ignore[return-value]


@kernel
def _find_all(table: np.ndarray, keys: np.ndarray, positions: np.ndarray) -> None:
    for index, key in enumerate(keys):
        positions[index] = find(table, key)


def find_all(table: np.ndarray, keys: np.ndarray) -> np.ndarray:
    positions = np.empty(keys.shape, np.int32)
    _find_all(table, keys.ravel(), positions.ravel())
    return positions


@kernel
def _fill_table(keys: np.ndarray, table: np.ndarray) -> None:
    mask = len(table) - 1
    for position, key in enumerate(keys):
        slot = first_slot(key, mask)
        while table[slot, 0] != key and table[slot, 1] != 0:
            slot = (slot + 1) & mask
        table[slot, 0] = key
        table[slot, 1] = position + 1


def key_table(keys: np.ndarray) -> np.ndarray:
    """A table for `find`: rows of (key, position + 1), at most half of them in use."""
    table = np.zeros((1 << (2 * len(keys)).bit_length(), 2), np.uint64)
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
