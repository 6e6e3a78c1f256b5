"""The n-gram term: weighting the features and fitting the SVM."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from convlet.support.arrays import Arrays, quantise
from convlet.text.corpus import Corpus
from convlet.training.ngram_features import NgramFeatures
from convlet.training.svm import fit_svm

# Words, pairs and runs are each cut to fit these.
_MOST_FEATURES = 2**18
_MOST_DENSE_WEIGHTS = 2**24
# With more classes than this, nearly all weights are close to 0, and only the largest are kept.
_MOST_DENSE_CLASSES = 128
_SPARSE_WEIGHTS, _NEGLIGIBLE = 2**22, 0.02

_RARITY_POWER, _CONTRAST_POWER = 0.7, 0.5
_RUN_WEIGHT = 0.5  # A word has about ten runs, which would otherwise drown it.
_COST = 1.0


class LinearTerm(NamedTuple):
    """Rows are the terms, then the runs."""

    features: NgramFeatures
    weights: np.ndarray | sparse.csr_array
    masses: np.ndarray
    biases: np.ndarray

    def scores(self, rows: np.ndarray) -> np.ndarray:
        texts = self.features.texts[rows]
        return _normalised(texts, self.masses) @ self.weights[: texts.shape[1]] + self.biases

    def arrays(self, factor: float) -> Arrays:
        """What `NgramTerm` reads, with every score multiplied by `factor`."""
        arrays = {"ngrams/keys": self.features.keys, "ngrams/biases": self.biases * np.float32(factor)}
        if isinstance(self.weights, np.ndarray):
            arrays["ngrams/weights"], scales = quantise(self.weights)
        else:
            offsets, scales = self.weights.indptr, abs(self.weights).max(axis=1).toarray() / 127
            arrays["ngrams/weights"] = np.rint(self.weights.data / np.repeat(scales, np.diff(offsets))).astype(np.int8)
            arrays["ngrams/classes"] = self.weights.indices.astype(np.int32)
            arrays["ngrams/offsets"] = offsets.astype(np.int64)
        return arrays | {"ngrams/factors": np.stack([scales * factor, self.masses], axis=1).astype(np.float32)}


def features_for(corpus: Corpus, words: int, classes: int) -> NgramFeatures:
    most = min(_MOST_FEATURES, _MOST_DENSE_WEIGHTS // min(classes, _MOST_DENSE_CLASSES))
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
    rows, containing = used.sum(), present @ used.astype(np.float32)
    # The share of texts without a feature, taking the words that hold it to occur independently.
    without = np.exp(features.terms.T @ np.log1p(-containing / (rows + 1.0)))
    rarity = np.log((1 + rows) / (1 + rows * (1 - without))) + 1

    labelled = sparse.csr_array(targets.multiply(used[:, None]), dtype=np.float32)
    inside = sparse.coo_array(features.terms.T @ (labelled.T @ present.T).T)
    everywhere = features.terms.T @ containing
    shares = ((inside.sum(axis=0) + 1) / (everywhere.sum() + 2)).clip(1e-6, 1 - 1e-6)[inside.col]
    odds = (inside.data / shares + 2) / ((everywhere[inside.row] - inside.data).clip(0) / (1 - shares) + 2)
    best_odds = np.ones(len(everywhere), odds.dtype)
    np.maximum.at(best_odds, inside.row, odds)
    contrast = np.log(best_odds) + 0.1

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
    classes = targets.shape[1]

    def fold(weights: np.ndarray, biases: np.ndarray) -> tuple[Any, np.ndarray]:
        folded = np.concatenate([terms @ weights, weights[runs] * importance[runs, None]])
        if classes > _MOST_DENSE_CLASSES:
            return _largest(folded, masses, _SPARSE_WEIGHTS * len(biases) // classes), biases
        return folded, biases

    costs = _COST * row_weights.astype(np.float64)
    blocks, biases = zip(*fit_svm(texts, terms, targets.tocsc(), costs, fold, threads, random), strict=True)
    weights = sparse.hstack(blocks, format="csc").tocsr() if classes > _MOST_DENSE_CLASSES else np.hstack(blocks)
    return LinearTerm(features, weights, masses, np.concatenate(biases))


def _largest(weights: np.ndarray, masses: np.ndarray, count: int) -> sparse.csc_array:
    """At most `count` weights: those that would move a text of that one term furthest."""
    sizes = np.abs(weights) / np.sqrt(masses + np.float32(1e-12))[:, None]
    notable = sizes[sizes > _NEGLIGIBLE]
    least = np.partition(notable, -count - 1)[-count - 1] if len(notable) > count else _NEGLIGIBLE
    rows, columns = np.nonzero(sizes > least)
    return sparse.csc_array((weights[rows, columns], (rows, columns)), weights.shape)
