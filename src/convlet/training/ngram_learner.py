"""The n-gram term of one run: the rows that it learns from, and its fits."""

import numpy as np

from convlet.ngrams.linear import LinearTerm, carried_term, features_for, fit_linear_term
from convlet.text.corpus import Corpus
from convlet.training.options import Options
from convlet.training.rows import Rows

MOST_TOKENS, MOST_ROWS = 20_000_000, 1_000_000  # The SVM takes about 40 bytes for each token and 300 for each row.
_FEWEST_OF_A_CLASS = 20


def _sample(lengths: np.ndarray, rows: Rows, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Some rows with all the held-out ones, and weights that keep each class's share. Rare classes keep more."""
    share = min(1.0, MOST_TOKENS / lengths.sum(), MOST_ROWS / len(lengths))
    needs = _FEWEST_OF_A_CLASS / np.bincount(rows.targets.places, minlength=rows.matrix.shape[1]).clip(1)
    chances = (rows.matrix @ needs).clip(share, 1)
    chances[rows.held] = 1
    chosen = np.flatnonzero(np.random.default_rng(seed).random(len(chances)) < chances)
    return chosen, rows.weights[chosen] * (share / chances[chosen]).astype(np.float32)


class NgramLearner:
    """`places` are those of an older model's classes.

    Attributes:
        older: that model's term, which the new weights add to.
    """

    def __init__(self, corpus: Corpus, rows: Rows, words: list[str], options: Options, places: np.ndarray) -> None:
        self._chosen, self._weights = _sample(corpus.lengths, rows, options.seed)
        self._targets, self._threads, classes = rows.matrix[self._chosen], options.threads, rows.matrix.shape[1]
        self._lessons = int((self._chosen >= len(rows.weights) - rows.lessons).sum())
        self._features = features_for(corpus.select(self._chosen), len(words), classes, options.older)
        self.older = carried_term(options.older, self._features, words, places, classes) if options.older else None
        self.term: LinearTerm

    def fit(self, used: np.ndarray, random: np.random.Generator) -> None:
        """`used` is a mask of the run's rows."""
        weights = self._weights * used[self._chosen]
        self.term = fit_linear_term(
            self._features, self._targets, weights, self._threads, random, self.older, self._lessons
        )

    def scores(self, held: np.ndarray) -> np.ndarray:
        return self.term.scores(self._chosen.searchsorted(held))
