"""What one pass over some rows yields."""

from typing import NamedTuple, TypedDict

import numpy as np

from convlet.tasks.decoding import Decisions
from convlet.text.inputs import ParsedRows


class WeightedSpans(NamedTuple):
    """Text i has the `spans`, of shape (spans, 2), and the `weights` from `offsets[i]` to `offsets[i + 1]`."""

    spans: np.ndarray
    weights: np.ndarray
    offsets: np.ndarray

    @property
    def texts(self) -> np.ndarray:
        """The text of each span."""
        return np.arange(len(self.offsets) - 1).repeat(np.diff(self.offsets))


class Bags(NamedTuple):
    """How some mentions were aggregated.

    Attributes:
        of_rows: shape (rows,), each row's bag.
        rankings: shape (bags, classes), as in `BagOutputs`.
        evidence: shape (rows,), each row's weight in its bag's answer.
    """

    of_rows: np.ndarray
    rankings: np.ndarray
    evidence: np.ndarray


class Extras(TypedDict, total=False):
    """The optional parts of a `Prediction` to compute.

    The `attributions` are for each row's likeliest class, or for `explained_class`. Only relations have `bags`.
    """

    typicality: bool
    attributions: bool
    explained_class: int | None
    bags: bool


class Prediction(NamedTuple):
    """Abstention, explanation and evaluation all read this. The optional parts are there if `Extras` asked for them.

    Attributes:
        logits: shape (rows, classes).
        decisions: the predicted labels with their confidences, before any is withheld.
        empty_rows: the indices of the rows that have a text with no tokens. They get the class prior.
        has_known_words: shape (rows,), whether the model knows a word in each of the row's texts.
        typicality: shape (rows,), how like the training texts each row is.
        attributions: each token's exact part in its label's log-odds. Only a fused TextCNN has them.
    """

    parsed: ParsedRows
    logits: np.ndarray
    decisions: Decisions
    empty_rows: np.ndarray
    has_known_words: np.ndarray | None = None
    typicality: np.ndarray | None = None
    attributions: WeightedSpans | None = None
    bags: Bags | None = None
