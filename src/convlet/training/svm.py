"""A one-against-the-rest linear SVM with squared hinge loss, on the product of two sparse matrices.

It uses dual coordinate descent (Hsieh et al. 2008), as scikit-learn's `LinearSVC` does, but never forms the product
and reads each text once for a whole block of classes.
"""

import numpy as np
from scipy import sparse

from convlet.support.arrays import cut_by_cost
from convlet.support.jit import float_kernel
from convlet.support.threads import map_in_threads
from convlet.text.pieces import add_scaled

_BLOCK_CLASSES = 64
_TOLERANCE = 0.02
_MAX_PASSES = 30
_CHUNK_TERMS = 500_000
_BIAS_FEATURE = np.float32(0.3)

Csr = tuple[np.ndarray, np.ndarray, np.ndarray]


def _parts(matrix: sparse.csr_array) -> Csr:
    return matrix.data, matrix.indices.astype(np.int32, copy=False), matrix.indptr.astype(np.int64, copy=False)


@float_kernel
def _squared_lengths(texts: Csr, terms: Csr, dense: np.ndarray, out: np.ndarray) -> None:
    (text_values, text_terms, text_offsets), (values, features, offsets) = texts, terms
    for text in range(len(out)):
        total = 0.0
        for place in range(text_offsets[text], text_offsets[text + 1]):
            for entry in range(offsets[text_terms[place]], offsets[text_terms[place] + 1]):
                addition = text_values[place] * values[entry]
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
    squares: np.ndarray,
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
        for place in range(first, last):
            for entry in range(offsets[text_terms[place]], offsets[text_terms[place] + 1]):
                add_scaled(change, weights[features[entry]], text_values[place] * values[entry])
        softness, before = 0.5 / costs[text], moved
        for label in range(len(change)):
            sign, dual = (1 if positive[text, label] else -1), duals[text, label]
            slope = sign * change[label] - 1 + softness * dual
            step = max(-dual, -slope / (squares[text] + _BIAS_FEATURE**2 + softness))
            duals[text, label] += step
            change[label] = sign * step
            moved += abs(step)
        if moved > before:
            add_scaled(weights[-1], change, _BIAS_FEATURE)
            for place in range(first, last):
                for entry in range(offsets[text_terms[place]], offsets[text_terms[place] + 1]):
                    add_scaled(weights[features[entry]], change, text_values[place] * values[entry])
    return moved


def fit_svm(
    texts: sparse.csr_array,
    terms: sparse.csr_array,
    targets: sparse.csc_array,
    costs: np.ndarray,
    threads: int,
    random: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Return weights (features, classes) and biases. `costs` holds C for each text; a text with 0 is left out."""
    matrices, rows = (_parts(texts), _parts(terms)), np.flatnonzero(costs)
    squares, sizes = np.empty(len(costs), np.float32), np.diff(texts.indptr) + 1
    _squared_lengths(*matrices, np.zeros(terms.shape[1], np.float32), squares)
    weights = np.empty((terms.shape[1] + 1, targets.shape[1]), np.float32)

    def fit_block(job: tuple[int, np.random.Generator]) -> None:
        block = slice(job[0], job[0] + _BLOCK_CLASSES)
        positive = targets[:, block].toarray(order="C")
        duals = np.zeros(positive.shape, np.float32)
        own, change = np.zeros((len(weights), duals.shape[1]), np.float32), np.empty(duals.shape[1], np.float32)
        for _ in range(_MAX_PASSES):
            order = job[1].permutation(rows)
            # In chunks, because Ctrl-C has to wait for a kernel to return.
            chunks = (order[part] for part in cut_by_cost(sizes[order], _CHUNK_TERMS))
            moved = sum(_descend(*matrices, chunk, positive, squares, costs, duals, own, change) for chunk in chunks)
            if moved <= _TOLERANCE * duals.sum():
                break
        weights[:, block] = own

    starts = range(0, targets.shape[1], _BLOCK_CLASSES)
    map_in_threads(fit_block, list(zip(starts, random.spawn(len(starts)), strict=True)), threads)
    return weights[:-1], weights[-1] * _BIAS_FEATURE
