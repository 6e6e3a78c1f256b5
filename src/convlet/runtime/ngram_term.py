"""The linear n-gram term that is added to a network's scores.

Each row holds a term's int8 weights by class, already multiplied by its rarity, and its `mass`: its share of a text's
squared length. The rows are the commonest words, with their runs of letters folded in, then the pairs and the runs by
`keys`. Runs are looked up only for unseen words. With many classes, a row lists only its largest weights.
"""

import numpy as np

from convlet.support.arrays import Arrays, add_scaled, aligned_empty, checked, require, round_up, runs_from
from convlet.support.jit import Step, bind, kernel, prefetch_row
from convlet.text.keys import expect, find, find_all, key_table
from convlet.text.sequences import ngram_keys
from convlet.text.terms import RUNS_PER_LETTER, count_terms, damped, run_keys, runs_of
from convlet.text.tokeniser import MAX_LETTERS, Tokens

_LANES = 8
_FACTOR_BYTES = 8  # A row starts with its scale and its mass, so that one cache line brings all of a short row.


# The weights, classes and row offsets of a sparse term. A dense one has no offsets, and its weights in its rows.
Sparse = tuple[np.ndarray, np.ndarray, np.ndarray]


@kernel
def _add_row(total: np.ndarray, rows: np.ndarray, sparse: Sparse, row: np.int64, amount: np.float32) -> float:
    factors, (weights, classes, offsets) = rows[row][:_FACTOR_BYTES].view(np.float32), sparse
    if len(offsets):
        for place in range(offsets[row], offsets[row + 1]):
            total[classes[place]] += amount * factors[0] * np.float32(weights[place])
    else:
        add_scaled(total, rows[row][_FACTOR_BYTES:], amount * factors[0])
    return amount * amount * factors[1]


@kernel
def _add_scores(
    ids: np.ndarray,
    keys: np.ndarray,
    offsets: np.ndarray,
    letters: np.ndarray,
    letter_offsets: np.ndarray,
    table: np.ndarray,
    words: int,
    rows: np.ndarray,
    sparse: Sparse,
    biases: np.ndarray,
    runs: np.ndarray,
    total: np.ndarray,
    scratch: np.ndarray,
    scores: np.ndarray,
    texts: int,
) -> None:
    room = 2 * offsets[texts]
    terms, counts, slots = scratch[:room], scratch[room : 2 * room], scratch[2 * room :]
    for text in range(texts):
        own_ids = ids[offsets[text] : offsets[text + 1]]
        found = count_terms(own_ids, keys[offsets[text] :], table, words, slots, terms, counts)
        for term in terms[:found]:
            prefetch_row(rows, term)
        total[:] = 0
        mass = 1e-12
        for word in own_ids:
            if word < 0:
                own_runs = runs[: run_keys(letters[letter_offsets[~word] : letter_offsets[~word + 1]], runs)]
                for key in own_runs:
                    expect(table, key)
                known = 0
                for key in own_runs:
                    row = words + find(table, key)
                    prefetch_row(rows, row)
                    runs[known] = row
                    known += row >= words
                for place in range(known):
                    mass += _add_row(total, rows, sparse, np.int64(runs[place]), np.float32(1))
        for index in range(found):
            mass += _add_row(total, rows, sparse, np.int64(terms[index]), damped(counts[index]))
        result, shrink = scores[text], np.float32(1 / np.sqrt(mass))
        for label in range(len(biases)):
            result[label] += total[label] * shrink + biases[label]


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
        # Padding to whole vector registers spares each row a slow tail.
        self._width = round_up(classes, _LANES)
        if "ngrams/offsets" in arrays:
            rows, sparse = factors.view(np.int8), _checked_sparse(arrays, len(factors), classes)
        else:
            weights = checked(arrays, "ngrams/weights", np.int8, len(factors), classes)
            rows = np.hstack([factors.view(np.int8), weights, np.zeros((len(weights), self._width - classes), np.int8)])
            sparse = np.empty(0, np.int8), np.empty(0, np.int32), np.empty(0, np.int64)
        biases = checked(arrays, "ngrams/biases", np.float32, classes)
        self._constants = key_table(keys), len(rows) - len(keys), rows, sparse, biases

    def step(self, tokens: Tokens, scores: np.ndarray) -> Step:
        """Adds the term to `scores`."""
        found = tokens.ids, tokens.keys, tokens.offsets, tokens.letters, tokens.letter_offsets
        runs, total = np.empty(MAX_LETTERS * RUNS_PER_LETTER, np.uint64), aligned_empty((self._width,), np.float32)
        scratch = np.empty(20 * tokens.most_characters + 1, np.int32)
        return bind(_add_scores, *found, *self._constants, runs, total, scratch, scores)

    def entries(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The weights of these rows: for each, its row's place in `rows`, its class and its value."""
        _, _, own, (weights, classes, offsets), biases = self._constants
        if not len(offsets):
            values = own[rows, _FACTOR_BYTES : _FACTOR_BYTES + len(biases)]
            return *np.divmod(np.arange(values.size), len(biases)), values.ravel()
        places, sizes = runs_from(offsets[rows], (offsets[rows + 1] - offsets[rows]).clip(0))
        return np.arange(len(rows)).repeat(np.diff(sizes)), classes[places], weights[places]

    def shares(self, tokens: Tokens, directions: np.ndarray) -> np.ndarray:
        """What each token adds to its text's scores times that text's row of `directions`. A pair's two share it."""
        (table, words, own, _, _), offsets = self._constants, tokens.offsets[: len(directions) + 1]
        ids, owners = tokens.ids[: offsets[-1]], np.arange(len(directions)).repeat(np.diff(offsets))
        pairs = find_all(table, next(ngram_keys(tokens.keys[: len(ids)], offsets, [2])))
        known, paired, unseen = map(np.flatnonzero, ((ids >= 0) & (ids < words), pairs >= 0, ids < 0))
        places, rows = np.append(known, paired), np.append(ids[known], words + pairs[paired])
        _, which, counts = np.unique(owners[places] * len(own) + rows, return_inverse=True, return_counts=True)
        keys, sizes = runs_of(tokens.spell(~ids[unseen]))
        runs = find_all(table, keys)
        places, rows = (
            np.append(places, unseen.repeat(np.diff(sizes))[runs >= 0]),
            np.append(rows, words + runs[runs >= 0]),
        )
        counts = np.append(counts[which], np.ones(len(places) - len(which)))
        amounts, (scales, masses) = 1 + np.log(counts), own[rows, :_FACTOR_BYTES].view(np.float32).T
        lengths = np.sqrt(np.bincount(owners[places], amounts**2 * masses / counts, len(directions)) + 1e-12)
        which, classes, weights = self.entries(rows)
        pulls = np.bincount(which, weights * directions[owners[places[which]], classes], len(rows))
        values, partners = pulls * scales * amounts / counts / lengths[owners[places]], places.copy()
        partners[len(known) : len(known) + len(paired)] = np.maximum(paired - 1, offsets[owners[paired]])
        return (np.bincount(places, values, len(ids)) + np.bincount(partners, values, len(ids))) / 2
