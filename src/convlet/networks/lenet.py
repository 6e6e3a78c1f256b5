"""LeNet-5's layout (LeCun et al. 1998) on text: convolution and local pooling twice, then dense layers."""

from convlet.networks.base import Encoder
from convlet.networks.recipe import Recipe, adaptive_recipe
from convlet.networks.rules import as_sizes
from convlet.ops.interface import Filters, Ops, Parameter, Sequence, Vector


class LeNet(Encoder):
    """A network with one convolution and local pooling for each of `widths`, and dense layers of `hidden` units."""

    specific_settings = "widths", "maps", "convolution", "activation", "pool_size", "k", "hidden"

    @classmethod
    def defaults(cls, rows: int) -> Recipe:
        architecture = {"widths": (5, 5), "maps": (32, 64), "pool_size": 2, "k": 2, "hidden": (120, 84)}
        return adaptive_recipe(
            rows, convolution="same", activation="relu", dropout=0.1, learning_rate=0.004, **architecture
        )

    @property
    def filters(self) -> list[Filters]:
        return [Filters((w,), maps) for w, maps in zip(self.recipe.widths, self.for_each_width("maps"), strict=True)]

    @property
    def size(self) -> int:
        return as_sizes(self.recipe.hidden)[-1]

    def encoder_parameters(self) -> dict[str, Parameter]:
        parameters = {"words": self.word_vectors()}
        inputs = self.recipe.dimensions
        for layer, filters in enumerate(self.filters, 1):
            init_range = (3 / (inputs * filters.widths[0])) ** 0.5
            parameters |= filters.parameters(f"conv{layer}", inputs, init_range)
            inputs = filters.maps
        return parameters | self.hidden_layers(inputs * self.recipe.k)

    def encode(self, ops: Ops[Sequence, Vector]) -> Vector:
        recipe, maps = self.recipe, self.read(ops)
        for layer, filters in enumerate(self.filters, 1):
            [maps] = ops.conv(maps, f"conv{layer}", filters, recipe.convolution)
            maps = ops.activate(ops.local(maps, "max", recipe.pool_size), recipe.activation)
        # An image has a fixed size and a text has not, so the dense layers get the maxima of k segments of it.
        return self.through_hidden_layers(ops, ops.pool(maps, "max", recipe.k))
