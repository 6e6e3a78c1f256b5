"""How like the training texts a text is, for declining those that are off topic.

Two signs are added, each in standard deviations of the validation rows: how far the top logit stands above the mean
one, and the cosine between the text's mean pretrained word vector and the centroid of the predicted class. The first
alone fails where the classes are easy to tell apart, since the network then never had to learn what they are about.
The log of the confidence is added too, so that the texts on topic that are lost are more often those that are unsure.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from convlet.kernels.jit import kernel
from convlet.kernels.quantisation import quantise
from convlet.kernels.rows import add_scaled
from convlet.support.arrays import Arrays, checked, cut_by_cost, require
from convlet.tasks import MultiLabel, Task
from convlet.text.reader import Buffers, Reader
from convlet.text.strings import lengths_of

_CHUNK_CHARACTERS, _CHARACTERS_PER_TEXT = 100_000, 30

Table = tuple[np.ndarray, np.ndarray]  # int8 vectors, and a scale for each.


@kernel
def _sum_vectors(
    ids: np.ndarray,
    offsets: np.ndarray,
    words: Table,
    mixtures: tuple[np.ndarray, np.ndarray, np.ndarray],
    pieces: Table,
    with_unseen: bool,
    out: np.ndarray,
) -> None:
    numbers, weights, piece_offsets = mixtures
    for text in range(len(out)):
        for word in ids[offsets[text] : offsets[text + 1]]:
            if 0 <= word < len(words[1]):
                add_scaled(out[text], words[0][word], np.float32(words[1][word]))
            elif word < 0 and with_unseen:
                for at in range(piece_offsets[~word], piece_offsets[~word + 1]):
                    add_scaled(out[text], pieces[0][numbers[at]], weights[at] * pieces[1][numbers[at]])


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.sqrt(np.einsum("ij,ij->i", vectors, vectors)).clip(1e-12)[:, None]


def read_in_chunks(reader: Reader, texts: Sequence[str]) -> Iterator[tuple[slice, Buffers]]:
    """Each chunk of the texts, with its tokens. The reader's layout is the plain one."""
    lengths = lengths_of(texts)
    for part in cut_by_cost(lengths + _CHARACTERS_PER_TEXT, _CHUNK_CHARACTERS):
        buffers = Buffers(reader, len(lengths[part]), int(lengths[part].sum()))
        buffers.read(texts[part], lengths[part])
        yield part, buffers


def mean_vectors(reader: Reader, buffers: Buffers, with_unseen: bool = True) -> np.ndarray:
    """The direction of each text's mean pretrained word vector, shape (texts, dimensions)."""
    assert reader.pieces
    tokens, pieces = buffers.tokens, (reader.pieces.vectors, reader.pieces.scales)
    out = np.zeros((len(tokens.lengths), reader.pieces.dimensions), np.float32)
    _sum_vectors(tokens.ids, tokens.offsets, reader.facts[:2], buffers.batch.mixtures[:], pieces, with_unseen, out)
    return unit_rows(out)


def logit_margins(scores: np.ndarray) -> np.ndarray:
    """How far each row's top logit is above its mean one."""
    return scores.max(axis=1) - scores.mean(axis=1, dtype=np.float64)


def log_confidences(task: Task, scores: np.ndarray) -> np.ndarray:
    """Of each row's top class. It is 0 with several labels per row, since those do not compete."""
    return np.zeros(len(scores)) if isinstance(task, MultiLabel) else np.log(task.best(scores)[1])


class Scale(NamedTuple):
    mean: float
    deviation: float

    def standardised(self, values: np.ndarray) -> np.ndarray:
        return (values - self.mean) / self.deviation


_USUAL_MARGIN, _USUAL_SIMILARITY = Scale(0.0, 1.0), Scale(0.0, 0.1)


@dataclass(frozen=True, eq=False)
class Typicality:
    """The default scales are usual ones, for a model that has no validation rows.

    Attributes:
        centroids: unit vectors of shape (classes, dimensions), or None if only the logits count.
        threshold: the score under which a text is off topic, if the validation rows gave one.
    """

    centroids: np.ndarray | None = None
    margin: Scale = _USUAL_MARGIN
    similarity: Scale = _USUAL_SIMILARITY
    threshold: float | None = None

    @staticmethod
    def from_stored(stored: dict[str, Any] | None, arrays: Arrays, classes: int, dimensions: int) -> "Typicality":
        if stored is None:
            return Typicality()
        centroids = None
        if "typicality/centroids" in arrays:
            require(dimensions, "it has centroids but no pretrained vectors")
            centroids = unit_rows(checked(arrays, "typicality/centroids", np.int8, classes, dimensions).astype("f"))
        margin, similarity = (Scale(*map(float, stored[name])) for name in ("margin", "similarity"))
        require(min(margin.deviation, similarity.deviation) > 0, "a standard deviation in it is not positive")
        return Typicality(
            centroids, margin, similarity, None if stored["threshold"] is None else float(stored["threshold"])
        )

    def to_json(self) -> dict[str, Any]:
        return {"margin": list(self.margin), "similarity": list(self.similarity), "threshold": self.threshold}

    def to_arrays(self) -> Arrays:
        return {} if self.centroids is None else {"typicality/centroids": quantise(self.centroids)[0]}

    def scores(self, margins: np.ndarray, log_confidences: np.ndarray, similarities: np.ndarray | None) -> np.ndarray:
        """Higher is more typical, and the validation rows' mean is about 0."""
        scores = self.margin.standardised(margins) + log_confidences
        return scores if similarities is None else scores + self.similarity.standardised(similarities)
