"""What all networks share: an encoder of their own, then dropout and an output layer."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from convlet.networks.recipe import Recipe
from convlet.ops.interface import Ops, Parameter, Sequence, Vector


@dataclass(frozen=True)
class Network(ABC):
    recipe: Recipe
    words: int
    outputs: int

    @classmethod
    @abstractmethod
    def defaults(cls, rows: int) -> Recipe:
        """The settings for a training set of this size."""

    @abstractmethod
    def parameters(self) -> dict[str, Parameter]: ...

    @abstractmethod
    def encode(self, ops: Ops[Sequence, Vector]) -> Vector:
        """The sentence vector."""

    def classify(self, ops: Ops[Sequence, Vector], sentence: Vector) -> Vector:
        return ops.linear(ops.dropout(sentence, self.recipe.dropout), "output")

    def forward(self, ops: Ops[Sequence, Vector]) -> Vector:
        return self.classify(ops, self.encode(ops))

    def word_vectors(self, frozen: bool = False, pace: float = 1.0) -> Parameter:
        # 0.25 is Kim's choice, to match the variance of word2vec.
        shape, pretrained = (self.words, self.recipe.dimensions), self.recipe.vectors != "random"
        return Parameter(shape, spread=0.25, per_word=True, pretrained=pretrained, frozen=frozen, pace=pace)

    def output_layer(self, inputs: int, pace: float = 1.0) -> dict[str, Parameter]:
        return {
            "output.weight": Parameter((self.outputs, inputs), pace=pace, max_norm=self.recipe.max_norm),
            "output.bias": Parameter((self.outputs,)),
        }
