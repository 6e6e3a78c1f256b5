"""Where tokens start and end.

A processor cannot guess where a word ends, so no branch depends on one character. Each class of character is a bit
mask over 64 of them, and the boundaries follow from shifts and additions of those masks.
"""

import numpy as np

from convlet.kernels.integer_simd import bit_count, trailing_zeros, where_any_set
from convlet.kernels.jit import kernel, opaque
from convlet.kernels.simd_memory import load_integers
from convlet.text.alphabet import CLASS_MASK, LETTER, MARK, MAX_FOLD, SINGLE

# A longer run of letters becomes several tokens. That bounds the work per token and loses nothing.
MAX_TOKEN = 40
MAX_LETTERS = MAX_TOKEN * MAX_FOLD
BLOCK = 64  # Characters at a time. The buffers have to reach as far past the texts.
_AT_ONCE = 8
_ONE, _LAST_BIT = np.uint64(1), np.uint64(BLOCK - 1)


@kernel
def append_positions(bits: np.uint64, origin: int, positions: np.ndarray, count: int) -> int:
    """Write the positions of the set bits after the first `count`, and rubbish after those. Return the new count."""
    total = count + bit_count(bits)
    for first in range(count, max(total, count + 2 * _AT_ONCE), _AT_ONCE):
        for index in range(_AT_ONCE):
            positions[np.uint64(first + index)] = opaque(origin + trailing_zeros(bits))
            bits &= bits - _ONE
    return total


@kernel
def _with_marks(bases: np.uint64, marks: np.uint64, carry: np.uint64) -> np.uint64:
    """Return the bases and the runs of marks that follow them. Adding 1 at the start of a run flips all of it."""
    return bases | (((bases << _ONE | carry) + marks) ^ marks) & marks


@kernel
def _split_long(entries: np.ndarray, starts: np.ndarray, ends: np.ndarray, spare: np.ndarray, count: int) -> int:
    """Cut the tokens that are over `MAX_TOKEN`. The marks just after a cut have no letter, and belong to no token."""
    for token in range(count):
        spare[token] = opaque(np.int64(starts[token])) << 32 | ends[token]
    total = 0
    for token in range(count):
        start, end = opaque(np.int64(spare[token])) >> 32, np.int64(spare[token]) & 0xFFFFFFFF
        while start < end:
            starts[total], ends[total] = start, min(start + MAX_TOKEN, end)
            start, total = start + MAX_TOKEN, total + 1
            while start < end and entries[start] & CLASS_MASK == MARK:
                start += 1
    return total


@kernel
def find_tokens(entries: np.ndarray, size: int, starts: np.ndarray, ends: np.ndarray, spare: np.ndarray) -> int:
    """Write the bounds of the tokens among `size` characters, of which the last is a space. Return their number.

    `entries` are those of the alphabet's table, with spaces up to the end of the block.
    """
    count = n_ends = 0
    in_word = in_single = np.uint64(0)  # Whether the previous block ended in one.
    for origin in range(0, size, BLOCK):
        block = load_integers(entries, (origin,), BLOCK)
        low, high = where_any_set(block, SINGLE), where_any_set(block, LETTER)
        letters, singles, marks = high & ~low, low & ~high, low & high
        words, others = _with_marks(letters, marks, in_word), _with_marks(singles, marks, in_single)
        after_word, after_other = words << _ONE | in_word, others << _ONE | in_single
        firsts = singles | letters & ~after_word
        count = append_positions(firsts, origin, starts, count)
        n_ends = append_positions((after_word | after_other) & (firsts | ~(words | others)), origin, ends, n_ends)
        in_word, in_single = words >> _LAST_BIT, others >> _LAST_BIT
    longest = np.int32(0)
    for token in range(count):
        longest = max(longest, np.int32(ends[token] - starts[token]))
    return _split_long(entries, starts, ends, spare, count) if longest > MAX_TOKEN else count
