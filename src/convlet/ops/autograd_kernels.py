"""Training kernels. A batch's distinct words are numbered from 0, and `ids` uses those numbers."""

import numpy as np

from convlet.support.arrays import add_scaled
from convlet.support.jit import float_kernel, kernel, prefetch_row


@kernel
def conv_max(
    ids: np.ndarray,
    offsets: np.ndarray,
    table: np.ndarray,
    word_scales: np.ndarray,
    row_scales: np.ndarray,
    lag_starts: np.ndarray,
    sums: np.ndarray,
    out: np.ndarray,
    ends: np.ndarray,
) -> None:
    """Each filter's largest response, and the position in the text at which that window ends.

    A word's response to a row of weights is `table[word, row]` times both their scales. `sums[lag]` is the response so
    far of the windows that end `lag` tokens from now. Ties go to the earlier window.
    """
    lags = len(lag_starts) - 1
    for text in range(len(offsets) - 1):
        words, best, end = ids[offsets[text] : offsets[text + 1]], out[text], ends[text]
        sums[:] = 0
        best[:] = -np.inf if len(words) else 0
        end[:] = 0
        for position, word in enumerate(words):
            for lag in range(lags):
                part, current, earlier = table[word, lag_starts[lag] : lag_starts[lag + 1]], sums[lag], sums[lag + 1]
                scale, scales = word_scales[word], row_scales[lag_starts[lag] :]
                for index in range(len(part)):
                    current[index] = earlier[index] + np.float32(part[index]) * scale * scales[index]
            _keep_best(sums[0], position, best, end)
        for lag in range(1, lags):
            _keep_best(sums[lag, : lag_starts[lag + 1] - lag_starts[lag]], len(words) - 1 + lag, best, end)


@kernel
def _keep_best(responses: np.ndarray, position: int, best: np.ndarray, end: np.ndarray) -> None:
    for index in range(len(responses)):
        # Written so that NaN wins, and a diverged run is noticed.
        worse = responses[index] <= best[index]
        end[index] = end[index] if worse else np.int32(position)
        best[index] = best[index] if worse else responses[index]


@float_kernel
def conv_max_backward(
    ids: np.ndarray,
    offsets: np.ndarray,
    lag_starts: np.ndarray,
    ends: np.ndarray,
    gradient: np.ndarray,
    weights: np.ndarray,
    words: np.ndarray,
    rows: np.ndarray,
    texts: np.ndarray,
    wants_words: bool,
    weights_gradient: np.ndarray,
) -> None:
    """Touch only each filter's winning window.

    `words[word]` holds a word's vector and then its gradient, and `rows` has room for a row of weights and its
    gradient. Both are aligned and padded with zeros to whole vector registers, so that no loop has a slow tail.
    """
    own, total = rows[0], rows[1]
    for index in range(gradient.shape[1]):
        # Dropout and ReLU zero about half of the gradient, at random. Listing the rest saves mispredicted branches.
        active = 0
        for text in range(len(gradient)):
            texts[active] = text
            active += gradient[text, index] != 0
        for lag in range(len(lag_starts) - 1):
            row = lag_starts[lag] + index
            if row >= lag_starts[lag + 1]:
                break
            source, result = weights[row], weights_gradient[row]
            for axis in range(len(source)):
                own[axis] = source[axis]
            total[:] = 0
            prefetch_row(weights, row + 1)
            prefetch_row(weights_gradient, row + 1)
            for text in texts[:active]:
                token = offsets[text] + ends[text, index] - lag
                if offsets[text] <= token < offsets[text + 1]:
                    vector, slope, factor = words[ids[token], 0], words[ids[token], 1], gradient[text, index]
                    if wants_words:
                        for axis in range(len(total)):
                            total[axis] += factor * vector[axis]
                            slope[axis] += factor * own[axis]
                    else:
                        add_scaled(total, vector, factor)
            for axis in range(len(result)):
                result[axis] = total[axis]


@kernel
def dropout_mask(seed: int, rate: float, mask: np.ndarray) -> None:
    """Zeros at the given rate, and elsewhere what keeps the mean at 1."""
    kept, cut = np.float32(1 / (1 - rate)), np.uint32(rate * 2**32)
    for index in range(len(mask)):
        # MurmurHash3's finaliser on a counter, which vectorises where NumPy's generators do not.
        bits = np.uint32(seed + index * 0x9E3779B9)
        bits = np.uint32((bits ^ bits >> 16) * 0x85EBCA6B)
        bits = np.uint32((bits ^ bits >> 13) * 0xC2B2AE35)
        mask[index] = kept if np.uint32(bits ^ bits >> 16) >= cut else np.float32(0)
