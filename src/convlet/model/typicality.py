"""How like the training texts a text is, for abstaining on those that are off topic.

Two signals are added, each in standard deviations of the validation rows: how far the top logit stands above the mean
one, and the cosine between the text's mean pretrained word vector and the centroid of the predicted class. The first
alone fails where the classes are easy to tell apart, since the network then never had to learn what they are about.
The log of the confidence is added too, so that the texts on topic that are lost are more often those that are unsure.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from convlet.kernels.jit import kernel
from convlet.kernels.quantisation import quantise
from convlet.model.runner import Workspace
from convlet.ops.fused.plan import Columns
from convlet.ops.fused.tables import average, entries_of
from convlet.support.arrays import Arrays, checked, offsets_of, require, row_norms, unit_rows
from convlet.text.keys import find_all, key_table, keys_of
from convlet.text.pieces import Pieces
from convlet.text.vocabulary import Vocabulary


def pretrained_mean(vocabulary: Vocabulary, with_unseen: bool = True) -> Columns:
    """Plan each text's mean pretrained word vector."""
    return average(entries_of(vocabulary.pretrained, vocabulary.pieces, piece_weight=with_unseen))


def logit_margins(logits: np.ndarray) -> np.ndarray:
    """Return how far each row's top logit is above its mean one."""
    return logits.max(axis=1) - logits.mean(axis=1, dtype=np.float64)


@kernel
def _find_known_words(ids: np.ndarray, offsets: np.ndarray, is_word: np.ndarray, out: np.ndarray) -> None:
    for text in range(len(out)):
        for word in ids[offsets[text] : offsets[text + 1]]:
            if 0 <= word < len(is_word) and is_word[word]:
                out[text] = True
                break


class Familiarity(NamedTuple):
    """For each row: whether each of its texts has a known word, and its cosine with its top class's centroid."""

    has_known_words: np.ndarray
    similarities: np.ndarray | None


class FamiliarityMeter:
    """Measures a chunk from the tokens that its logits were computed from.

    A model that `is_cross_lingual` has seen no word of some of its languages, so its pretrained words count as known.
    """

    def __init__(self, vocabulary: Vocabulary, centroids: np.ndarray | None, is_cross_lingual: bool) -> None:
        self._vocabulary, self._centroids, self._is_cross_lingual = vocabulary, centroids, is_cross_lingual

    @cached_property
    def _pretrained_words(self) -> np.ndarray:
        tables = self._vocabulary.pieces.tables if self._vocabulary.pieces else ()
        return key_table(keys_of([word for table in tables for word in table.whole_words if word[:1].isalpha()]))

    @cached_property
    def _mean(self) -> Columns:
        return pretrained_mean(self._vocabulary)

    def measure(self, workspace: Workspace) -> Familiarity:
        tokens, similarities = workspace.reader.tokens, None
        has_known = np.zeros((len(workspace.outputs), workspace.texts_per_row), bool)
        _find_known_words(tokens.ids, tokens.offsets, self._vocabulary.is_alphanumeric, has_known.ravel())
        if self._is_cross_lingual:
            offsets = tokens.offsets[: has_known.size + 1]
            counts = offsets_of(find_all(self._pretrained_words, tokens.keys[: offsets[-1]]) >= 0)
            has_known |= np.diff(counts[offsets]).reshape(has_known.shape) > 0
        if self._centroids is not None:
            means, centroids = workspace.also_compute(self._mean), self._centroids[workspace.outputs.argmax(axis=1)]
            similarities = np.einsum("ij,ij->i", means, centroids) / row_norms(means)
        return Familiarity(has_known.all(axis=1), similarities)


class Scale(NamedTuple):
    mean: float
    deviation: float

    def standardised(self, values: np.ndarray) -> np.ndarray:
        return (values - self.mean) / self.deviation


_DEFAULT_MARGIN, _DEFAULT_SIMILARITY = Scale(0.0, 1.0), Scale(0.0, 0.1)


@dataclass(frozen=True, eq=False)
class Typicality:
    """The default scales are for a model that has no validation rows.

    Attributes:
        directions: the centroids' directions in int8, shape (classes, dimensions), or None if only the logits count.
        threshold: the score under which a text is off topic, if the validation rows gave one.
    """

    directions: np.ndarray | None = None
    margin: Scale = _DEFAULT_MARGIN
    similarity: Scale = _DEFAULT_SIMILARITY
    threshold: float | None = None

    @staticmethod
    def from_stored(stored: dict[str, Any] | None, arrays: Arrays, classes: int, pieces: Pieces | None) -> "Typicality":
        if stored is None:
            return Typicality()
        directions = None
        if "typicality/centroids" in arrays:
            require(pieces, "it has centroids but no pretrained vectors")
            directions = checked(arrays, "typicality/centroids", np.int8, classes, pieces.dimensions if pieces else 0)
        margin, similarity = (Scale(*map(float, stored[name])) for name in ("margin", "similarity"))
        require(min(margin.deviation, similarity.deviation) > 0, "a standard deviation in it is not positive")
        threshold = None if stored["threshold"] is None else float(stored["threshold"])
        return Typicality(directions, margin, similarity, threshold)

    def to_json(self) -> dict[str, Any]:
        return {"margin": list(self.margin), "similarity": list(self.similarity), "threshold": self.threshold}

    def to_arrays(self) -> Arrays:
        return {} if self.directions is None else {"typicality/centroids": self.directions}

    @property
    def centroids(self) -> np.ndarray | None:
        """The centroids as unit vectors."""
        return None if self.directions is None else unit_rows(self.directions.astype(np.float32))

    def with_centroids(self, centroids: np.ndarray) -> "Typicality":
        return replace(self, directions=quantise(centroids).values)

    def reordered(self, order: np.ndarray) -> "Typicality":
        return self if self.directions is None else replace(self, directions=self.directions[order])

    def scores(self, margins: np.ndarray, log_confidences: np.ndarray, similarities: np.ndarray | None) -> np.ndarray:
        """Return each row's typicality. Higher is more typical, and the validation rows' mean is about 0."""
        scores = self.margin.standardised(margins) + log_confidences
        return scores if similarities is None else scores + self.similarity.standardised(similarities)
