"""Training kernels. A batch's distinct words are numbered from 0, and `ids` uses those numbers."""

import numpy as np

from convlet.kernels.jit import either, kernel, opaque
from convlet.kernels.simd import WIDE, if_greater, load, multiply_add, store, zeros

# Row i of a result is the sum of `factors[k]` times the row `sources[k]` of a matrix, for k in `offsets[i:i + 2]`.
Terms = tuple[np.ndarray, np.ndarray, np.ndarray]


@kernel
def conv_max(
    ids: np.ndarray,
    offsets: np.ndarray,
    table: np.ndarray,
    word_scales: np.ndarray,
    row_scales: np.ndarray,
    blocks: np.ndarray,
    out: np.ndarray,
    ends: np.ndarray,
) -> None:
    """Each filter's largest response, and the position in the text at which that window ends, as a float.

    A word's response to a row of weights is `table[word, row]` times both their scales. Ties go to the earlier window.
    `blocks` are `Filters.blocks` of `WIDE`.
    """
    for block in blocks:
        first, size, width = block[0], block[1], block[2]
        for text in range(len(offsets) - 1):
            words = ids[offsets[text] : offsets[text + 1]]
            best, end = zeros(WIDE) - (np.inf if len(words) else 0), zeros(WIDE)
            for position in range(len(words) + width - 1):
                total = zeros(WIDE)
                for lag in range(max(0, position - len(words) + 1), min(width, position + 1)):
                    word, row = np.uint32(words[np.uint64(opaque(position - lag))]), block[np.uint64(3 + lag)]
                    responses = load(table, (word, row), WIDE) * word_scales[word]
                    total = multiply_add(responses, load(row_scales, (row,), WIDE), total)
                # A NaN stays, so that a diverged run is noticed.
                best, end = if_greater(best, total, best, total), if_greater(total, best, position, end)
            store(out[text, first : first + size], (0,), best)
            store(ends[text, first : first + size], (0,), end)


@kernel
def list_winners(
    ids: np.ndarray,
    offsets: np.ndarray,
    lag_starts: np.ndarray,
    ends: np.ndarray,
    gradient: np.ndarray,
    by_row: Terms,
) -> None:
    """Only each filter's winning window has a gradient. List the words that each row of weights met there.

    `ends` and `gradient` have the shape (filters, texts).
    """
    (words, factors, starts), count = by_row, np.uint64(0)
    for lag in range(len(lag_starts) - 1):
        for index in range(lag_starts[lag + 1] - lag_starts[lag]):
            starts[lag_starts[lag] + index], own_ends, slopes = count, ends[index], gradient[index]
            for text in range(len(slopes)):
                # Dropout and ReLU zero about half of the gradient, at random, so a branch would often be guessed wrong.
                token = offsets[text] + np.int64(own_ends[text]) - lag
                is_inside = (token >= offsets[text]) & (token < offsets[text + 1])
                words[count], factors[count] = ids[np.uint64(either(is_inside, token, 0))], slopes[text]
                count += np.uint64(is_inside & (slopes[text] != 0))
    starts[-1] = count


@kernel
def transpose(terms: Terms, turned: Terms) -> None:
    (sources, factors, offsets), (rows, moved, starts) = terms, turned
    starts[:] = 0
    for source in sources[: offsets[-1]]:
        starts[np.uint32(source)] += 1
    for source in range(1, len(starts)):
        starts[source] += starts[source - 1]
    for row in range(len(offsets) - 2, -1, -1):
        for place in range(offsets[row], offsets[row + 1]):
            source = np.uint32(opaque(sources[np.uint64(place)]))
            starts[source] -= 1
            rows[np.uint64(starts[source])], moved[np.uint64(starts[source])] = row, factors[np.uint64(place)]


@kernel
def add_terms(terms: Terms, matrix: np.ndarray, scales: np.ndarray, out: np.ndarray) -> None:
    """Each row of `matrix` has a scale. It is read a strip at a time, which stays in the core's cache."""
    sources, factors, offsets = terms
    for lane in range(0, out.shape[1], WIDE):
        for row in range(len(out)):
            total = zeros(WIDE)
            for place in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
                source = np.uint32(opaque(sources[place]))
                total = multiply_add(load(matrix, (source, lane), WIDE), factors[place] * scales[source], total)
            store(out, (row, lane), total)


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
