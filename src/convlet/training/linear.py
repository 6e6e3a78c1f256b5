"""The n-gram term: weighting the features and fitting the SVM."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from convlet.runtime.ngram_term import ngram_arrays
from convlet.support.arrays import Arrays
from convlet.text.corpus import Corpus
from convlet.training.ngram_features import NgramFeatures
from convlet.training.svm import fit_svm

# Words, pairs and runs are each cut to fit these, so the term stays small with thousands of classes.
_MOST_FEATURES = 2**18
_MOST_WEIGHTS = 2**24

_RARITY_POWER, _CONTRAST_POWER = 0.7, 0.5
_RUN_WEIGHT = 0.5  # A word has about ten runs, which would otherwise drown it.
_COST = 1.0


class LinearTerm(NamedTuple):
    """Rows are the terms, then the runs."""

    features: NgramFeatures
    weights: np.ndarray
    masses: np.ndarray
    biases: np.ndarray

    def scores(self, rows: np.ndarray) -> np.ndarray:
        texts = self.features.texts[rows]
        return _normalised(texts, self.masses) @ self.weights[: texts.shape[1]] + self.biases

    def arrays(self, factor: float) -> Arrays:
        return ngram_arrays(self.features.keys, self.weights * factor, self.masses, self.biases * factor)


def features_for(corpus: Corpus, words: int, classes: int) -> NgramFeatures:
    most = min(_MOST_FEATURES, _MOST_WEIGHTS // classes)
    return NgramFeatures.of(corpus, min(words, most), most)


def _with_values(matrix: sparse.csr_array, values: np.ndarray) -> sparse.csr_array:
    return sparse.csr_array((values.astype(np.float32, copy=False), matrix.indices, matrix.indptr), matrix.shape)


def _normalised(texts: sparse.csr_array, masses: np.ndarray) -> sparse.csr_array:
    """Divide by each text's length, reckoned as if its words shared no runs, so that prediction needs only a sum."""
    lengths = np.sqrt(_with_values(texts, texts.data**2) @ masses[: texts.shape[1]] + np.float32(1e-12))
    return _with_values(texts, texts.data / np.repeat(lengths, np.diff(texts.indptr)))


def _importance(features: NgramFeatures, targets: sparse.csr_array, used: np.ndarray) -> np.ndarray:
    """Each feature's rarity (IDF) times its contrast, the largest naive Bayes log-odds (Wang and Manning 2012)."""
    present = _with_values(features.texts, np.ones(features.texts.nnz, np.float32)).T
    rows = used.sum()
    # The share of texts without a feature, taking the words that hold it to occur independently.
    without = np.exp(features.terms.T @ np.log1p(-(present @ used.astype(np.float32)) / (rows + 1.0)))
    rarity = np.log((1 + rows) / (1 + rows * (1 - without))) + 1

    labelled = sparse.csr_array(targets.multiply(used[:, None]), dtype=np.float32)
    inside = (features.terms.T @ (labelled.T @ present.T).T).toarray()
    everywhere = features.terms.T @ (present @ used.astype(np.float32))
    shares = ((inside.sum(axis=0) + 1) / (everywhere.sum() + 2)).clip(1e-6, 1 - 1e-6)
    odds = (inside / shares + 2) / ((everywhere[:, None] - inside).clip(0) / (1 - shares) + 2)
    contrast = np.log(odds.max(axis=1).clip(1)) + 0.1

    importance = rarity**_RARITY_POWER * contrast**_CONTRAST_POWER * (everywhere > 0)
    importance[features.terms.shape[0] :] *= _RUN_WEIGHT
    return importance.astype(np.float32)


def fit_linear_term(
    features: NgramFeatures,
    targets: sparse.csr_array,
    row_weights: np.ndarray,
    threads: int,
    random: np.random.Generator,
) -> LinearTerm:
    """Rows with weight 0 take no part."""
    importance = _importance(features, targets, row_weights > 0)
    terms = _with_values(features.terms, features.terms.data * importance[features.terms.indices])
    runs = slice(terms.shape[0], None)
    masses = np.concatenate([terms.power(2).sum(axis=1), importance[runs] ** 2])
    texts = _normalised(features.texts, masses)
    weights, biases = fit_svm(texts, terms, targets.tocsc(), _COST * row_weights.astype(np.float64), threads, random)
    folded = np.concatenate([terms @ weights, weights[runs] * importance[runs, None]])
    return LinearTerm(features, folded, masses, biases)
