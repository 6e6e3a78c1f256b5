"""The time-delay networks: narrow row-wise convolutions, one on another, and then pooling."""

from dataclasses import replace

from convlet.networks.base import Encoder
from convlet.networks.pooling import POOLING_SETTINGS, pooled, values_per_map
from convlet.networks.recipe import Recipe, adaptive_recipe
from convlet.ops.interface import Ops, Parameter, Sequence, Vector, row_filters


class Tdnn(Encoder):
    """The network of Waibel et al. 1989, in its simplest form for sentences."""

    specific_settings = "widths", "convolution", "activation", *POOLING_SETTINGS
    output_init_range = 0.1

    @classmethod
    def defaults(cls, rows: int) -> Recipe:
        architecture = {"widths": (2,), "convolution": "narrow", "pooling": "sum"}
        return adaptive_recipe(rows, vectors="random", dimensions=48, dropout=0.3, learning_rate=0.01, **architecture)

    @property
    def size(self) -> int:
        return self.recipe.dimensions * values_per_map(self.recipe)

    def encoder_parameters(self) -> dict[str, Parameter]:
        parameters = {"words": self.word_vectors(init_range=0.02)}
        rows = self.recipe.dimensions
        for layer, width in enumerate(self.recipe.widths, 1):
            parameters |= row_filters(f"conv{layer}", rows, width) | {f"conv{layer}.bias": Parameter((rows,))}
        return parameters

    def encode(self, ops: Ops[Sequence, Vector]) -> Vector:
        recipe, maps = self.recipe, self.read(ops)
        for layer, width in enumerate(recipe.widths, 1):
            maps = ops.row_conv(maps, f"conv{layer}", width, recipe.convolution)
            maps = ops.activate(ops.bias(maps, f"conv{layer}"), recipe.activation)
        return pooled(ops, maps, recipe)


class MaxTdnn(Tdnn):
    """The network of Collobert and Weston 2008 as Kalchbrenner et al. use it, which takes the maximum of each row."""

    @classmethod
    def defaults(cls, rows: int) -> Recipe:
        return replace(super().defaults(rows), widths=(6,), pooling="max")
