"""The n-gram term: weighting the features and fitting the SVM."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from convlet.kernels.quantisation import quantise
from convlet.model import Model
from convlet.ngrams.features import NgramFeatures
from convlet.ngrams.svm import fit_svm
from convlet.support.arrays import Arrays
from convlet.text.corpus import Corpus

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
    weights: Any  # Dense or sparse.
    masses: np.ndarray
    biases: np.ndarray

    def scores(self, rows: np.ndarray) -> np.ndarray:
        texts = self.features.texts[rows]
        return _normalised(texts, self.masses) @ self.weights[: texts.shape[1]] + self.biases

    def reordered(self, order: np.ndarray) -> "LinearTerm":
        return self._replace(weights=self.weights[:, order], biases=self.biases[order])

    def arrays(self, factor: float) -> Arrays:
        """What `NgramTerm` reads, with every score multiplied by `factor`."""
        arrays = {"ngrams/keys": self.features.keys, "ngrams/biases": self.biases * np.float32(factor)}
        stored = np.delete(np.arange(len(self.masses)), self.features.unseen)
        weights, masses = self.weights[stored], self.masses[stored]
        if isinstance(weights, np.ndarray):
            arrays["ngrams/weights"], scales = quantise(weights)
        else:
            offsets, scales = weights.indptr, abs(weights).max(axis=1).toarray() / 127
            arrays["ngrams/weights"] = np.rint(weights.data / np.repeat(scales, np.diff(offsets))).astype(np.int8)
            arrays["ngrams/classes"] = weights.indices.astype(np.int32)
            arrays["ngrams/offsets"] = offsets.astype(np.int64)
        return arrays | {"ngrams/factors": np.stack([scales * factor, masses], axis=1).astype(np.float32)}


def features_for(corpus: Corpus, words: int, classes: int, older: Model | None = None) -> NgramFeatures:
    most = min(_MOST_FEATURES, _MOST_DENSE_WEIGHTS // min(classes, _MOST_DENSE_CLASSES))
    known = older.arrays.get("ngrams/keys") if older else None
    return NgramFeatures.of(corpus, min(words, most), most, np.empty(0, np.uint64) if known is None else known)


def carried_term(
    older: Model, features: NgramFeatures, words: list[str], places: np.ndarray, classes: int
) -> LinearTerm | None:
    """An older model's term as the SVM gave it, laid out for these features. `places` are those of its classes."""
    arrays, share = older.arrays, older.header["training"].get("blend", {}).get("ngrams")
    if not (older.network.recipe.ngrams and share):
        return None
    (scales, masses), weights, keys = (
        np.abs(arrays["ngrams/factors"].T),
        arrays["ngrams/weights"],
        arrays["ngrams/keys"],
    )
    parts = (weights, arrays["ngrams/classes"], arrays["ngrams/offsets"]) if weights.ndim == 1 else weights
    found = sparse.coo_array(sparse.csr_array(parts, (len(scales), len(places))))
    unseen = features.unseen
    entries = [*words[: unseen.start], *[None] * (unseen.stop - unseen.start), *features.keys.tolist()]
    now = {entry: row for row, entry in enumerate(entries)}
    rows = np.array([now.get(entry, -1) for entry in (*older.words[: len(scales) - len(keys)], *keys.tolist())])
    kept, biases, carried = rows[found.row] >= 0, np.full(classes, -1, np.float32), np.zeros(len(entries), np.float32)
    biases[places], carried[rows[rows >= 0]] = arrays["ngrams/biases"] / share, masses[rows >= 0]
    values = (found.data * scales[found.row] / np.float32(share))[kept]
    matrix = sparse.csc_array((values, (rows[found.row[kept]], places[found.col[kept]])), (len(entries), classes))
    return LinearTerm(features, matrix, carried, biases)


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
    older: LinearTerm | None = None,
    made_up: int = 0,
) -> LinearTerm:
    """Rows with weight 0 take no part. The weights add to those of an `older` term, which has the same features,
    and which labelled the last `made_up` rows."""
    importance = _importance(features, targets, row_weights > 0)
    terms = _with_values(features.terms, features.terms.data * importance[features.terms.indices])
    runs = slice(terms.shape[0], None)
    masses = np.concatenate([terms.power(2).sum(axis=1), importance[runs] ** 2])
    if older:
        masses = np.where(older.masses > 0, older.masses, masses)
    texts = _normalised(features.texts, masses)
    classes = targets.shape[1]

    def earlier(own: slice) -> np.ndarray:
        assert older
        scores = (texts @ older.weights[: texts.shape[1], own]).toarray(order="C") + older.biases[own]
        # Made-up texts start on the right side of the margin, so they only resist change and teach nothing new.
        last = slice(len(scores) - made_up, None)
        scores[last] = np.where(targets[last, own].toarray(), scores[last].clip(min=1), scores[last].clip(max=-1))
        return scores

    def fold(weights: np.ndarray, biases: np.ndarray, own: slice) -> tuple[Any, np.ndarray]:
        folded = np.concatenate([terms @ weights, weights[runs] * importance[runs, None]])
        if older:
            folded, biases = folded + older.weights[:, own].toarray(), biases + older.biases[own]
        if classes > _MOST_DENSE_CLASSES:
            return _largest(folded, masses, _SPARSE_WEIGHTS * len(biases) // classes), biases
        return folded, biases

    costs = _COST * row_weights.astype(np.float64)
    blocks, biases = zip(
        *fit_svm(texts, terms, targets.tocsc(), costs, fold, threads, random, earlier if older else None), strict=True
    )
    weights = sparse.hstack(blocks, format="csc").tocsr() if classes > _MOST_DENSE_CLASSES else np.hstack(blocks)
    return LinearTerm(features, weights, masses, np.concatenate(biases))


def _largest(weights: np.ndarray, masses: np.ndarray, count: int) -> sparse.csc_array:
    """At most `count` weights: those that would move a text of that one term furthest."""
    sizes = np.abs(weights) / np.sqrt(masses + np.float32(1e-12))[:, None]
    notable = sizes[sizes > _NEGLIGIBLE]
    least = np.partition(notable, -count - 1)[-count - 1] if len(notable) > count else _NEGLIGIBLE
    rows, columns = np.nonzero(sizes > least)
    return sparse.csc_array((weights[rows, columns], (rows, columns)), weights.shape)
