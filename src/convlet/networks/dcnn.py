"""DCNN: Kalchbrenner, Grefenstette and Blunsom 2014, "A Convolutional Neural Network for Modelling Sentences"."""

from dataclasses import replace

from convlet.errors import SettingError
from convlet.networks.base import Encoder
from convlet.networks.recipe import Recipe, adaptive_recipe
from convlet.ops.interface import Ops, Parameter, Sequence, Vector, row_filters

# These multiply `l2` in each layer, as in the authors' code. Deeper layers take the last.
_PENALTIES = 0.3, 0.03


class Dcnn(Encoder):
    """A DCNN with one layer for each of `widths`. The default sizes are the paper's for binary sentiment."""

    specific_settings = "widths", "maps", "k", "convolution", "activation"

    @classmethod
    def defaults(cls, rows: int) -> Recipe:
        training = {"optimiser": "adagrad", "learning_rate": 0.1, "l2": 1e-4}
        return adaptive_recipe(rows, vectors="random", dimensions=48, widths=(7, 5), maps=(6, 14), k=4, **training)

    @classmethod
    def dimensions_from(cls, available: int, recipe: Recipe) -> int:
        return available - available % 2 ** len(recipe.widths) or available

    @property
    def size(self) -> int:
        return self.for_each_width("maps")[-1] * (self.recipe.dimensions >> len(self.recipe.widths)) * self.recipe.k

    def encoder_parameters(self) -> dict[str, Parameter]:
        rows = self.recipe.dimensions
        multiple = 2 ** len(self.recipe.widths)
        if rows % multiple:
            raise SettingError(
                f"dimensions is {rows}, but each of the {len(self.recipe.widths)} layers folds the rows in half. "
                f"Use a multiple of {multiple}, such as {rows - rows % multiple + multiple}, or fewer widths."
            )
        parameters = {"words": self.word_vectors(init_range=0.02)}
        maps = 1, *self.for_each_width("maps")
        for layer, width in enumerate(self.recipe.widths, 1):
            [(name, filters)] = row_filters(f"conv{layer}", rows, width, maps[layer - 1], maps[layer]).items()
            rows //= 2
            # Pretrained vectors are far longer than new ones, and would saturate tanh from the start.
            init_range = filters.init_range * (0.1 if layer == 1 and parameters["words"].pretrained else 1)
            parameters[name] = replace(filters, init_range=init_range, penalty=_PENALTIES[:layer][-1])
            parameters[f"conv{layer}.bias"] = Parameter((maps[layer] * rows,))
        return parameters

    def encode(self, ops: Ops[Sequence, Vector]) -> Vector:
        recipe, maps = self.recipe, self.read(ops)
        for layer, width in enumerate(recipe.widths, 1):
            maps = ops.fold(ops.row_conv(maps, f"conv{layer}", width, recipe.convolution))
            maps = ops.kmax(maps, recipe.k, layer, len(recipe.widths))
            maps = ops.activate(ops.bias(maps, f"conv{layer}"), recipe.activation)
        return ops.flatten(maps, recipe.k)
