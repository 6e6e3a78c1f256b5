"""TextCNN: Kim 2014, "Convolutional Neural Networks for Sentence Classification"."""

from dataclasses import replace
from functools import cached_property
from typing import ClassVar

from convlet.networks.base import Encoder
from convlet.networks.pooling import POOLING_SETTINGS, pooled, values_per_map
from convlet.networks.recipe import Recipe, adaptive_recipe
from convlet.ops.interface import Filters, Ops, Parameter, Sequence, Vector

_SIZES = {"widths": (3, 4, 5), "maps": 100, "activation": "relu"}


class TextCnn(Encoder):
    """Filters of several widths side by side, each pooled over the text."""

    specific_settings: ClassVar[tuple[str, ...]] = "widths", "maps", "convolution", "activation", *POOLING_SETTINGS
    frozen_by_channel: ClassVar = {"words": False}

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


class KimNonStatic(TextCnn):
    """A TextCNN that fine-tunes pretrained vectors."""

    specific_settings = "preset", *TextCnn.specific_settings

    @classmethod
    def defaults(cls, rows: int) -> Recipe:
        training = {"learning_rate": 0.003, "word_rate": 0.4, "weight_decay": 0.1, "adversarial": 0.1}
        return adaptive_recipe(rows, preset="tuned", dropout=0.3, **_SIZES, **training)

    @classmethod
    def paper_recipe(cls, rows: int) -> Recipe:
        training = {"optimiser": "adadelta", "learning_rate": 1, "batch_size": 50, "epochs": 25, "max_norm": 3}
        return Recipe(vector_length=2.5, **_SIZES, **training)  # About word2vec's, which the rest was chosen for.


class KimRand(KimNonStatic):
    """A TextCNN that trains its vectors from a random start."""

    @classmethod
    def defaults(cls, rows: int) -> Recipe:
        training = {"word_rate": 2, "weight_decay": 0.3, "adversarial": 0.15}
        return adaptive_recipe(rows, preset="tuned", vectors="random", **_SIZES, **training)

    @classmethod
    def paper_recipe(cls, rows: int) -> Recipe:
        return replace(super().paper_recipe(rows), vectors="random")


class KimStatic(KimNonStatic):
    """A TextCNN on frozen pretrained vectors."""

    frozen_by_channel: ClassVar = {"words": True}

    @classmethod
    def defaults(cls, rows: int) -> Recipe:
        return replace(cls.paper_recipe(rows), preset="tuned")  # With frozen vectors, no other recipe did better.


class KimMultichannel(KimNonStatic):
    """A TextCNN on two copies of the pretrained vectors, of which one is fine-tuned."""

    frozen_by_channel: ClassVar = {"words": False, "frozen_words": True}
