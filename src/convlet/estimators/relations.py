"""The estimator for relations."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from convlet.estimators.classifier import Classifier
from convlet.extraction.batches import extract, is_one_text
from convlet.extraction.triples import Extractor
from convlet.networks.settings import RelationSettings, with_settings_documented


@dataclass(eq=False, repr=False, kw_only=True)
class RelationClassifier(RelationSettings[None], Classifier):
    """Names the relation between two entities of a text.

    A row is a `Mention`, or a string with `<e1>` and `<e2>` tags. Either entity may come first in the text.
    Besides the parameters of `TextClassifier`, it takes:

    Parameters
    ----------
    model : "auto", "zeng" or "pcnn"
    negative : label
        The label that means no relation. By default Other, NA, unknown or no_relation, in any letter case.
    {settings}
    """

    __doc__ = with_settings_documented(__doc__, RelationSettings)
    _kind = "relation"

    negative: Any = None

    def evidence(self, X: Any) -> np.ndarray:
        """Return each row's weight in its bag's answer, shape (rows,). The weights of one bag add up to 1."""
        bags = self._fitted().run(X, self.n_jobs, bags=True).bags
        assert bags
        return bags.evidence

    def extract(
        self,
        text: Any,
        spans: Any = None,
        *,
        precision: float | None = None,
        threshold: float | None = None,
        rename_types: Mapping[str, str] | None = None,
        ignore_types: bool = False,
    ) -> list[Any]:
        """Return every related pair of entities as (head, relation, tail, confidence), the most confident first.

        Give a string and its entities' (start, end) or (start, end, type) spans, or a spaCy `Doc`. For many texts,
        give an iterable of either, with a list of spans for each string. The result then has a list for each.

        `precision` and `threshold` leave out the less confident triples. A relation is given only between the types
        that it joined in training, unless `ignore_types` is set. `rename_types` maps other names to the model's.
        """
        extractor = Extractor(self._fitted(), self.n_jobs, precision, threshold, rename_types, ignore_types)
        return extract(extractor, [text], [spans])[0] if is_one_text(text) else extract(extractor, text, spans)
