"""Two texts through one encoder, compared by a hidden layer that also sees how their words match."""

from dataclasses import dataclass

from convlet.networks.base import Network
from convlet.ops.interface import Ops, Parameter, Sequence, Vector, dense_layer
from convlet.text.matching import MATCH_FEATURES, TEXTS_PER_PAIR
from convlet.text.reader import Layout


@dataclass(frozen=True)
class Pair(Network):
    """A network that encodes four texts for each row: the pair, and the words of each that the other lacks."""

    encoder: Network

    @property
    def layout(self) -> Layout:
        return self.encoder.layout._replace(pairs=True)

    @property
    def size(self) -> int:
        return 128

    def encoder_parameters(self) -> dict[str, Parameter]:
        return {
            **self.encoder.encoder_parameters(),
            **dense_layer("vectors", 4 * self.encoder.size, self.size),
            **dense_layer("matches", MATCH_FEATURES, self.size),
        }

    def compare(self, ops: Ops[Sequence, Vector], sentences: Vector) -> Vector:
        """Return one vector for each pair, from the encoder's vectors of its four texts."""
        first, second, only_first, only_second = ops.deinterleave(sentences, TEXTS_PER_PAIR)
        vectors = ops.dropout(ops.concat(ops.compare(first, second), only_first, only_second), self.recipe.dropout)
        return ops.activate(ops.add(ops.linear(vectors, "vectors"), ops.linear(ops.row_features(), "matches")), "relu")

    def encode(self, ops: Ops[Sequence, Vector]) -> Vector:
        return self.compare(ops, self.encoder.encode(ops))
