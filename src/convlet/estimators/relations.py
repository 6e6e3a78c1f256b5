"""`RelationClassifier`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from convlet.estimators.classifier import Classifier
from convlet.model.triples import Triple, triples_in


@dataclass(eq=False, repr=False, kw_only=True)
class RelationClassifier(Classifier):
    """Names the relation between two entities of a text.

    A row is a `Mention`, or a string with `<e1>` and `<e2>` tags. Either entity may come first in the text.
    Besides the parameters of `TextClassifier`, it takes:

    Parameters
    ----------
    model : "auto", "zeng" or "pcnn"
    bags : None, "one", "average" or "attention"
        How the sentences of a bag are joined. With one of these, each row gets its bag's answer.
    negative : label
        The label that means no relation. By default Other, NA, unknown or no_relation, in any letter case.
    features : sequence of str
        Which of L1, L2, L3, L4, L5, WF and PF "zeng" uses.
    piecewise : bool
        Whether "pcnn" pools three pieces of the sentence, or the whole as a plain CNN does.
    markers : bool
        Whether each edge of each entity is a token of its own.
    position_dimensions : int
        The size of the vector for a token's distance from each entity.
    max_distance : int
        Greater distances count as this one.
    """

    _kind = "relation"

    bags: str | None = None
    negative: Any = None
    features: Sequence[str] | None = None
    piecewise: bool | None = None
    markers: bool | None = None
    position_dimensions: int | None = None
    max_distance: int | None = None

    def evidence(self, X: Any) -> np.ndarray:
        """Each row's share in its bag's answer. The shares of one bag add up to 1."""
        return self._fitted().verdicts(X, self.n_jobs)[1].weights

    def extract(self, text: Any, spans: Any = None) -> list[Triple]:
        """Every related pair of entities as (head, relation, tail, confidence), the surest first.

        Give a string and its entities' (start, end) spans, or a spaCy `Doc`.
        """
        return triples_in(self._fitted(), text, spans, self.n_jobs)
