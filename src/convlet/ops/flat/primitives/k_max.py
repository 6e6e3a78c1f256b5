"""k-max pooling: each column's k largest values, in their own order. Ties go to the earlier token."""

import numpy as np

from convlet.kernels.jit import kernel
from convlet.kernels.simd import WIDE, if_greater, load, store, zeros
from convlet.ops.flat.primitives import Result

_LOWEST = np.int32(-(2**31))
_SHORT = 48  # Up to this many tokens, comparing each with all the others is the quicker way.


@kernel
def _mark_by_rank(tokens: np.ndarray, lane: int, k: int, marks: np.ndarray) -> None:
    """Write 1 for each value that fewer than k others beat, and 0 for the rest."""
    for token in range(len(tokens)):
        value = load(tokens, (token, lane), WIDE)
        rank = zeros(WIDE) + token
        for other in range(token):
            rank = if_greater(value, load(tokens, (other, lane), WIDE), rank - 1, rank)
        for other in range(token + 1, len(tokens)):
            rank = if_greater(load(tokens, (other, lane), WIDE), value, rank + 1, rank)
        store(marks, (token, 0), if_greater(k, rank, 1, 0))


@kernel
def _count_above(tokens: np.ndarray, lane: int, keys: np.ndarray, trial: np.ndarray) -> None:
    """Put in `trial[0]` the floats that sort as the whole numbers `keys` do, and in `trial[1]` how many exceed them."""
    bits = trial[0].view(np.int32)
    for index in range(WIDE):
        bits[index] = keys[index] if keys[index] >= 0 else keys[index] ^ 0x7FFFFFFF
    cut, count = load(trial, (0, 0), WIDE), zeros(WIDE)
    for token in range(len(tokens)):
        count = if_greater(load(tokens, (token, lane), WIDE), cut, count + 1, count)
    store(trial, (1, 0), count)


@kernel
def _mark_by_search(
    tokens: np.ndarray, lane: int, k: int, keys: np.ndarray, trial: np.ndarray, marks: np.ndarray
) -> None:
    """The same in linear time: find the k-th largest value one bit at a time."""
    keys[:] = _LOWEST
    for bit in range(31, -1, -1):
        for index in range(WIDE):
            keys[index] += 1 << bit
        _count_above(tokens, lane, keys, trial)
        for index in range(WIDE):
            keys[index] -= (trial[1, index] < k) << bit
    for index in range(WIDE):
        keys[index] += 1
    _count_above(tokens, lane, keys, trial)
    cut, ties = load(trial, (0, 0), WIDE), k - load(trial, (1, 0), WIDE)
    for token in range(len(tokens)):
        value = load(tokens, (token, lane), WIDE)
        tied = if_greater(cut, value, 0, if_greater(ties, 0, 1, 0))
        store(marks, (token, 0), if_greater(value, cut, 1, tied))
        ties = if_greater(value, cut, ties, ties - tied)


@kernel
def _select(
    tokens: np.ndarray,
    offsets: np.ndarray,
    kept: np.ndarray,
    keys: np.ndarray,
    trial: np.ndarray,
    marks: np.ndarray,
    picked: np.ndarray,
    out: np.ndarray,
    sources: np.ndarray,
) -> None:
    for text in range(len(offsets) - 1):
        own, k = tokens[offsets[text] : offsets[text + 1]], kept[text + 1] - kept[text]
        own_out, own_sources = out[kept[text] :], sources[kept[text] :]
        picked[:k] = 0  # With NaN, fewer than k may be marked.
        for lane in range(0, tokens.shape[1], WIDE):
            if len(own) <= _SHORT:
                _mark_by_rank(own, lane, k, marks)
            else:
                _mark_by_search(own, lane, k, keys, trial, marks)
            for index in range(min(WIDE, tokens.shape[1] - lane)):
                column, count = np.uint64(lane + index), np.uint64(0)
                for token in range(len(own)):
                    picked[count] = token
                    count += np.uint64(marks[token, index] > 0)
                for slot in range(k):
                    own_out[slot, column] = own[picked[slot], column]
                    own_sources[slot, column] = picked[slot]


@kernel
def _hand_back(
    offsets: np.ndarray, kept: np.ndarray, sources: np.ndarray, gradient: np.ndarray, for_tokens: np.ndarray
) -> None:
    for text in range(len(offsets) - 1):
        own = for_tokens[offsets[text] :]
        for slot in range(kept[text], kept[text + 1]):
            for column in range(gradient.shape[1]):
                own[sources[slot, column], column] = gradient[slot, column]


def k_max(tokens: np.ndarray, *, offsets: np.ndarray, kept: np.ndarray) -> Result:
    """`kept` holds the offsets of the result, in which no text may be longer than it was."""
    longest, shape = int(np.diff(offsets).max(initial=0)), tokens.shape
    out = np.empty((kept[-1], shape[1]), np.float32)
    sources, marks = np.empty(out.shape, np.uint32), np.empty((longest, WIDE), np.float32)
    scratch = np.empty(WIDE, np.int32), np.empty((2, WIDE), np.float32), marks, np.empty(longest, np.uint32)
    _select(tokens, offsets, kept, *scratch, out, sources)

    def backward(gradient: np.ndarray) -> tuple[np.ndarray]:
        for_tokens = np.zeros(shape, np.float32)
        _hand_back(offsets, kept, sources, gradient, for_tokens)
        return (for_tokens,)

    return out, backward
