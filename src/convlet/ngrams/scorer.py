"""The n-gram term in prediction: its weights as the kernels read them, and each thread's buffers."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from convlet.kernels.jit import Step, bind, blocks_for
from convlet.kernels.quantisation import quantise
from convlet.ngrams import kernels
from convlet.ngrams.kernels import FACTOR_BYTES, Rows
from convlet.ngrams.weights import NgramWeights
from convlet.support.arrays import offsets_of, require, round_up, table_empty
from convlet.text.keys import key_table
from convlet.text.ngram_terms import CHAR_NGRAMS_PER_LETTER, empty_tally
from convlet.text.strings import code_points, lengths_of
from convlet.text.tokeniser import Tokens

MAX_DENSE_BYTES = 2**27
_WORDS_AT_ONCE = 4096


class _Words(NamedTuple):
    """The arrays of `Tokens` that the n-gram term reads."""

    ids: np.ndarray
    offsets: np.ndarray
    letters: np.ndarray
    letter_offsets: np.ndarray
    keys: np.ndarray


def _write_rows(rows: Rows, values: np.ndarray, scales: np.ndarray, squared_norms: np.ndarray) -> None:
    rows[0][:, FACTOR_BYTES : FACTOR_BYTES + values.shape[1]] = values
    rows[1][:, 0], rows[1][:, 1] = scales, squared_norms


class NgramScorer:
    """The weights in the layout that the kernels read. Threads can share it.

    A dense row is added far sooner than a sparse one, so sparse weights are spread out if memory allows. Then each of
    the `listed_words`, whose ids start at `first_listed`, also gets a row: the sum of its character n-grams'.

    Attributes:
        first_key: the row of the first of the weights' `keys`.
        has_columns: whether the texts are records.
    """

    def __init__(
        self, weights: NgramWeights, first_listed: int = 0, listed_words: Sequence[str] = (), has_columns: bool = False
    ) -> None:
        self.has_columns = has_columns
        self.n_words, self.biases, self.table = weights.n_words, weights.biases, key_table(weights.keys)
        n_classes, values = len(weights.biases), weights.values
        self.sparse = np.empty(0, np.int8), np.empty(0, np.int32), np.empty(0, np.int64)
        self.is_sparse = values.ndim == 1 and (len(weights.scales) + len(listed_words)) * n_classes > MAX_DENSE_BYTES
        if self.is_sparse:
            assert weights.classes is not None
            assert weights.offsets is not None
            self.sparse, listed_words = (values, weights.classes, weights.offsets), ()
        values = np.zeros((len(weights.scales), 0), np.int8) if self.is_sparse else weights.dense_values()
        require(not listed_words or self.n_words <= first_listed, "it has n-gram weights for more words than it knows")
        self.first_key = first_listed + len(listed_words) if listed_words else self.n_words

        width = FACTOR_BYTES + round_up(max(values.shape[1], 1), 8)  # Finding a sparse term's norm reads weights too.
        (rows := table_empty((self.first_key + len(weights.keys), width), np.int8)).fill(0)
        self.rows = rows, rows.view(np.float32)
        stored = values, weights.scales, weights.squared_norms
        _write_rows(self._rows(0, self.n_words), *(part[: self.n_words] for part in stored))
        _write_rows(self._rows(self.first_key, len(weights.keys)), *(part[self.n_words :] for part in stored))
        for start in range(0, len(listed_words), _WORDS_AT_ONCE):
            self._add_word_rows(listed_words[start : start + _WORDS_AT_ONCE], first_listed + start)

    def _rows(self, first: int, count: int) -> Rows:
        return self.rows[0][first : first + count], self.rows[1][first : first + count]

    def _add_word_rows(self, words: Sequence[str], first: int) -> None:
        """Score each word as a text of one unseen word, and keep that sum as its row."""
        count, letters = len(words), code_points(words)
        ids, offsets = ~np.arange(count, dtype=np.int32), np.arange(count + 1)
        tokens = _Words(ids, offsets, letters, offsets_of(lengths_of(words)), np.zeros(count, np.uint64))
        workspace = NgramWorkspace(self, tokens, sums := np.zeros((count, len(self.biases)), np.float32), False)
        for step in workspace.steps:
            step(count)
        (values, scales), norms = quantise(sums), 1 / workspace.inverse_norms
        _write_rows(self._rows(first, count), values, scales * norms, norms**2)


class NgramWorkspace:
    """One thread's buffers for the n-gram term.

    Attributes:
        steps: they add the term to `logits`, for the texts in `tokens`.
    """

    def __init__(
        self, scorer: NgramScorer, tokens: Tokens | _Words, logits: np.ndarray, is_biased: bool = True
    ) -> None:
        capacity = 3 * len(tokens.ids) + CHAR_NGRAMS_PER_LETTER * len(tokens.letters)
        match_offsets, term_offsets = np.empty((2, len(tokens.offsets)), np.int64)
        lookups = np.empty(capacity, np.uint64), np.empty(capacity, np.int32), match_offsets
        tally = empty_tally(len(scorer.rows[0]), capacity)
        texts = tokens.ids, tokens.offsets, tokens.letters, tokens.letter_offsets
        self.inverse_norms = np.empty(len(logits), np.float32)
        blocks = blocks_for(len(scorer.biases))
        adding = (kernels.add_sparse, scorer.sparse) if scorer.is_sparse else (kernels.add_dense, *blocks)
        numbering = scorer.table, scorer.has_columns, scorer.n_words, scorer.first_key
        self.steps: list[Step] = [
            bind(kernels.find_terms, *texts, tokens.keys, *numbering, *lookups, tally, term_offsets),
            bind(*adding, tally, term_offsets, self.inverse_norms, scorer.rows, scorer.biases * is_biased, logits),
        ]
        weights = scorer.has_columns, scorer.first_key, scorer.rows, scorer.sparse
        self._attribute = partial(kernels.attribute, texts, lookups, tally, term_offsets, self.inverse_norms, *weights)

    def attribute(self, gradients: np.ndarray, out: np.ndarray) -> None:
        """After `steps`, add to `out` each token's part in its text's logits times that row of `gradients`."""
        self._attribute(gradients, out)
