"""Training kernels. A batch's distinct words are numbered from 0, and `ids` uses those numbers."""

import numpy as np

from convlet.support.jit import float_kernel, kernel
from convlet.text.pieces import add_scaled


@kernel
def conv_max(
    ids: np.ndarray,
    offsets: np.ndarray,
    table: np.ndarray,
    lag_starts: np.ndarray,
    sums: np.ndarray,
    out: np.ndarray,
    ends: np.ndarray,
) -> None:
    """Each filter's largest response, and the position in the text at which that window ends.

    `sums[lag]` is the response so far of the windows that end `lag` tokens from now. Ties go to the earlier window.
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
                for index in range(len(part)):
                    current[index] = earlier[index] + part[index]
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
    vectors: np.ndarray,
    weights: np.ndarray,
    texts: np.ndarray,
    vectors_gradient: np.ndarray,
    weights_gradient: np.ndarray,
) -> None:
    """Touch only each filter's winning window. A gradient that is not wanted is passed with no rows."""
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
            if len(weights_gradient):
                weights_gradient[row][:] = 0
            for text in texts[:active]:
                token = offsets[text] + ends[text, index] - lag
                if offsets[text] <= token < offsets[text + 1]:
                    if len(weights_gradient):
                        add_scaled(weights_gradient[row], vectors[ids[token]], gradient[text, index])
                    if len(vectors_gradient):
                        add_scaled(vectors_gradient[ids[token]], weights[row], gradient[text, index])


@float_kernel
def average(ids: np.ndarray, offsets: np.ndarray, words: np.ndarray, texts: np.ndarray, backward: bool) -> None:
    """Add each text's mean word to `texts` or, going backward, share each text's gradient out to `words`."""
    for text in range(len(texts)):
        share = np.float32(1 / max(1, offsets[text + 1] - offsets[text]))
        for word in ids[offsets[text] : offsets[text + 1]]:
            if backward:
                add_scaled(words[word], texts[text], share)
            else:
                add_scaled(texts[text], words[word], share)
