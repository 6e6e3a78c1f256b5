"""The default: a narrow TextCNN beside the mean word vector, trained adversarially and joined with an n-gram term."""

from functools import cached_property

from convlet.networks.base import Network
from convlet.networks.recipe import Recipe
from convlet.ops.interface import Filters, Ops, Parameter, Sequence, Vector


class Auto(Network):
    @classmethod
    def defaults(cls, rows: int) -> Recipe:
        return Recipe(
            widths=(1, 2, 3),
            maps=128,
            dropout=0.5,
            weight_decay=0.5,
            optimiser="adam",
            learning_rate=2e-3,
            decay=True,
            # From 16 rows and 40 epochs on tiny sets, through 80 and 10 at 10,000 rows, to 512 and 3 at a million.
            batch_size=min(max(round(0.8 * rows**0.5), 16), 512),
            epochs=min(max(round(100 / rows**0.25), 3), 40),
            stopping="adaptive",
            adversarial=0.3,
            ngrams=True,
        )

    @cached_property
    def filters(self) -> Filters:
        return Filters(self.recipe.widths, self.recipe.maps)

    def parameters(self) -> dict[str, Parameter]:
        return {
            "words": self.word_vectors(pace=0.7),
            **self.filters.parameters("conv", self.recipe.dimensions, spread=0.01),
            **self.output_layer(self.filters.count + self.recipe.dimensions, pace=3),
        }

    def encode(self, ops: Ops[Sequence, Vector]) -> Vector:
        words = ops.lookup("words")
        return ops.concat(ops.relu(ops.conv_max(words, "conv", self.filters)), ops.pool(words, "average"))
