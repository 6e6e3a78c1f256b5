"""Word vectors are learnt from raw text, by PPMI and SVD or by skip-gram."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from convlet.errors import DataError
from convlet.support.arrays import offsets_of
from convlet.text.alphabet import Alphabet
from convlet.text.corpus import Corpus
from convlet.vectors.skip_gram import skip_gram_vectors

_MAX_WORDS = 200_000
_CHUNK_TOKENS = 2_000_000
# Both are as Levy, Goldberg and Dagan (2015) advise. The first stops rare contexts from dominating.
_CONTEXT_POWER, _SINGULAR_POWER = 0.75, 0.5


class VectorLearner:
    """A tokenised corpus from which to learn vectors of shape (n_words, dimensions), in the order of `words`.

    Rare words are dropped before the windows are laid, as in word2vec. No window crosses the end of a text.
    """

    def __init__(
        self, texts: Sequence[str], tokens: str, min_count: int, dimensions: int, window: int, seed: int
    ) -> None:
        corpus = Corpus.from_texts([*texts, ""], Alphabet.from_unicode().splitting(tokens), min_words=_MAX_WORDS)
        self.words = corpus.words[: (corpus.counts()[:_MAX_WORDS] >= min_count).sum()]
        kept = corpus.ids < len(self.words)
        self._ids, self._offsets = corpus.ids[kept], offsets_of(kept)[corpus.offsets]
        self._dimensions, self._window, self._seed = dimensions, window, seed
        if len(self.words) < 2 or np.diff(self._offsets).max() < 2:
            raise DataError(
                f"No text has two words that occur at least {min_count} times. Give more text, or lower --min-count."
            )

    def _cooccurrences(self) -> sparse.csr_array:
        """Return how often each word has each other in its window, shape (n_words, n_words)."""
        text_indices = np.arange(len(self._offsets) - 1).repeat(np.diff(self._offsets))
        shape = len(self.words), len(self.words)
        counts = sparse.csr_array(shape)
        for start in range(0, len(text_indices), _CHUNK_TOKENS):
            for distance in range(1, self._window + 1):
                left = np.arange(start, min(start + _CHUNK_TOKENS, len(text_indices) - distance))
                left = left[text_indices[left] == text_indices[left + distance]]
                counts += sparse.csr_array((np.ones(len(left)), (self._ids[left], self._ids[left + distance])), shape)
        return counts + counts.T

    def ppmi(self) -> sparse.csr_array:
        """Return the positive pointwise mutual information, shape (n_words, n_words)."""
        counts = self._cooccurrences().tocoo()
        totals = counts.sum(axis=1)
        context_probabilities = totals**_CONTEXT_POWER / (totals**_CONTEXT_POWER).sum()
        pmi = np.log(counts.data / (totals[counts.row] * context_probabilities[counts.col]))
        kept = pmi > 0
        return sparse.csr_array((pmi[kept].astype(np.float32), (counts.row[kept], counts.col[kept])), counts.shape)

    def by_ppmi(self) -> np.ndarray:
        """Factorise the PPMI matrix. With fewer words than dimensions, the remaining columns are zero."""
        rank = min(self._dimensions, len(self.words))
        left, singular_values, _ = randomized_svd(self.ppmi(), rank, random_state=self._seed)
        return np.pad(left * singular_values**_SINGULAR_POWER, ((0, 0), (0, self._dimensions - rank)))

    def by_word2vec(self, epochs: int, threads: int) -> np.ndarray:
        return skip_gram_vectors(self._ids, self._offsets, self._dimensions, self._window, epochs, self._seed, threads)
