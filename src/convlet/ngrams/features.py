"""The sparse TF-IDF matrix of a corpus, kept as two factors so that it takes memory in proportion to the tokens.

A text has terms (words and pairs), and a term has features: itself and, for a word, its character n-grams.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from convlet.support.arrays import commonest
from convlet.text.corpus import Corpus
from convlet.text.keys import find_all, key_table, keys_of
from convlet.text.ngram_terms import char_ngrams_of, count_terms, empty_tally
from convlet.text.sequences import term_keys
from convlet.text.word_counts import empty_sources, has_long_number, record_sources


class NgramFeatures(NamedTuple):
    """The terms are the words, then the pairs: bigrams and column terms. The features are the terms, then the
    character n-grams."""

    texts: sparse.csr_array  # (texts, terms), damped counts.
    terms: sparse.csr_array  # (terms, features), counts.
    keys: np.ndarray  # The keys of the pairs, then of the character n-grams.
    unseen: slice  # The words that the model does not store. As in prediction, they have only character n-grams.

    @staticmethod
    def of(corpus: Corpus, stored: int, limit: int, known: np.ndarray, has_columns: bool = False) -> "NgramFeatures":
        """Keep the first `stored` words, at most `limit` pairs and as many character n-grams, and the `known` keys."""
        words = max(stored, min(len(corpus.words), limit))
        keys_from = partial(term_keys, has_columns=has_columns)
        pairs = corpus.commonest_ngrams(keys_from, limit)
        present = np.concatenate(keys_from(keys_of(corpus.words)[corpus.ids], corpus.offsets))
        if len(known):
            pairs = np.append(pairs, np.setdiff1d(np.intersect1d(known, present), pairs))
        present, offsets = find_all(key_table(pairs), present), np.zeros_like(corpus.offsets)
        *_, terms, values = tally = empty_tally(words + len(pairs), len(corpus.ids) + len(present))
        count_terms(corpus.ids, corpus.offsets, present, offsets.copy(), has_columns, words, words, tally, offsets)
        shape = len(offsets) - 1, words + len(pairs)
        texts = sparse.csr_array((values[: offsets[-1]], terms[: offsets[-1]], _narrow(offsets)), shape)

        keys, columns, offsets, is_shared = _char_ngrams(corpus, stored, words)
        offsets = np.pad(offsets, (0, len(pairs)), "edge")  # A pair has no character n-grams.
        char_ngrams = sparse.csr_array((np.ones(len(columns), np.float32), columns, offsets), (shape[1], len(keys)))
        kept = commonest(char_ngrams.T @ texts.sum(axis=0) * is_shared, limit)
        keys = np.concatenate([pairs, keys[kept]])
        absent = known[~np.isin(known, keys)][: 2 * limit]
        is_feature = np.ones(shape[1], np.float32)
        is_feature[stored:words] = 0
        blocks = sparse.diags_array(is_feature), char_ngrams[:, kept], sparse.csr_array((shape[1], len(absent)))
        features = sparse.hstack(blocks, format="csr", dtype=np.float32)
        features.sum_duplicates()
        return NgramFeatures(texts, features, np.append(keys, absent), slice(stored, words))


def _char_ngrams(corpus: Corpus, stored: int, words: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the distinct keys of the first words' character n-grams; each word's as indices of those, with their
    offsets; and a mask of the keys that give nothing away, being in a stored word or in several texts."""
    unseen = ("" if has_long_number(word) else word for word in corpus.words[stored:words])
    keys, offsets = char_ngrams_of([*corpus.words[:stored], *unseen])
    keys, columns = np.unique(keys, return_inverse=True)
    sources = empty_sources(len(keys))
    for word_sources in corpus.word_sources()[:words].T:
        record_sources(columns.astype(np.int32), offsets, word_sources.astype(np.int64), sources)
    is_shared = sources[:, -1] >= 0
    is_shared[columns[: offsets[stored]]] = True
    return keys, columns, offsets, is_shared


def _narrow(offsets: np.ndarray) -> np.ndarray:
    """Return 32-bit offsets where they fit. With 64, SciPy would also widen the far longer array of columns."""
    return offsets.astype(np.int32) if offsets[-1] < 2**31 else offsets
