"""How much of the training text each source of vectors knows."""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from convlet.errors import ConvletWarning
from convlet.text.corpus import Corpus
from convlet.text.pieces import Pieces
from convlet.vectors.sources import sources_of

_POOR = 0.5


class Coverage(NamedTuple):
    """Shares of the distinct words and of all tokens that have a vector, and of the words that are one entry."""

    source: str
    words: float
    tokens: float
    whole_words: float

    def describe(self) -> str:
        whole = f" ({self.whole_words:.1%} whole, the rest in pieces)" if self.whole_words < self.words else ""
        shares = f"{self.words:.1%} of the words{whole}, {self.tokens:.1%} of the tokens"
        return f"Coverage of the vectors {self.source!r}: {shares}."


def coverage_of(spec: str, pieces: Pieces, corpus: Corpus, say: Callable[[str], None]) -> list[Coverage]:
    """Also reports it, with a warning for a source that covers little."""
    found, uses = [], corpus.counts()
    for source, table in zip(sources_of(spec), pieces.tables, strict=True):
        counts = np.diff(Pieces([table]).split(corpus.words).offsets)
        shares = (counts > 0).mean(), uses[counts > 0].sum() / uses.sum(), (counts == 1).mean()
        found.append(Coverage(source.public_name, *map(float, shares)))
        if found[-1].tokens < _POOR:
            advice = "Check that they are for this language, and that the setting `tokens` splits words as they do."
            warnings.warn(f"{found[-1].describe()} {advice}", ConvletWarning, stacklevel=1)
        else:
            say(found[-1].describe())
    return found
