"""The linear n-gram term that is added to a network's scores.

Each row holds a term's int8 weights by class, already multiplied by its rarity, and its `mass`: its share of a text's
squared length. The rows are the commonest words, with their runs of letters folded in, then the pairs and the runs by
`keys`. Runs are looked up only for unseen words. With many classes, a row lists only its largest weights.
"""

from typing import Any

import numpy as np

from convlet.kernels.jit import Step, bind, kernel, opaque, prefetch_row
from convlet.kernels.rows import add_scaled, row_products
from convlet.kernels.simd import BYTE_STEP, HALF, NARROW, WIDE, load, multiply_add, store, zeros
from convlet.support.arrays import Arrays, as_table, checked, ragged_ranges, require
from convlet.text.keys import find_all, find_each, key_table
from convlet.text.ngram_terms import CHAR_NGRAMS_PER_LETTER, char_ngram_keys, char_ngrams_of, count_terms, extend_ngrams
from convlet.text.sequences import ngram_keys
from convlet.text.tokeniser import Tokens

_FACTOR_BYTES = 8  # A row starts with its scale and its mass, so that one cache line brings all of a short row.

# The weights, classes and row offsets of a sparse term. A dense one has no offsets, and its weights in its rows.
Sparse = tuple[np.ndarray, np.ndarray, np.ndarray]
Rows = tuple[np.ndarray, np.ndarray]  # The same memory, as int8 and as float32.


@kernel
def _look_up(
    ids: np.ndarray,
    keys: np.ndarray,
    offsets: np.ndarray,
    letters: np.ndarray,
    letter_offsets: np.ndarray,
    table: np.ndarray,
    wanted: np.ndarray,
    found: np.ndarray,
    run_offsets: np.ndarray,
    texts: int,
) -> None:
    """Find each token's pair, and then the runs of the unseen words. Text i has the runs from `run_offsets[i]` on.

    Taking all the batch's keys in one go lets the processor fetch many of the table's lines at once.
    """
    extend_ngrams(keys, keys, offsets[: texts + 1], wanted)
    count = run_offsets[0] = offsets[texts]
    for text in range(texts):
        for word in ids[offsets[text] : offsets[text + 1]]:
            if word < 0:
                count += char_ngram_keys(letters[letter_offsets[~word] : letter_offsets[~word + 1]], wanted[count:])
        run_offsets[text + 1] = count
    find_each(table, wanted[:count], found)


@kernel
def _summed(terms: np.ndarray, amounts: np.ndarray, rows: Rows, lane: int, total: Any) -> tuple[Any, np.float32]:
    """Some classes' sums over one text's terms, and what to multiply them by."""
    (weights, factors), mass = rows, np.float32(1e-12)
    for place in range(len(amounts)):
        term, amount = np.uint32(opaque(terms[place])), amounts[place]
        mass += amount * amount * factors[term, 1]
        total = multiply_add(load(weights, (term, _FACTOR_BYTES + lane), total), amount * factors[term, 0], total)
    return total, np.float32(1) / np.sqrt(mass)


@kernel
def _add_dense(
    terms: np.ndarray,
    amounts: np.ndarray,
    rows: Rows,
    biases: np.ndarray,
    lane: int,
    none: Any,
    scores: np.ndarray,
) -> None:
    total, shrink = _summed(terms, amounts, rows, lane, none)
    store(scores, (lane,), load(scores, (lane,), none) + (total * shrink + load(biases, (lane,), none)))


@kernel
def _add_rows(
    terms: np.ndarray, amounts: np.ndarray, rows: Rows, sparse: Sparse, biases: np.ndarray, scores: np.ndarray
) -> None:
    weights, classes, offsets = sparse
    if not len(offsets):
        for lane in range(0, len(biases), WIDE):
            if len(biases) - lane > HALF:
                _add_dense(terms, amounts, rows, biases, lane, zeros(WIDE), scores)
            elif len(biases) - lane > NARROW:
                _add_dense(terms, amounts, rows, biases, lane, zeros(HALF), scores)
            elif len(biases) - lane > 8:
                _add_dense(terms, amounts, rows, biases, lane, zeros(NARROW), scores)
            else:
                _add_dense(terms, amounts, rows, biases, lane, zeros(8), scores)
        return
    shrink = _summed(terms, amounts, rows, 0, zeros(NARROW))[1]
    add_scaled(scores, biases, np.float32(1))
    for place, amount in enumerate(amounts):
        factor = amount * shrink * rows[1][terms[place], 0]
        for entry in range(offsets[terms[place]], offsets[terms[place] + 1]):
            scores[classes[entry]] += factor * np.float32(weights[entry])


@kernel
def _add_scores(
    ids: np.ndarray,
    offsets: np.ndarray,
    found: np.ndarray,
    run_offsets: np.ndarray,
    words: int,
    rows: Rows,
    sparse: Sparse,
    biases: np.ndarray,
    tally: np.ndarray,
    terms: np.ndarray,
    amounts: np.ndarray,
    term_offsets: np.ndarray,
    scores: np.ndarray,
    texts: int,
) -> None:
    count = np.uint64(0)
    term_offsets[0] = 0
    for text in range(texts + 1):
        if text < texts:
            first, last, before = offsets[text], offsets[text + 1], count
            count += np.uint64(
                count_terms(ids[first:last], found[first:last], words, tally, terms[count:], amounts[count:])
            )
            for run in found[run_offsets[text] : run_offsets[text + 1]]:
                terms[count], amounts[count] = words + run, 1
                count += np.uint64(opaque(run) >= 0)
            for term in terms[before:count]:
                prefetch_row(rows[0], term)
            term_offsets[text + 1] = count
        if text:  # One text behind, so that its rows have had time to arrive.
            first, last = term_offsets[text - 1], term_offsets[text]
            _add_rows(terms[first:last], amounts[first:last], rows, sparse, biases, scores[text - 1])


def _checked_sparse(arrays: Arrays, rows: int, classes: int) -> Sparse:
    weights = checked(arrays, "ngrams/weights", np.int8, None)
    places = checked(arrays, "ngrams/classes", np.int32, len(weights))
    offsets = checked(arrays, "ngrams/offsets", np.int64, rows + 1)
    require(((places >= 0) & (places < classes)).all(), "an n-gram has a weight for a class that does not exist")
    require(((offsets >= 0) & (offsets <= len(weights))).all(), "an n-gram's weights are outside their array")
    return weights, places, offsets


class NgramTerm:
    def __init__(self, arrays: Arrays, classes: int) -> None:
        keys = checked(arrays, "ngrams/keys", np.uint64, None)
        factors = np.abs(checked(arrays, "ngrams/factors", np.float32, None, 2))
        require(len(factors) >= len(keys), "it has more n-grams than weights for them")
        if "ngrams/offsets" in arrays:
            weights, self._sparse = np.zeros((len(factors), 1), np.int8), _checked_sparse(arrays, len(factors), classes)
        else:
            weights = checked(arrays, "ngrams/weights", np.int8, len(factors), classes)
            self._sparse = np.empty(0, np.int8), np.empty(0, np.int32), np.empty(0, np.int64)
        rows = np.hstack([factors.view(np.int8), np.pad(weights, ((0, 0), (0, -weights.shape[1] % BYTE_STEP)))])
        self._table, self._words, self._rows = key_table(keys), len(rows) - len(keys), as_table(rows)
        self._biases = checked(arrays, "ngrams/biases", np.float32, classes)

    def steps(self, tokens: Tokens, scores: np.ndarray) -> list[Step]:
        """They add the term to `scores`."""
        room = 2 * tokens.most_characters + CHAR_NGRAMS_PER_LETTER * len(tokens.letters)
        wanted, (found, terms), amounts = np.empty(room, np.uint64), np.empty((2, room), np.int32), np.empty(room, "f")
        (run_offsets, term_offsets), tally = np.empty((2, len(tokens.offsets)), int), np.zeros(len(self._rows) + 1, "i")
        spelled, constants = (
            (tokens.letters, tokens.letter_offsets),
            (self._words, (self._rows, self._rows.view(np.float32)), self._sparse, self._biases),
        )
        scratch = tally, terms, amounts, term_offsets
        return [
            bind(_look_up, tokens.ids, tokens.keys, tokens.offsets, *spelled, self._table, wanted, found, run_offsets),
            bind(_add_scores, tokens.ids, tokens.offsets, found, run_offsets, *constants, *scratch, scores),
        ]

    def entries(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The weights of these rows: for each, its row's place in `rows`, its class and its value."""
        own, (weights, classes, offsets), biases = self._rows, self._sparse, self._biases
        if not len(offsets):
            values = own[rows, _FACTOR_BYTES : _FACTOR_BYTES + len(biases)]
            return *np.divmod(np.arange(values.size), len(biases)), values.ravel()
        places, sizes = ragged_ranges(offsets[rows], (offsets[rows + 1] - offsets[rows]).clip(0))
        return np.arange(len(rows)).repeat(np.diff(sizes)), classes[places], weights[places]

    def shares(self, tokens: Tokens, directions: np.ndarray) -> np.ndarray:
        """What each token adds to its text's scores times that text's row of `directions`. A pair's two share it."""
        table, words, own, offsets = self._table, self._words, self._rows, tokens.offsets[: len(directions) + 1]
        ids, owners = tokens.ids[: offsets[-1]], np.arange(len(directions)).repeat(np.diff(offsets))
        pairs = find_all(table, next(ngram_keys(tokens.keys[: len(ids)], offsets, [2])))
        known, paired, unseen = map(np.flatnonzero, ((ids >= 0) & (ids < words), pairs >= 0, ids < 0))
        places, rows = np.append(known, paired), np.append(ids[known], words + pairs[paired])
        _, which, counts = np.unique(owners[places] * len(own) + rows, return_inverse=True, return_counts=True)
        keys, sizes = char_ngrams_of(tokens.spell(~ids[unseen]))
        runs = find_all(table, keys)
        places, rows = (
            np.append(places, unseen.repeat(np.diff(sizes))[runs >= 0]),
            np.append(rows, words + runs[runs >= 0]),
        )
        counts = np.append(counts[which], np.ones(len(places) - len(which)))
        amounts, (scales, masses) = 1 + np.log(counts), own[rows, :_FACTOR_BYTES].view(np.float32).T
        lengths = np.sqrt(np.bincount(owners[places], amounts**2 * masses / counts, len(directions)) + 1e-12)
        if len(self._sparse[2]):
            which, classes, weights = self.entries(rows)
            pulls = np.bincount(which, weights * directions[owners[places[which]], classes], len(rows))
        else:  # Zeros meet a row's factors.
            pulls = row_products(own, rows, np.pad(directions, ((0, 0), (_FACTOR_BYTES, 0))), owners[places])
        values, partners = pulls * scales * amounts / counts / lengths[owners[places]], places.copy()
        partners[len(known) : len(known) + len(paired)] = np.maximum(paired - 1, offsets[owners[paired]])
        return (np.bincount(places, values, len(ids)) + np.bincount(partners, values, len(ids))) / 2
