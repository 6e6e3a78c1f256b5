"""Adding the n-gram term to a batch's logits, and attributing it to the tokens."""

from functools import partial
from typing import Any

import numpy as np

from convlet.kernels.jit import Step, bind, float_kernel, kernel, opaque, prefetch_row
from convlet.kernels.rows import add_scaled
from convlet.kernels.simd import BYTE_STEP, HALF, NARROW, WIDE, load, multiply_add, store, zeros
from convlet.ngrams.weights import NgramWeights
from convlet.support.arrays import as_table
from convlet.text.keys import find_each, key_table
from convlet.text.ngram_terms import CHAR_NGRAMS_PER_LETTER, char_ngram_keys, count_terms, extend_ngrams
from convlet.text.tokeniser import Tokens

_FACTOR_BYTES = 8  # A row starts with its scale and squared norm, so one cache line brings all of a short row.

# The weights, classes and row offsets of a sparse term. A dense one has no offsets, and its weights in its rows.
Sparse = tuple[np.ndarray, np.ndarray, np.ndarray]
Rows = tuple[np.ndarray, np.ndarray]  # The same memory, as int8 and as float32.


@kernel
def _look_up(
    ids: np.ndarray,
    offsets: np.ndarray,
    letters: np.ndarray,
    letter_offsets: np.ndarray,
    word_keys: np.ndarray,
    table: np.ndarray,
    keys: np.ndarray,
    matches: np.ndarray,
    char_ngram_offsets: np.ndarray,
    texts: int,
) -> None:
    """Write to `matches` the row of each token's pair, and then those of the unseen words' character n-grams.

    Text i has its character n-grams from `char_ngram_offsets[i]` on. Taking all the batch's keys in one go lets the
    processor fetch many of the table's lines at once.
    """
    extend_ngrams(word_keys, word_keys, offsets[: texts + 1], keys)
    count = char_ngram_offsets[0] = offsets[texts]
    for text in range(texts):
        for word in ids[offsets[text] : offsets[text + 1]]:
            if word < 0:
                count += char_ngram_keys(letters[letter_offsets[~word] : letter_offsets[~word + 1]], keys[count:])
        char_ngram_offsets[text + 1] = count
    find_each(table, keys[:count], matches)


@kernel
def _summed(terms: np.ndarray, frequencies: np.ndarray, rows: Rows, start: int, total: Any) -> tuple[Any, np.float32]:
    """Return some classes' sums over one text's terms, and the inverse of the text's norm."""
    (weights, factors), squared_norm = rows, np.float32(1e-12)
    for index in range(len(frequencies)):
        term, frequency = np.uint32(opaque(terms[index])), frequencies[index]
        squared_norm += frequency * frequency * factors[term, 1]
        total = multiply_add(load(weights, (term, _FACTOR_BYTES + start), total), frequency * factors[term, 0], total)
    return total, np.float32(1) / np.sqrt(squared_norm)


@kernel
def _add_dense(
    terms: np.ndarray,
    frequencies: np.ndarray,
    rows: Rows,
    biases: np.ndarray,
    start: int,
    zero: Any,
    logits: np.ndarray,
) -> None:
    total, inverse_norm = _summed(terms, frequencies, rows, start, zero)
    store(logits, (start,), load(logits, (start,), zero) + (total * inverse_norm + load(biases, (start,), zero)))


@kernel
def _add_rows(
    terms: np.ndarray, frequencies: np.ndarray, rows: Rows, sparse: Sparse, biases: np.ndarray, logits: np.ndarray
) -> None:
    weights, classes, offsets = sparse
    if not len(offsets):
        for start in range(0, len(biases), WIDE):
            if len(biases) - start > HALF:
                _add_dense(terms, frequencies, rows, biases, start, zeros(WIDE), logits)
            elif len(biases) - start > NARROW:
                _add_dense(terms, frequencies, rows, biases, start, zeros(HALF), logits)
            elif len(biases) - start > 8:
                _add_dense(terms, frequencies, rows, biases, start, zeros(NARROW), logits)
            else:
                _add_dense(terms, frequencies, rows, biases, start, zeros(8), logits)
        return
    inverse_norm = _summed(terms, frequencies, rows, 0, zeros(NARROW))[1]
    add_scaled(logits, biases, np.float32(1))
    for index, frequency in enumerate(frequencies):
        factor = frequency * inverse_norm * rows[1][terms[index], 0]
        for entry in range(offsets[terms[index]], offsets[terms[index] + 1]):
            logits[classes[entry]] += factor * np.float32(weights[entry])


@kernel
def _add_logits(
    ids: np.ndarray,
    offsets: np.ndarray,
    matches: np.ndarray,
    char_ngram_offsets: np.ndarray,
    words: int,
    rows: Rows,
    sparse: Sparse,
    biases: np.ndarray,
    tally: np.ndarray,
    terms: np.ndarray,
    frequencies: np.ndarray,
    term_offsets: np.ndarray,
    logits: np.ndarray,
    texts: int,
) -> None:
    count = np.uint64(0)
    term_offsets[0] = 0
    for text in range(texts + 1):
        if text < texts:
            first, last, before = offsets[text], offsets[text + 1], count
            count += np.uint64(
                count_terms(ids[first:last], matches[first:last], words, tally, terms[count:], frequencies[count:])
            )
            for match in matches[char_ngram_offsets[text] : char_ngram_offsets[text + 1]]:
                terms[count], frequencies[count] = words + match, 1
                count += np.uint64(opaque(match) >= 0)
            for term in terms[before:count]:
                prefetch_row(rows[0], term)
            term_offsets[text + 1] = count
        if text:  # One text behind, so that its rows have had time to arrive.
            first, last = term_offsets[text - 1], term_offsets[text]
            _add_rows(terms[first:last], frequencies[first:last], rows, sparse, biases, logits[text - 1])


@float_kernel
def _contribution(term: int, count: int, rows: Rows, sparse: Sparse, gradient: np.ndarray) -> float:
    """Return what each of a term's `count` occurrences adds to `logits @ gradient`, before the text is normalised."""
    (weights, classes, offsets), total = sparse, np.float32(0)
    if len(offsets):
        for entry in range(offsets[term], offsets[term + 1]):
            total += gradient[classes[entry]] * np.float32(weights[entry])
    else:
        row = rows[0][term, _FACTOR_BYTES:]
        for index in range(len(gradient)):
            total += gradient[index] * np.float32(row[index])
    return total * rows[1][term, 0] * ((1 + np.log(count)) / count if count > 1 else 1)


@kernel
def _attribute(
    tokens: tuple[np.ndarray, ...],
    buffers: tuple[np.ndarray, ...],
    words: int,
    rows: Rows,
    sparse: Sparse,
    gradients: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add to `out` each token's part in its text's `logits @ gradient`, from the terms that scoring has found."""
    (ids, offsets, letters, letter_offsets) = tokens
    keys, matches, char_ngram_offsets, tally, terms, frequencies, term_offsets = buffers
    for text, gradient in enumerate(gradients):
        first, last, entry = offsets[text], offsets[text + 1], char_ngram_offsets[text]
        text_terms = slice(term_offsets[text], term_offsets[text + 1])
        inverse_norm = _summed(terms[text_terms], frequencies[text_terms], rows, 0, zeros(8))[1]
        for token in range(first, last):
            if 0 <= ids[token] < words:
                tally[ids[token]] += 1
            if matches[token] >= 0:
                tally[words + matches[token]] += 1
        for token in range(first, last):
            word, pair, total = ids[token], words + matches[token], 0.0
            if pair >= words:  # A pair's two words get half each.
                total = _contribution(pair, tally[pair], rows, sparse, gradient) / 2
                out[max(token - 1, first)] += total * inverse_norm
            if 0 <= word < words:
                total += _contribution(word, tally[word], rows, sparse, gradient)
            elif word < 0:
                count = char_ngram_keys(letters[letter_offsets[~word] : letter_offsets[~word + 1]], keys)
                for match in matches[entry : entry + count]:
                    total += _contribution(words + match, 1, rows, sparse, gradient) if match >= 0 else 0
                entry += count
            out[token] += total * inverse_norm
        for term in terms[text_terms]:
            tally[term] = 0


class NgramScorer:
    """The weights in the layout that the kernels read. Threads can share it."""

    def __init__(self, weights: NgramWeights) -> None:
        values, self.sparse = weights.values, (np.empty(0, np.int8), np.empty(0, np.int32), np.empty(0, np.int64))
        if weights.classes is not None and weights.offsets is not None:
            values = np.zeros((len(weights.scales), 1), np.int8)
            self.sparse = weights.values, weights.classes, weights.offsets
        factors = np.stack([weights.scales, weights.squared_norms], axis=1).view(np.int8)
        rows = as_table(np.hstack([factors, np.pad(values, ((0, 0), (0, -values.shape[1] % BYTE_STEP)))]))
        self.rows, self.table = (rows, rows.view(np.float32)), key_table(weights.keys)
        self.n_words, self.biases = weights.n_words, weights.biases


class NgramWorkspace:
    """One thread's buffers for the n-gram term.

    Attributes:
        steps: they add the term to `logits`, for the texts in `tokens`.
    """

    def __init__(self, scorer: NgramScorer, tokens: Tokens, logits: np.ndarray) -> None:
        capacity = 2 * tokens.max_characters + CHAR_NGRAMS_PER_LETTER * len(tokens.letters)
        keys, frequencies = np.empty(capacity, np.uint64), np.empty(capacity, np.float32)
        matches, terms = np.empty((2, capacity), np.int32)
        char_ngram_offsets, term_offsets = np.empty((2, len(tokens.offsets)), np.int64)
        lookups = keys, matches, char_ngram_offsets
        counts = np.zeros(len(scorer.rows[0]) + 1, np.int32), terms, frequencies, term_offsets
        texts = tokens.ids, tokens.offsets, tokens.letters, tokens.letter_offsets
        weights = scorer.n_words, scorer.rows, scorer.sparse
        self.steps: list[Step] = [
            bind(_look_up, *texts, tokens.keys, scorer.table, *lookups),
            bind(_add_logits, *texts[:2], *lookups[1:], *weights, scorer.biases, *counts, logits),
        ]
        self._attribute = partial(_attribute, texts, (*lookups, *counts), *weights)

    def attribute(self, gradients: np.ndarray, out: np.ndarray) -> None:
        """After `steps`, add to `out` each token's part in its text's logits times that row of `gradients`."""
        self._attribute(gradients, out)
