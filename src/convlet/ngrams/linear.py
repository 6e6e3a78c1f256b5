"""The n-gram term: weighting the features and fitting the SVM."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from convlet.kernels.quantisation import quantise
from convlet.ngrams.features import NgramFeatures
from convlet.ngrams.svm import fit_svm
from convlet.ngrams.weights import NgramWeights
from convlet.text.corpus import Corpus

# Words, pairs and character n-grams are each cut to fit these.
_MAX_FEATURES = 2**18
_MAX_DENSE_WEIGHTS = 2**24
# With more classes than this, nearly all weights are close to 0, and only the largest are kept.
_MAX_DENSE_CLASSES = 128
_SPARSE_WEIGHTS, _NEGLIGIBLE = 2**22, 0.02

_IDF_POWER, _LOG_ODDS_POWER = 0.7, 0.5
_CHAR_NGRAM_WEIGHT = 0.5  # A word has about ten of them, which would otherwise drown it.
_COST = 1.0


class LinearTerm(NamedTuple):
    """The term in float32, with a row of `weights` for each of the features. With many classes they are sparse."""

    features: NgramFeatures
    weights: Any
    squared_norms: np.ndarray
    biases: np.ndarray

    def margins(self, rows: np.ndarray) -> np.ndarray:
        """Return the SVM's outputs for some rows of `features`, shape (rows, classes)."""
        texts = self.features.texts[rows]
        return _normalised(texts, self.squared_norms) @ self.weights[: texts.shape[1]] + self.biases

    def quantised(self, factor: float) -> NgramWeights:
        """Return the weights for a model to keep, with every output multiplied by `factor`."""
        stored = np.delete(np.arange(len(self.squared_norms)), self.features.unseen)
        weights, classes, offsets = self.weights[stored], None, None
        if isinstance(weights, np.ndarray):
            values, scales = quantise(weights)
        else:
            classes, offsets = weights.indices.astype(np.int32), weights.indptr.astype(np.int64)
            scales = abs(weights).max(axis=1).toarray() / 127
            values = np.rint(weights.data / np.repeat(scales, np.diff(offsets))).astype(np.int8)
        scales, squared_norms = np.array([scales * factor, self.squared_norms[stored]], np.float32)
        biases = self.biases * np.float32(factor)
        return NgramWeights(self.features.keys, values, scales, squared_norms, biases, classes, offsets)


def features_for(
    corpus: Corpus, n_words: int, n_classes: int, known_keys: np.ndarray, has_columns: bool = False
) -> NgramFeatures:
    limit = min(_MAX_FEATURES, _MAX_DENSE_WEIGHTS // min(n_classes, _MAX_DENSE_CLASSES))
    return NgramFeatures.of(corpus, min(n_words, limit), limit, known_keys, has_columns)


def _with_values(matrix: sparse.csr_array, values: np.ndarray) -> sparse.csr_array:
    return sparse.csr_array((values.astype(np.float32, copy=False), matrix.indices, matrix.indptr), matrix.shape)


def _normalised(texts: sparse.csr_array, squared_norms: np.ndarray) -> sparse.csr_array:
    """Divide by each text's norm, taken as if its words shared no features, so that prediction needs only a sum."""
    norms = np.sqrt(_with_values(texts, texts.data**2) @ squared_norms[: texts.shape[1]] + np.float32(1e-12))
    return _with_values(texts, texts.data / np.repeat(norms, np.diff(texts.indptr)))


def _importance(features: NgramFeatures, targets: sparse.csr_array, used: np.ndarray) -> np.ndarray:
    """Return each feature's IDF times its largest naive Bayes log-odds (Wang and Manning 2012), both damped."""
    present = _with_values(features.texts, np.ones(features.texts.nnz, np.float32)).T
    rows, containing = used.sum(), present @ used.astype(np.float32)
    # The fraction of texts without a feature, taking the words that hold it to occur independently.
    without = np.exp(features.terms.T @ np.log1p(-containing / (rows + 1.0)))
    idf = np.log((1 + rows) / (1 + rows * (1 - without))) + 1

    labelled = sparse.csr_array(targets.multiply(used[:, None]), dtype=np.float32)
    class_counts = sparse.coo_array(features.terms.T @ (labelled.T @ present.T).T)
    total_counts = features.terms.T @ containing
    priors = ((class_counts.sum(axis=0) + 1) / (total_counts.sum() + 2)).clip(1e-6, 1 - 1e-6)[class_counts.col]
    odds = (class_counts.data / priors + 2) / (
        (total_counts[class_counts.row] - class_counts.data).clip(0) / (1 - priors) + 2
    )
    best_odds = np.ones(len(total_counts), odds.dtype)
    np.maximum.at(best_odds, class_counts.row, odds)
    log_odds = np.log(best_odds) + 0.1

    importance = idf**_IDF_POWER * log_odds**_LOG_ODDS_POWER * (total_counts > 0)
    importance[features.terms.shape[0] :] *= _CHAR_NGRAM_WEIGHT
    return importance.astype(np.float32)


def fit_linear_term(
    features: NgramFeatures,
    targets: sparse.csr_array,
    row_weights: np.ndarray,
    threads: int,
    random: np.random.Generator,
    initial: LinearTerm | None = None,
    n_synthetic: int = 0,
) -> LinearTerm:
    """Fit the SVM to the rows whose weight is not 0.

    For a warm start, the weights add to those of an `initial` term, which labelled the last `n_synthetic` rows.
    """
    importance = _importance(features, targets, row_weights > 0)
    terms = _with_values(features.terms, features.terms.data * importance[features.terms.indices])
    char_ngrams = slice(terms.shape[0], None)
    squared_norms = np.concatenate([terms.power(2).sum(axis=1), importance[char_ngrams] ** 2])
    if initial:
        squared_norms = np.where(initial.squared_norms > 0, initial.squared_norms, squared_norms)
    texts = _normalised(features.texts, squared_norms)
    classes = targets.shape[1]

    def initial_margins(block: slice) -> np.ndarray:
        assert initial
        margins = (texts @ initial.weights[: texts.shape[1], block]).toarray(order="C") + initial.biases[block]
        # Synthetic texts start on the right side of the margin, so they only resist change and teach nothing new.
        last = slice(len(margins) - n_synthetic, None)
        margins[last] = np.where(
            targets[last, block].toarray() > 0, margins[last].clip(min=1), margins[last].clip(max=-1)
        )
        return margins

    def fold(weights: np.ndarray, biases: np.ndarray, block: slice) -> tuple[Any, np.ndarray]:
        folded = np.concatenate([terms @ weights, weights[char_ngrams] * importance[char_ngrams, None]])
        if initial:
            folded, biases = folded + initial.weights[:, block].toarray(), biases + initial.biases[block]
        if classes > _MAX_DENSE_CLASSES:
            return _largest(folded, squared_norms, _SPARSE_WEIGHTS * len(biases) // classes), biases
        return folded, biases

    costs = _COST * row_weights.astype(np.float64)
    blocks, biases = zip(
        *fit_svm(texts, terms, targets.tocsc(), costs, fold, threads, random, initial_margins if initial else None),
        strict=True,
    )
    weights = sparse.hstack(blocks, format="csc").tocsr() if classes > _MAX_DENSE_CLASSES else np.hstack(blocks)
    return LinearTerm(features, weights, squared_norms, np.concatenate(biases))


def _largest(weights: np.ndarray, squared_norms: np.ndarray, count: int) -> sparse.csc_array:
    """Keep at most `count` weights: those that would move a text of that one term furthest."""
    sizes = np.abs(weights) / np.sqrt(squared_norms + np.float32(1e-12))[:, None]
    notable = sizes[sizes > _NEGLIGIBLE]
    cutoff = np.partition(notable, -count - 1)[-count - 1] if len(notable) > count else _NEGLIGIBLE
    rows, columns = np.nonzero(sizes > cutoff)
    return sparse.csc_array((weights[rows, columns], (rows, columns)), weights.shape)
