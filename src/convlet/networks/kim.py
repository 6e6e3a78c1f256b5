"""TextCNN: Kim 2014, "Convolutional Neural Networks for Sentence Classification"."""

from dataclasses import replace
from functools import cached_property
from typing import ClassVar

from convlet.networks.base import Encoder
from convlet.networks.pooling import POOLING_SETTINGS, pooled, values_per_map
from convlet.networks.recipe import Recipe
from convlet.ops.interface import Filters, Ops, Parameter, Sequence, Vector


class KimNonStatic(Encoder):
    """A TextCNN that fine-tunes pretrained vectors."""

    specific_settings = "widths", "maps", "convolution", "activation", *POOLING_SETTINGS
    frozen_by_channel: ClassVar = {"words": False}

    @classmethod
    def defaults(cls, rows: int) -> Recipe:
        return Recipe(
            vector_length=2.5,  # About word2vec's, which the other settings were chosen for.
            widths=(3, 4, 5),
            maps=100,
            activation="relu",
            dropout=0.5,
            max_norm=3,
            optimiser="adadelta",
            learning_rate=1,
            batch_size=50,
            epochs=25,
        )

    @cached_property
    def filters(self) -> Filters:
        return Filters(self.recipe.widths, self.single("maps"))

    @property
    def size(self) -> int:
        return self.filters.count * values_per_map(self.recipe)

    @property
    def is_fused(self) -> bool:
        return self.recipe.convolution == "wide" and self.recipe.pooling == "max"

    def encoder_parameters(self) -> dict[str, Parameter]:
        return {
            **{name: self.word_vectors(frozen) for name, frozen in self.frozen_by_channel.items()},
            **self.filters.parameters("conv", self.recipe.dimensions, init_range=0.01),
        }

    def convolve(self, ops: Ops[Sequence, Vector], words: Sequence) -> Vector:
        """Return the pooled and activated responses of the filters."""
        recipe = self.recipe
        if self.is_fused:
            return ops.activate(ops.conv_max(words, "conv", self.filters), recipe.activation)
        banks = ops.conv(words, "conv", self.filters, recipe.convolution)
        return ops.concat(*(pooled(ops, ops.activate(maps, recipe.activation), recipe) for maps in banks))

    def encode(self, ops: Ops[Sequence, Vector]) -> Vector:
        # A filter's summed response to two channels is its response to their sum.
        return self.convolve(ops, self.read(ops, *self.frozen_by_channel))


class KimRand(KimNonStatic):
    """A TextCNN that trains its vectors from a random start."""

    @classmethod
    def defaults(cls, rows: int) -> Recipe:
        return replace(super().defaults(rows), vectors="random")


class KimStatic(KimNonStatic):
    """A TextCNN on frozen pretrained vectors."""

    frozen_by_channel: ClassVar = {"words": True}


class KimMultichannel(KimNonStatic):
    """A TextCNN on two copies of the pretrained vectors, of which one is fine-tuned."""

    frozen_by_channel: ClassVar = {"words": False, "frozen_words": True}
