"""The baselines that add up a text's words, and so see no order beyond an n-gram."""

from dataclasses import replace

from convlet.errors import SettingError
from convlet.networks.base import Encoder
from convlet.networks.recipe import Recipe, adaptive_recipe
from convlet.networks.rules import as_sizes
from convlet.ops.interface import Ops, Parameter, Sequence, Vector
from convlet.text.reader import Layout


class Bow(Encoder):
    """A linear classifier on word counts. As in fastText, its matrix is a product of two, to bound its size."""

    # The words start at zero, so that a rare one adds no noise, and the output layer therefore cannot.
    output_init_range = 0.1

    @classmethod
    def defaults(cls, rows: int) -> Recipe:
        # A tiny set gives too few steps to get away from zero at the usual rate.
        rate = max(adaptive_recipe(rows).learning_rate, round(0.05 / rows**0.5, 4))
        return adaptive_recipe(rows, vectors="random", dimensions=64, dropout=0.0, learning_rate=rate)

    @property
    def size(self) -> int:
        return self.recipe.dimensions

    def encoder_parameters(self) -> dict[str, Parameter]:
        return {"words": self.word_vectors(init_range=0.001)}

    def encode(self, ops: Ops[Sequence, Vector]) -> Vector:
        return ops.pool(self.read(ops), "sum")


class Ngrams(Bow):
    """A linear classifier on the counts of n-grams, for each n in `widths`."""

    specific_settings = ("widths",)

    @classmethod
    def defaults(cls, rows: int) -> Recipe:
        return replace(super().defaults(rows), widths=(1, 2))

    @property
    def layout(self) -> Layout:
        return Layout(ngram_sizes=tuple(sorted(set(self.recipe.widths))))

    def encoder_parameters(self) -> dict[str, Parameter]:
        if self.recipe.vectors != "random" or self.recipe.ngrams:
            raise SettingError(
                "The model 'ngrams' learns its own n-grams. Leave out vectors and ngrams, or use 'auto'."
            )
        return super().encoder_parameters()


class Nbow(Bow):
    """The neural bag of words: an activation of the sum of the word vectors."""

    specific_settings = ("activation",)

    @classmethod
    def defaults(cls, rows: int) -> Recipe:
        return adaptive_recipe(rows, vectors="random", dimensions=48, learning_rate=0.005)

    def encoder_parameters(self) -> dict[str, Parameter]:
        return {"words": self.word_vectors(init_range=0.05)}

    def encode(self, ops: Ops[Sequence, Vector]) -> Vector:
        return ops.activate(super().encode(ops), self.recipe.activation)


class DeepBow(Encoder):
    """A network of hidden layers on the mean word vector."""

    specific_settings = "hidden", "activation"

    @classmethod
    def defaults(cls, rows: int) -> Recipe:
        return adaptive_recipe(rows, hidden=(128, 128), activation="relu", dropout=0.3)

    @property
    def size(self) -> int:
        return as_sizes(self.recipe.hidden)[-1]

    def encoder_parameters(self) -> dict[str, Parameter]:
        return {"words": self.word_vectors(), **self.hidden_layers(self.recipe.dimensions)}

    def encode(self, ops: Ops[Sequence, Vector]) -> Vector:
        return self.through_hidden_layers(ops, ops.average(self.read(ops)))
