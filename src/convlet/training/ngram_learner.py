"""The n-gram term of one run: the rows that it learns from, and its fits."""

import math

import numpy as np

from convlet.model.record import Blend
from convlet.ngrams.linear import LinearTerm, features_for, fit_linear_term
from convlet.text.corpus import Corpus
from convlet.training.config import TrainingConfig
from convlet.training.training_set import TrainingSet

MAX_TOKENS, MAX_ROWS = 20_000_000, 1_000_000  # The SVM takes about 40 bytes for each token and 300 for each row.
_MIN_ROWS_PER_CLASS = 20


def _sample(lengths: np.ndarray, rows: TrainingSet, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return some rows with all the validation ones, and weights that undo the sampling. Rare classes keep more."""
    fraction, targets = min(1.0, MAX_TOKENS / lengths.sum(), MAX_ROWS / len(lengths)), rows.targets
    needed = _MIN_ROWS_PER_CLASS / np.bincount(targets.indices)[targets.indices]
    rates = np.bincount(targets.rows, needed, targets.n_rows).clip(fraction, 1)
    rates[rows.validation_rows] = 1
    sample = np.flatnonzero(np.random.default_rng(seed).random(len(rates)) < rates)
    return sample, rows.weights[sample] * (fraction / rates[sample]).astype(np.float32)


class NgramLearner:
    """The last `n_soft` of the rows were labelled by another model.

    Attributes:
        blend_prior: the blend that a few validation rows cannot pull the model far from.
    """

    def __init__(
        self, corpus: Corpus, rows: TrainingSet, words: list[str], config: TrainingConfig, n_soft: int
    ) -> None:
        task, self._threads = rows.task, config.threads
        self._sample, self._weights = _sample(corpus.lengths, rows, config.seed)
        self._targets = rows.targets.select(self._sample).to_sparse(len(task.classes))
        self._n_soft = int((self._sample >= len(rows.weights) - n_soft).sum())
        self._features = features_for(
            corpus.select(self._sample),
            len(words),
            len(task.classes),
            config.start.ngram_keys,
            rows.inputs.schema is not None,
        )
        # What validation rows typically choose. An SVM's margins stay near 1, but logits grow with the classes.
        typical = Blend(0.55, 0.5 + 0.5 * math.log(len(task.classes) if task.is_single_label else 2))
        initial = config.start.ngram_term(self._features, words, task)
        self._initial = initial[0] if initial else None
        self.blend_prior = initial[1] if initial else typical

    def fit(self, mask: np.ndarray, random: np.random.Generator) -> LinearTerm:
        """Fit the term to a mask of the training set's rows."""
        weights = self._weights * mask[self._sample]
        return fit_linear_term(
            self._features, self._targets, weights, self._threads, random, self._initial, self._n_soft
        )

    def margins(self, term: LinearTerm, rows: np.ndarray) -> np.ndarray:
        return term.margins(self._sample.searchsorted(rows))
