"""DCNN: Kalchbrenner, Grefenstette and Blunsom 2014, "A Convolutional Neural Network for Modelling Sentences"."""

from dataclasses import replace

from convlet.errors import SettingError
from convlet.networks.base import Encoder
from convlet.networks.recipe import Recipe, adaptive_recipe
from convlet.ops.interface import Ops, Parameter, Sequence, Vector, dense_layer, row_filters

# These multiply `l2` in each layer, as in the authors' code. Deeper layers take the last.
_PENALTIES = 0.3, 0.03
_SIZES = {"dimensions": 48, "widths": (7, 5), "maps": (6, 14), "k": 4}


class Dcnn(Encoder):
    """A DCNN with one layer for each of `widths`. The default sizes are the paper's for binary sentiment."""

    specific_settings = "preset", "widths", "maps", "k", "convolution", "activation", "projection"

    @classmethod
    def defaults(cls, rows: int) -> Recipe:
        training = {"learning_rate": 0.008, "word_rate": 0.25, "weight_decay": 0.1, "adversarial": 0.2}
        return adaptive_recipe(rows, preset="tuned", projection=48, **_SIZES, **training)

    @classmethod
    def paper_recipe(cls, rows: int) -> Recipe:
        training = {"optimiser": "adagrad", "learning_rate": 0.1, "l2": 1e-4}
        return adaptive_recipe(rows, vectors="random", **_SIZES, **training)

    @classmethod
    def dimensions_from(cls, available: int, recipe: Recipe) -> int:
        if recipe.projection:
            return available
        return available - available % 2 ** len(recipe.widths) or available

    @property
    def projects(self) -> bool:
        """Whether the vectors are first multiplied by a learnt matrix, which prediction folds into its table of words.

        Each filter sees one dimension. Random vectors learn to suit that, but a pretrained one spreads every feature
        over all its dimensions.
        """
        return bool(self.recipe.projection) and self.recipe.vectors != "random"

    @property
    def rows(self) -> int:
        """The size of the vectors that the first convolution reads."""
        return self.recipe.projection if self.projects else self.recipe.dimensions

    @property
    def size(self) -> int:
        return self.for_each_width("maps")[-1] * (self.rows >> len(self.recipe.widths)) * self.recipe.k

    def encoder_parameters(self) -> dict[str, Parameter]:
        rows, setting = self.rows, "dimensions" if self.rows == self.recipe.dimensions else "projection"
        multiple = 2 ** len(self.recipe.widths)
        if rows % multiple:
            raise SettingError(
                f"{setting} is {rows}, but each of the {len(self.recipe.widths)} layers folds the rows in half. "
                f"Use a multiple of {multiple}, such as {rows - rows % multiple + multiple}, or fewer widths."
            )
        parameters = {"words": self.word_vectors(init_range=0.02)}
        if self.projects:
            parameters |= dense_layer("projection", self.recipe.dimensions, rows)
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
        if self.projects:
            maps = ops.project("projection", maps)
        for layer, width in enumerate(recipe.widths, 1):
            maps = ops.fold(ops.row_conv(maps, f"conv{layer}", width, recipe.convolution))
            maps = ops.kmax(maps, recipe.k, layer, len(recipe.widths))
            maps = ops.activate(ops.bias(maps, f"conv{layer}"), recipe.activation)
        return ops.flatten(maps, recipe.k)
