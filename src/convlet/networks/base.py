"""What all networks share: an encoder of their own, then dropout and an output layer."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from convlet.errors import SettingError
from convlet.networks.recipe import Recipe
from convlet.networks.rules import as_sizes
from convlet.ops.interface import Ops, Parameter, Sequence, Vector, dense_layer
from convlet.text.reader import Layout

MAX_WEIGHTS = 500_000_000  # Training keeps about five numbers for each, which is 10 GB.


@dataclass(frozen=True)
class Network(ABC):
    recipe: Recipe
    words: int
    outputs: int

    output_rate_multiplier: ClassVar[float] = 1.0
    output_init_range: ClassVar[float] = 0.0

    @property
    @abstractmethod
    def size(self) -> int:
        """The size of the sentence vector."""

    @abstractmethod
    def encoder_parameters(self) -> dict[str, Parameter]:
        """Declare the weights, or raise SettingError for settings that cannot work together."""

    @abstractmethod
    def encode(self, ops: Ops[Sequence, Vector]) -> Vector:
        """Return the sentence vector."""

    @property
    def is_fused(self) -> bool:
        """Whether `encode` keeps to `FusedOps` and, for relations, to what `PiecewiseTableOps` adds."""
        return False

    @property
    def layout(self) -> Layout:
        return Layout()

    def parameters(self) -> dict[str, Parameter]:
        shape, cap = (self.outputs, self.size), self.recipe.max_norm
        return {
            **self.encoder_parameters(),
            "output.weight": Parameter(
                shape, self.output_init_range, rate_multiplier=self.output_rate_multiplier, max_norm=cap
            ),
            "output.bias": Parameter((self.outputs,)),
        }

    def check_size(self) -> None:
        if (weights := sum(math.prod(parameter.shape) for parameter in self.parameters().values())) > MAX_WEIGHTS:
            raise SettingError(
                f"The network would have {weights:,} weights, and the limit is {MAX_WEIGHTS:,}. "
                "Lower max_words, dimensions, maps, widths or hidden."
            )

    def classify(self, ops: Ops[Sequence, Vector], sentence: Vector) -> Vector:
        return ops.linear(ops.dropout(sentence, self.recipe.dropout), "output")

    def forward(self, ops: Ops[Sequence, Vector]) -> Vector:
        return self.classify(ops, self.encode(ops))


class Encoder(Network):
    """A network for one text, which users choose by name."""

    specific_settings: ClassVar[tuple[str, ...]] = ()  # The settings that it reads and not all networks have.

    @classmethod
    @abstractmethod
    def defaults(cls, rows: int) -> Recipe:
        """Return the settings for a training set of this size."""

    @classmethod
    def paper_recipe(cls, rows: int) -> Recipe:
        """Return the settings of `preset=paper`. A network that has that setting overrides this."""
        return cls.defaults(rows)

    @classmethod
    def dimensions_from(cls, available: int, recipe: Recipe) -> int:
        """Return how many dimensions to keep of pretrained vectors, if the user has not said."""
        return available

    def word_vectors(self, frozen: bool = False, init_range: float = 0.25) -> Parameter:
        # 0.25 is Kim's choice, to match the variance of word2vec.
        shape, pretrained = (self.words, self.recipe.dimensions), self.recipe.vectors != "random"
        rate_multiplier = self.recipe.word_rate
        return Parameter(
            shape,
            init_range,
            per_word=True,
            pretrained=pretrained,
            frozen=frozen or not rate_multiplier,
            rate_multiplier=rate_multiplier,
        )

    def read(self, ops: Ops[Sequence, Vector], *channels: str) -> Sequence:
        """Return each token's word vector, after dropout."""
        return ops.dropout(ops.lookup(*channels or ("words",)), self.recipe.input_dropout)

    def single(self, setting: str) -> int:
        first, *others = sizes = as_sizes(getattr(self.recipe, setting))
        if others:
            raise SettingError(f"{setting} is {sizes}, but this model takes one number.")
        return first

    def for_each_width(self, setting: str) -> tuple[int, ...]:
        sizes, layers = as_sizes(getattr(self.recipe, setting)), len(self.recipe.widths)
        if len(sizes) not in (1, layers):
            raise SettingError(
                f"{setting} is {sizes} and widths is {self.recipe.widths}. "
                f"Set {setting} to one number, or to {layers}: one for each width."
            )
        return sizes * (layers // len(sizes))

    def hidden_layers(self, inputs: int) -> dict[str, Parameter]:
        """Return the parameters of `through_hidden_layers`."""
        sizes = inputs, *as_sizes(self.recipe.hidden)
        layers = (dense_layer(f"hidden{layer}", *sizes[layer - 1 : layer + 1]) for layer in range(1, len(sizes)))
        return {name: parameter for layer in layers for name, parameter in layer.items()}

    def through_hidden_layers(self, ops: Ops[Sequence, Vector], vector: Vector) -> Vector:
        for layer, _ in enumerate(as_sizes(self.recipe.hidden), 1):
            vector = ops.activate(ops.linear(vector, f"hidden{layer}"), self.recipe.activation)
        return vector
