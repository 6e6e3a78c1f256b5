"""Coverage is how much of the training text a source of vectors knows."""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from convlet.errors import ConvletWarning
from convlet.text.corpus import Corpus
from convlet.text.pieces import Pieces
from convlet.vectors.sources import sources_of

_LOW_COVERAGE = 0.5


class Coverage(NamedTuple):
    """The fractions of the training text that one source covers.

    Attributes:
        words, tokens: the fractions of the distinct words and of all tokens that have a vector.
        whole_words: the fraction of the distinct words that are a single piece.
    """

    source: str
    words: float
    tokens: float
    whole_words: float

    def describe(self) -> str:
        whole = f" ({self.whole_words:.1%} whole, the rest in pieces)" if self.whole_words < self.words else ""
        fractions = f"{self.words:.1%} of the words{whole}, {self.tokens:.1%} of the tokens"
        return f"Coverage of the vectors {self.source!r}: {fractions}."


def coverage_of(spec: str, pieces: Pieces, corpus: Corpus, say: Callable[[str], None]) -> list[Coverage]:
    """Return each source's coverage and report it, as a warning if it is low."""
    coverages, word_counts = [], corpus.counts()
    for source, table in zip(sources_of(spec), pieces.tables, strict=True):
        n_pieces = np.diff(Pieces([table]).split(corpus.words).offsets)
        coverage = Coverage(
            source.public_name,
            words=float(np.mean(n_pieces > 0)),
            tokens=float(word_counts[n_pieces > 0].sum() / word_counts.sum()),
            whole_words=float(np.mean(n_pieces == 1)),
        )
        coverages.append(coverage)
        if coverage.tokens < _LOW_COVERAGE:
            advice = "Check that they are for this language, and that the setting `tokens` splits words as they do."
            warnings.warn(f"{coverage.describe()} {advice}", ConvletWarning, stacklevel=1)
        else:
            say(coverage.describe())
    return coverages
