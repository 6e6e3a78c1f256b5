"""The recursive networks of Socher et al. 2013, "Recursive Deep Models for Semantic Compositionality"."""

from functools import partial

import numpy as np

from convlet.errors import SettingError
from convlet.networks.base import Encoder
from convlet.networks.recipe import Recipe, adaptive_recipe
from convlet.ops.interface import Ops, Parameter, Sequence, Vector
from convlet.text.reader import Layout

_MAX_TENSOR_DIMENSIONS = 128  # The tensor has four times the cube of this.


class Recursive(Encoder):
    """One layer makes every parent from its two children, and the root is classified."""

    specific_settings = ("activation",)

    @classmethod
    def defaults(cls, rows: int) -> Recipe:
        return adaptive_recipe(rows, vectors="random", dimensions=32, dropout=0.3, learning_rate=0.01)

    @property
    def layout(self) -> Layout:
        return Layout(trees=True)

    @property
    def size(self) -> int:
        return self.recipe.dimensions

    def encoder_parameters(self) -> dict[str, Parameter]:
        # As in the authors' code, a parent starts near the sum of its children. From noise it learns next to nothing.
        sum_of_children = np.tile(np.eye(self.size), 2)
        return {
            "words": self.word_vectors(init_range=0.01),
            "compose.weight": Parameter(
                sum_of_children.shape, init_range=0.01, init_mean=sum_of_children, rate_multiplier=0.03
            ),
            "compose.bias": Parameter((self.size,), rate_multiplier=0.03),
        }

    def compose(self, ops: Ops[Sequence, Vector], children: Vector) -> Vector:
        return ops.activate(ops.linear(children, "compose"), self.recipe.activation)

    def encode(self, ops: Ops[Sequence, Vector]) -> Vector:
        return ops.tree(self.read(ops), partial(self.compose, ops))


class Rntn(Recursive):
    """The tensor network, in which the children also multiply each other."""

    @classmethod
    def dimensions_from(cls, available: int, recipe: Recipe) -> int:
        return min(available, recipe.dimensions)

    def encoder_parameters(self) -> dict[str, Parameter]:
        if self.size > _MAX_TENSOR_DIMENSIONS:
            raise SettingError(f"dimensions is {self.size}, but 'rntn' takes from 1 to {_MAX_TENSOR_DIMENSIONS}.")
        tensor = Parameter((self.size * 2 * self.size, 2 * self.size), init_range=0.01, rate_multiplier=0.01)
        return super().encoder_parameters() | {"tensor.weight": tensor}

    def compose(self, ops: Ops[Sequence, Vector], children: Vector) -> Vector:
        total = ops.add(ops.bilinear(children, "tensor"), ops.linear(children, "compose"))
        return ops.activate(total, self.recipe.activation)
