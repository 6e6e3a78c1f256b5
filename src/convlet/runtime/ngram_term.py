"""The linear n-gram term that is added to a network's scores.

Each row holds a term's int8 weights by class, already multiplied by its rarity, and its `mass`: its share of a text's
squared length. The rows are the commonest words, with their runs of letters folded in, then the pairs and the runs by
`keys`. Runs are looked up only for unseen words.
"""

import numpy as np

from convlet.support.arrays import Arrays, checked, quantise, require
from convlet.support.jit import kernel
from convlet.text.keys import find, key_table
from convlet.text.pieces import add_scaled
from convlet.text.terms import RUNS_PER_LETTER, count_terms, damped, run_keys
from convlet.text.tokeniser import MAX_LETTERS, Tokens

_RUN_ROOM = 2 * MAX_LETTERS * RUNS_PER_LETTER
_NO_LETTERS = np.empty(0, np.uint32), np.zeros(1, np.int64)


@kernel
def _add_scores(
    ids: np.ndarray,
    keys: np.ndarray,
    offsets: np.ndarray,
    letters: np.ndarray,
    letter_offsets: np.ndarray,
    table: np.ndarray,
    words: int,
    weights: np.ndarray,
    factors: np.ndarray,
    biases: np.ndarray,
    scratch: np.ndarray,
    scores: np.ndarray,
) -> None:
    runs, rest = scratch[:_RUN_ROOM].view(np.uint64), scratch[_RUN_ROOM:]
    total, rest = rest[: len(biases)].view(np.float32), rest[len(biases) :]
    terms, counts, slots = rest[: 2 * offsets[-1]], rest[2 * offsets[-1] : 4 * offsets[-1]], rest[4 * offsets[-1] :]
    for text in range(len(scores)):
        own_ids = ids[offsets[text] : offsets[text + 1]]
        total[:] = 0
        mass = 1e-12
        for index in range(count_terms(own_ids, keys[offsets[text] :], table, words, slots, terms, counts)):
            row, amount = terms[index], damped(counts[index])
            add_scaled(total, weights[row], amount * factors[row, 0])
            mass += amount * amount * factors[row, 1]
        for word in own_ids:
            if word < 0:
                for key in runs[: run_keys(letters[letter_offsets[~word] : letter_offsets[~word + 1]], runs)]:
                    row = words + find(table, key)
                    if row >= words:
                        add_scaled(total, weights[row], factors[row, 0])
                        mass += factors[row, 1]
        result, shrink = scores[text], np.float32(1 / np.sqrt(mass))
        for label in range(len(biases)):
            result[label] += total[label] * shrink + biases[label]


def ngram_arrays(keys: np.ndarray, weights: np.ndarray, masses: np.ndarray, biases: np.ndarray) -> Arrays:
    values, scales = quantise(weights)
    return {
        "ngrams/keys": keys,
        "ngrams/weights": values,
        "ngrams/factors": np.stack([scales, masses], axis=1).astype(np.float32),
        "ngrams/biases": biases.astype(np.float32),
    }


class NgramTerm:
    def __init__(self, arrays: Arrays, classes: int) -> None:
        keys = checked(arrays, "ngrams/keys", np.uint64, None)
        weights = checked(arrays, "ngrams/weights", np.int8, None, classes)
        require(len(weights) >= len(keys), "it has more n-grams than weights for them")
        self._constants = (
            key_table(keys),
            len(weights) - len(keys),
            weights,
            np.abs(checked(arrays, "ngrams/factors", np.float32, len(weights), 2)),
            checked(arrays, "ngrams/biases", np.float32, classes),
        )
        self._room = _RUN_ROOM + classes + 1

    def add_to(self, scores: np.ndarray, tokens: Tokens) -> None:
        letters, letter_offsets = tokens.spell_unseen() if tokens.unseen else _NO_LETTERS
        scratch = np.empty(self._room + 12 * tokens.count, np.int32)
        _add_scores(tokens.ids, tokens.keys, tokens.offsets, letters, letter_offsets, *self._constants, scratch, scores)
