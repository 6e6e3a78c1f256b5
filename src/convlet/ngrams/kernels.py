"""The kernels that add the n-gram term to a batch's logits, and attribute it to the tokens."""

from typing import Any

import numpy as np

from convlet.kernels.jit import float_kernel, kernel, opaque, prefetch
from convlet.kernels.rows import add_scaled
from convlet.kernels.simd import multiply_add, width_of, zeros
from convlet.kernels.simd_memory import load, load_unmasked, store
from convlet.text.keys import find_each
from convlet.text.ngram_terms import PREFETCH_DISTANCE, Tally, char_ngram_keys, column_keys, count_terms, extend_ngrams

FACTOR_BYTES = 8  # A row starts with its scale and squared norm, so one cache line brings all of a short row.

Rows = tuple[np.ndarray, np.ndarray]  # The same memory, as int8 and as float32.
Sparse = tuple[np.ndarray, np.ndarray, np.ndarray]  # Weights that are not in the rows: with classes and row offsets.


@kernel
def find_terms(
    ids: np.ndarray,
    offsets: np.ndarray,
    letters: np.ndarray,
    letter_offsets: np.ndarray,
    word_keys: np.ndarray,
    table: np.ndarray,
    has_columns: bool,
    n_words: int,
    first_key: int,
    keys: np.ndarray,
    matches: np.ndarray,
    match_offsets: np.ndarray,
    tally: Tally,
    term_offsets: np.ndarray,
    texts: int,
) -> None:
    """Look up the bigrams, any column terms and the unseen words' character n-grams, and then do `count_terms`."""
    extend_ngrams(word_keys, word_keys, offsets[: texts + 1], keys)
    count, text = offsets[texts], 0
    if has_columns:
        column_keys(word_keys, offsets[: texts + 1], keys[count:])
        count *= 2
    for token in range(offsets[texts]):
        word = opaque(ids[token])
        if word < 0:
            while offsets[text] <= token:
                match_offsets[text], text = count, text + 1
            count += char_ngram_keys(letters[letter_offsets[~word] : letter_offsets[~word + 1]], keys[count:])
    for rest in range(text, texts + 1):
        match_offsets[opaque(rest)] = count
    find_each(table, keys[:count], matches)
    count_terms(ids, offsets[: texts + 1], matches, match_offsets, has_columns, n_words, first_key, tally, term_offsets)


@kernel
def _summed(tally: Tally, first: int, end: int, rows: Rows, start: int, total: Any) -> tuple[Any, np.float32]:
    """Return the sums of the classes from `start` on over one text's terms, and the inverse of the text's norm."""
    (_, _, terms, frequencies), (weights, factors), squared_norm = tally, rows, np.float32(1e-12)
    column = FACTOR_BYTES + start
    for index in range(np.uint64(first), np.uint64(end)):
        ahead = np.int64(weights.ctypes.data) + terms[index + np.uint64(PREFETCH_DISTANCE)] * weights.shape[1]
        prefetch(ahead + start)
        for line in range(width_of(total) - 1, 7, -64):
            prefetch(ahead + column + line)
        term, frequency = np.uint32(terms[index]), frequencies[opaque(index)]
        squared_norm += frequency * frequency * factors[term, 1]
        total = multiply_add(load_unmasked(weights, (term, column), total), frequency * factors[term, 0], total)
    return total, np.float32(1) / np.sqrt(squared_norm)


@kernel
def _add_block(
    tally: Tally, term_range: tuple[int, int], rows: Rows, biases: np.ndarray, start: int, zero: Any, logits: np.ndarray
) -> np.float32:
    total, inverse_norm = _summed(tally, term_range[0], term_range[1], rows, start, zero)
    store(logits, (start,), load(logits, (start,), zero) + (total * inverse_norm + load(biases, (start,), zero)))
    return inverse_norm


@kernel
def add_dense(
    block: int | None,
    last_block: int,
    tally: Tally,
    term_offsets: np.ndarray,
    inverse_norms: np.ndarray,
    rows: Rows,
    biases: np.ndarray,
    logits: np.ndarray,
    texts: int,
) -> None:
    """The blocks are those of `blocks_for`. Loads go past a row's end, as `table_empty` allows."""
    last_start = (len(biases) - 1) // 64 * 64
    for text in range(texts):
        term_range, result = (term_offsets[text], term_offsets[text + 1]), logits[text]
        if block is not None:
            for start in range(0, last_start, 64):
                _add_block(tally, term_range, rows, biases, start, zeros(block), result)
        inverse_norms[text] = _add_block(tally, term_range, rows, biases, last_start, zeros(last_block), result)


@kernel
def add_sparse(
    sparse: Sparse,
    tally: Tally,
    term_offsets: np.ndarray,
    inverse_norms: np.ndarray,
    rows: Rows,
    biases: np.ndarray,
    logits: np.ndarray,
    texts: int,
) -> None:
    (weights, classes, offsets), (_, _, terms, frequencies) = sparse, tally
    for text in range(texts):
        inverse_norms[text] = _summed(tally, term_offsets[text], term_offsets[text + 1], rows, 0, zeros(8))[1]
        add_scaled(logits[text], biases, np.float32(1))
        for index in range(term_offsets[text], term_offsets[text + 1]):
            factor = frequencies[index] * inverse_norms[text] * rows[1][terms[index], 0]
            for entry in range(np.uint64(offsets[terms[index]]), np.uint64(offsets[terms[index] + 1])):
                logits[text, np.uint32(classes[entry])] += factor * np.float32(weights[entry])


@float_kernel
def _contribution(term: int, rows: Rows, sparse: Sparse, gradient: np.ndarray) -> float:
    """Return what a term with a TF of 1 adds to `logits @ gradient`, before the text is normalised."""
    (weights, classes, offsets), total = sparse, np.float32(0)
    if len(offsets):
        for entry in range(offsets[term], offsets[term + 1]):
            total += gradient[classes[entry]] * np.float32(weights[entry])
    else:
        row = rows[0][term, FACTOR_BYTES:]
        for index in range(len(gradient)):
            total += gradient[index] * np.float32(row[index])
    return total * rows[1][term, 0]


@kernel
def _per_occurrence(frequency: np.float32) -> float:
    """Return a sublinear TF, which is 1 + log(count), over that count."""
    return 1.0 if frequency == 1 else frequency * np.exp(1.0 - frequency)


@kernel
def attribute(
    tokens: tuple[np.ndarray, ...],
    lookups: tuple[np.ndarray, ...],
    tally: Tally,
    term_offsets: np.ndarray,
    inverse_norms: np.ndarray,
    has_columns: bool,
    first_key: int,
    rows: Rows,
    sparse: Sparse,
    gradients: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add to `out` each token's part in its text's `logits @ gradient`, from the terms that scoring has found."""
    (ids, offsets, letters, letter_offsets), (keys, matches, match_offsets) = tokens, lookups
    places, _, terms, frequencies = tally  # The counters are borrowed, and left at 0 again.
    for text, gradient in enumerate(gradients):
        first, entry, inverse_norm = offsets[text], match_offsets[text], inverse_norms[text]
        for index in range(term_offsets[text], term_offsets[text + 1]):
            places[terms[index]] = index
        for token in range(first, offsets[text + 1]):
            word, pair, total = ids[token], first_key + matches[token], 0.0
            if pair >= first_key:  # A pair's two words get half each.
                total = _per_occurrence(frequencies[places[pair]]) / 2 * _contribution(pair, rows, sparse, gradient)
                out[max(token - 1, first)] += total * inverse_norm
            term = first_key + (matches[offsets[len(gradients)] + token] if has_columns else -1)
            if term >= first_key:
                total += _per_occurrence(frequencies[places[term]]) * _contribution(term, rows, sparse, gradient)
            if 0 <= word < first_key:
                total += _per_occurrence(frequencies[places[word]]) * _contribution(word, rows, sparse, gradient)
            elif word < 0:
                count = char_ngram_keys(letters[letter_offsets[~word] : letter_offsets[~word + 1]], keys)
                for match in matches[entry : entry + count]:
                    total += _contribution(first_key + match, rows, sparse, gradient) if match >= 0 else 0
                entry += count
            out[token] += total * inverse_norm
        for term in terms[term_offsets[text] : term_offsets[text + 1]]:
            places[term] = 0
