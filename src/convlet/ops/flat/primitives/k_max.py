"""k-max pooling: each column's k largest values, in their original order. Ties go to the earlier token."""

import numpy as np

from convlet.kernels.jit import kernel
from convlet.kernels.simd import WIDE, if_greater, zeros
from convlet.kernels.simd_memory import load, store
from convlet.ops.flat.primitives import Result

_LOWEST = np.int32(-(2**31))
_MAX_TOKENS_TO_RANK = 48  # Up to this many tokens, comparing each with all the others is the quicker way.


@kernel
def _mark_by_rank(tokens: np.ndarray, first: int, k: int, marks: np.ndarray) -> None:
    """For `WIDE` columns from `first` on, mark with 1 each value that fewer than k others beat, and the rest with 0."""
    for token in range(len(tokens)):
        value = load(tokens, (token, first), WIDE)
        rank = zeros(WIDE) + token
        for other in range(token):
            rank = if_greater(value, load(tokens, (other, first), WIDE), rank - 1, rank)
        for other in range(token + 1, len(tokens)):
            rank = if_greater(load(tokens, (other, first), WIDE), value, rank + 1, rank)
        store(marks, (token, 0), if_greater(k, rank, 1, 0))


@kernel
def _count_above(tokens: np.ndarray, first: int, keys: np.ndarray, trial: np.ndarray) -> None:
    """Write to `trial[0]` the floats that sort as the integers `keys` do, and to `trial[1]` how many exceed them."""
    bits = trial[0].view(np.int32)
    for index in range(WIDE):
        bits[index] = keys[index] if keys[index] >= 0 else keys[index] ^ 0x7FFFFFFF
    threshold, count = load(trial, (0, 0), WIDE), zeros(WIDE)
    for token in range(len(tokens)):
        count = if_greater(load(tokens, (token, first), WIDE), threshold, count + 1, count)
    store(trial, (1, 0), count)


@kernel
def _mark_by_search(
    tokens: np.ndarray, first: int, k: int, keys: np.ndarray, trial: np.ndarray, marks: np.ndarray
) -> None:
    """Write the marks of `_mark_by_rank` in linear time, by finding the k-th largest value one bit at a time."""
    keys[:] = _LOWEST
    for bit in range(31, -1, -1):
        for index in range(WIDE):
            keys[index] += 1 << bit
        _count_above(tokens, first, keys, trial)
        for index in range(WIDE):
            keys[index] -= (trial[1, index] < k) << bit
    for index in range(WIDE):
        keys[index] += 1
    _count_above(tokens, first, keys, trial)
    threshold, ties = load(trial, (0, 0), WIDE), k - load(trial, (1, 0), WIDE)
    for token in range(len(tokens)):
        value = load(tokens, (token, first), WIDE)
        tied = if_greater(threshold, value, 0, if_greater(ties, 0, 1, 0))
        store(marks, (token, 0), if_greater(value, threshold, 1, tied))
        ties = if_greater(value, threshold, ties, ties - tied)


@kernel
def _select(
    tokens: np.ndarray,
    offsets: np.ndarray,
    out_offsets: np.ndarray,
    keys: np.ndarray,
    trial: np.ndarray,
    marks: np.ndarray,
    picked: np.ndarray,
    out: np.ndarray,
    sources: np.ndarray,
) -> None:
    """Write the largest values to `out`, and their positions in their texts to `sources`."""
    for text in range(len(offsets) - 1):
        text_tokens = tokens[offsets[text] : offsets[text + 1]]
        k = out_offsets[text + 1] - out_offsets[text]
        text_out, text_sources = out[out_offsets[text] :], sources[out_offsets[text] :]
        picked[:k] = 0  # With NaN, fewer than k may be marked.
        for first in range(0, tokens.shape[1], WIDE):
            if len(text_tokens) <= _MAX_TOKENS_TO_RANK:
                _mark_by_rank(text_tokens, first, k, marks)
            else:
                _mark_by_search(text_tokens, first, k, keys, trial, marks)
            for index in range(min(WIDE, tokens.shape[1] - first)):
                column, count = np.uint64(first + index), np.uint64(0)
                for token in range(len(text_tokens)):
                    picked[count] = token
                    count += np.uint64(marks[token, index] > 0)
                for slot in range(k):
                    text_out[slot, column] = text_tokens[picked[slot], column]
                    text_sources[slot, column] = picked[slot]


@kernel
def _select_backward(
    offsets: np.ndarray, out_offsets: np.ndarray, sources: np.ndarray, gradient: np.ndarray, grad_tokens: np.ndarray
) -> None:
    for text in range(len(offsets) - 1):
        grad_text = grad_tokens[offsets[text] :]
        for slot in range(out_offsets[text], out_offsets[text + 1]):
            for column in range(gradient.shape[1]):
                grad_text[sources[slot, column], column] = gradient[slot, column]


def k_max(tokens: np.ndarray, *, offsets: np.ndarray, out_offsets: np.ndarray) -> Result:
    """Pool `tokens`, of shape (tokens, columns), to the lengths in `out_offsets`. No text may become longer."""
    longest, shape = int(np.diff(offsets).max(initial=0)), tokens.shape
    out = np.empty((out_offsets[-1], shape[1]), np.float32)
    sources, marks = np.empty(out.shape, np.uint32), np.empty((longest, WIDE), np.float32)
    buffers = np.empty(WIDE, np.int32), np.empty((2, WIDE), np.float32), marks, np.empty(longest, np.uint32)
    _select(tokens, offsets, out_offsets, *buffers, out, sources)

    def backward(gradient: np.ndarray) -> tuple[np.ndarray]:
        grad_tokens = np.zeros(shape, np.float32)
        _select_backward(offsets, out_offsets, sources, gradient, grad_tokens)
        return (grad_tokens,)

    return out, backward
