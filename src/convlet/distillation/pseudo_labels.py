"""Labelling texts without a teacher, by soft k-means that starts from each class's examples.

Likeness is the cosine of two mean word vectors plus that of two TF-IDF vectors. The first finds synonyms, and the
second the one word that sets two classes apart. A text's scores are also smoothed over its nearest neighbours.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import softmax

from convlet.support.arrays import unit_rows
from convlet.text.alphabet import Alphabet
from convlet.text.corpus import Corpus
from convlet.text.pieces import Pieces
from convlet.vectors.selection import select

_ROUNDS, _INVERSE_TEMPERATURE = 4, 20
_EXAMPLES_WEIGHT = 0.375  # Their share in each score, which keeps a class from wandering off to a larger cluster.
_SEMANTIC_IDF, _LEXICAL_IDF = 0.3, 0.5  # Exponents. The word vectors' lengths already mute common words.
# In full, either of these harms an inbox in which one class is most of the texts.
_CENTRING, _BALANCING = 0.5, 0.3
_BALANCING_STEPS = 8
_NEIGHBOURS, _SMOOTHING, _SMOOTHING_STEPS = 10, 0.7, 3
_MAX_COMPARED, _BLOCK = 10_000, 1000  # Neighbours are sought within parts of this size, so the time stays linear.


class _Features(NamedTuple):
    """Both have a unit row for each text."""

    semantic: np.ndarray
    lexical: sparse.csr_array

    def select(self, rows: slice) -> "_Features":
        return _Features(self.semantic[rows], self.lexical[rows])

    def centroids(self, memberships: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`memberships` has the shape (texts, classes)."""
        return unit_rows(memberships.T @ self.semantic), unit_rows((self.lexical.T @ memberships).T)

    def likeness(self, semantic: np.ndarray, lexical: np.ndarray | sparse.csr_array) -> np.ndarray:
        return self.semantic @ semantic.T + self.lexical @ lexical.T


def _features(texts: list[str], n_unlabelled: int, languages: Sequence[str]) -> _Features:
    """The examples come last. They may be in English, as labels' names often are, when the other texts are not."""
    alphabet = Alphabet.from_unicode()
    selection = select(None, texts, len(texts), languages, Corpus.from_texts(texts[n_unlabelled:], alphabet).words)
    corpus = Corpus.from_texts(texts, selection.extended(alphabet))
    counts = sparse.csr_array(
        (np.ones(len(corpus.ids), np.float32), np.array(corpus.ids), corpus.offsets), (len(texts), len(corpus.words))
    )
    counts.sum_duplicates()
    counts.data = 1 + np.log(counts.data)
    frequencies = np.bincount(counts.indices, minlength=len(corpus.words))
    idf = np.log((len(texts) + 1) / (frequencies + 0.5)).astype(np.float32)
    means = unit_rows((counts * idf**_SEMANTIC_IDF) @ Pieces([selection.table]).vectors_of(corpus.words))
    lexical = counts * idf**_LEXICAL_IDF
    lexical = lexical * (1 / np.sqrt((lexical * lexical).sum(axis=1)).clip(1e-30))[:, None]
    return _Features(unit_rows(means - _CENTRING * means[:n_unlabelled].mean(axis=0)), lexical.tocsr())


def _neighbour_means(texts: _Features) -> sparse.csr_array:
    """Return the matrix that averages over each text's nearest neighbours and the texts whose neighbour it is."""
    graphs, n_texts = [], len(texts.semantic)
    size = -(-n_texts // -(-n_texts // _MAX_COMPARED))
    for part in (texts.select(slice(start, start + size)) for start in range(0, n_texts, size)):
        count, nearest = len(part.semantic), []
        k = min(_NEIGHBOURS, count // (2 * _NEIGHBOURS)) + 1  # Among few texts, ten neighbours would span the classes.
        for start in range(0, count, _BLOCK):
            nearest.append(part.select(slice(start, start + _BLOCK)).likeness(*part).argpartition(-k)[:, -k:].copy())
        links = np.ones(count * k, np.float32), np.concatenate(nearest).ravel(), np.arange(count + 1) * k
        graphs.append(sparse.csr_array(links, (count, count)))
    graph = sparse.block_diag([each + each.T for each in graphs], "csr")
    return sparse.diags_array(1 / graph.sum(axis=1)) @ graph


def _logits(scores: np.ndarray, neighbour_means: sparse.csr_array) -> np.ndarray:
    smoothed, biases = scores, np.zeros(scores.shape[1], np.float32)
    for _ in range(_SMOOTHING_STEPS):
        smoothed = (1 - _SMOOTHING) * scores + _SMOOTHING * (neighbour_means @ smoothed)
    logits = _INVERSE_TEMPERATURE * smoothed
    for _ in range(_BALANCING_STEPS):
        biases = _BALANCING * (biases - np.log(softmax(logits + biases, axis=1).mean(axis=0) * len(biases) + 1e-6))
    return logits + biases


def pseudo_logits(texts: list[str], examples: list[str], targets: np.ndarray, languages: Sequence[str]) -> np.ndarray:
    """Return logits of shape (texts, classes). `targets` has the shape (examples, classes). Shuffle `texts`."""
    features, memberships = _features(texts + examples, len(texts), languages), targets.astype(np.float32)
    unlabelled, labelled = features.select(slice(len(texts))), features.select(slice(len(texts), None))
    semantic, lexical = labelled.centroids(memberships)
    by_examples = unlabelled.likeness(unit_rows(semantic - _CENTRING * semantic.mean(axis=0)), lexical)
    neighbour_means = _neighbour_means(unlabelled)
    logits = _logits(by_examples, neighbour_means)
    for _ in range(_ROUNDS):
        by_centroids = unlabelled.likeness(*features.centroids(np.vstack([softmax(logits, axis=1), memberships])))
        logits = _logits(_EXAMPLES_WEIGHT * by_examples + (1 - _EXAMPLES_WEIGHT) * by_centroids, neighbour_means)
    return logits
