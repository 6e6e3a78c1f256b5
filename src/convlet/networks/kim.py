"""TextCNN: Kim 2014, "Convolutional Neural Networks for Sentence Classification"."""

from dataclasses import replace
from functools import cached_property
from typing import ClassVar

from convlet.networks.base import Network
from convlet.networks.recipe import Recipe
from convlet.ops.interface import Filters, Ops, Parameter, Sequence, Vector


class KimNonStatic(Network):
    """Pretrained vectors, fine-tuned."""

    frozen_by_channel: ClassVar = {"words": False}

    @classmethod
    def defaults(cls, rows: int) -> Recipe:
        return Recipe(
            widths=(3, 4, 5),
            maps=100,
            dropout=0.5,
            max_norm=3,
            optimiser="adadelta",
            learning_rate=1,
            batch_size=50,
            epochs=25,
        )

    @cached_property
    def filters(self) -> Filters:
        return Filters(self.recipe.widths, self.recipe.maps)

    def parameters(self) -> dict[str, Parameter]:
        return {
            **{name: self.word_vectors(frozen) for name, frozen in self.frozen_by_channel.items()},
            **self.filters.parameters("conv", self.recipe.dimensions, spread=0.01),
            **self.output_layer(self.filters.count),
        }

    def encode(self, ops: Ops[Sequence, Vector]) -> Vector:
        # A filter's summed response to two channels is its response to their sum, and ReLU commutes with the maximum.
        words = ops.lookup(*self.frozen_by_channel)
        return ops.relu(ops.conv_max(words, "conv", self.filters))


class KimRand(KimNonStatic):
    """Random vectors, trained."""

    @classmethod
    def defaults(cls, rows: int) -> Recipe:
        return replace(super().defaults(rows), vectors="random")


class KimStatic(KimNonStatic):
    """Pretrained vectors, frozen."""

    frozen_by_channel: ClassVar = {"words": True}


class KimMultichannel(KimNonStatic):
    """Two copies of the pretrained vectors, of which one is fine-tuned."""

    frozen_by_channel: ClassVar = {"words": False, "frozen_words": True}
