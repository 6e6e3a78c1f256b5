"""A one-against-the-rest linear SVM with squared hinge loss, on the product of two sparse matrices.

It uses dual coordinate descent (Hsieh et al. 2008), as scikit-learn's `LinearSVC` does, but never forms the product
and reads each text once for a whole block of classes.
"""

import math
from collections.abc import Callable
from itertools import takewhile

import numpy as np
from scipy import sparse

from convlet.kernels.jit import float_kernel
from convlet.kernels.rows import add_scaled
from convlet.support.arrays import aligned_empty, cut_by_cost, round_up
from convlet.support.threads import map_in_threads

_BLOCK_CLASSES = 64
_TOLERANCE = 0.02
# Large jobs get fewer passes: the more rows share a feature, the more each pass teaches.
_MIN_PASSES, _MAX_PASSES, _MAX_VISITS = 4, 30, 200_000_000
_CHUNK_TERMS = 200_000
_SIMD_WIDTH = 8
_BIAS_FEATURE = np.float32(0.3)

Csr = tuple[np.ndarray, np.ndarray, np.ndarray]


def _parts(matrix: sparse.csr_array) -> Csr:
    return matrix.data, matrix.indices.astype(np.int32, copy=False), matrix.indptr.astype(np.int64, copy=False)


@float_kernel
def _squared_norms(texts: Csr, terms: Csr, dense: np.ndarray, out: np.ndarray) -> None:
    (text_values, text_terms, text_offsets), (values, features, offsets) = texts, terms
    for text in range(len(out)):
        total = 0.0
        for index in range(text_offsets[text], text_offsets[text + 1]):
            for entry in range(offsets[text_terms[index]], offsets[text_terms[index] + 1]):
                addition = text_values[index] * values[entry]
                total += addition * (2 * dense[features[entry]] + addition)
                dense[features[entry]] += addition
        out[text] = total
        for term in text_terms[text_offsets[text] : text_offsets[text + 1]]:
            for feature in features[offsets[term] : offsets[term + 1]]:
                dense[feature] = 0


@float_kernel
def _descend(
    texts: Csr,
    terms: Csr,
    order: np.ndarray,
    positive: np.ndarray,
    margins: np.ndarray,
    squared_norms: np.ndarray,
    costs: np.ndarray,
    duals: np.ndarray,
    weights: np.ndarray,
    change: np.ndarray,
) -> float:
    """Visit the texts in `order`, and return how far their duals moved. The last row of `weights` is the bias."""
    (text_values, text_terms, text_offsets), (values, features, offsets) = texts, terms
    moved = 0.0
    for text in order:
        first, last = text_offsets[text], text_offsets[text + 1]
        change[:] = 0
        add_scaled(change, weights[-1], _BIAS_FEATURE)
        for index in range(first, last):
            for entry in range(offsets[text_terms[index]], offsets[text_terms[index] + 1]):
                add_scaled(change, weights[features[entry]], text_values[index] * values[entry])
        diagonal, before = 0.5 / costs[text], moved
        for label in range(duals.shape[1]):
            sign, dual = (1 if positive[text, label] else -1), duals[text, label]
            gradient = sign * (change[label] + (margins[text, label] if len(margins) else 0)) - 1 + diagonal * dual
            step = max(-dual, -gradient / (squared_norms[text] + _BIAS_FEATURE**2 + diagonal))
            duals[text, label] += step
            change[label] = sign * step
            moved += abs(step)
        if moved > before:
            add_scaled(weights[-1], change, _BIAS_FEATURE)
            for index in range(first, last):
                for entry in range(offsets[text_terms[index]], offsets[text_terms[index] + 1]):
                    add_scaled(weights[features[entry]], change, text_values[index] * values[entry])
    return moved


def fit_svm[Block](
    texts: sparse.csr_array,
    terms: sparse.csr_array,
    targets: sparse.csc_array,
    costs: np.ndarray,
    finish: Callable[[np.ndarray, np.ndarray, slice], Block],
    threads: int,
    random: np.random.Generator,
    initial_margins: Callable[[slice], np.ndarray] | None = None,
) -> list[Block]:
    """Return `finish(weights, biases, classes)` for each block of classes, with weights of shape (features, classes).

    `costs` holds C for each text, and a text with 0 is left out. `initial_margins` gives the outputs that the
    texts already have for some classes, to which the weights are to add.
    """
    matrices, rows = (_parts(texts), _parts(terms)), np.flatnonzero(costs)
    squared_norms, sizes = np.empty(len(costs), np.float32), np.diff(texts.indptr) + 1
    _squared_norms(*matrices, np.zeros(terms.shape[1], np.float32), squared_norms)
    classes = targets.shape[1]
    # Blocks of about one size, so that threads finish together.
    block_size = min(round_up(math.ceil(classes / math.ceil(classes / _BLOCK_CLASSES)), _SIMD_WIDTH), _BLOCK_CLASSES)
    starts = range(0, classes, block_size)
    passes = int(np.clip(_MAX_VISITS // (len(starts) * sizes.sum()), _MIN_PASSES, _MAX_PASSES))

    def fit_block(job: tuple[int, np.random.Generator]) -> Block:
        start, random = job
        block = slice(start, start + block_size)
        positive, margins = (
            targets[:, block].astype(bool).toarray(order="C"),
            initial_margins(block) if initial_margins else np.empty((0, 0), np.float32),
        )
        duals = np.zeros(positive.shape, np.float32)
        # Padding to whole SIMD vectors spares each row a slow tail.
        width = round_up(duals.shape[1], _SIMD_WIDTH)
        weights, change = aligned_empty((terms.shape[1] + 1, width), np.float32), aligned_empty((width,), np.float32)
        weights.fill(0)
        for _ in range(passes):
            order = random.permutation(rows)
            # In chunks, because Ctrl-C has to wait for a kernel to return.
            chunks = (order[part] for part in cut_by_cost(sizes[order], _CHUNK_TERMS))
            remaining = takewhile(lambda _: not abandoned, chunks)
            moved = sum(
                _descend(*matrices, chunk, positive, margins, squared_norms, costs, duals, weights, change)
                for chunk in remaining
            )
            if moved <= _TOLERANCE * duals.sum():
                break
        return finish(weights[:-1, : duals.shape[1]], weights[-1, : duals.shape[1]] * _BIAS_FEATURE, block)

    abandoned = False
    try:
        return map_in_threads(fit_block, list(zip(starts, random.spawn(len(starts)), strict=True)), threads)
    finally:
        abandoned = True
