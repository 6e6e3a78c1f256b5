"""What a network may say: its parameters, and operations on values that only the back end can see into."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Protocol, TypeVar

import numpy as np

from convlet.support.arrays import offsets_of

Sequence = TypeVar("Sequence")  # One vector per token.
Vector = TypeVar("Vector")  # One vector per text.


@dataclass(frozen=True)
class Parameter:
    """An array of weights.

    Attributes:
        spread: the weights start uniform in plus or minus this, unless they are pretrained.
        per_word: row i is the vector of word i.
        pace: multiplies the learning rate.
        max_norm: after each step, longer rows shrink back to this length.
    """

    shape: tuple[int, ...]
    spread: float = 0.0
    per_word: bool = False
    pretrained: bool = False
    frozen: bool = False
    pace: float = 1.0
    max_norm: float = 0.0


@dataclass(frozen=True)
class Filters:
    """`maps` convolution filters of each width, numbered from the widest.

    Their weights are one matrix with a row for each filter and lag. The row `lag_starts[lag] + f` is the part of filter
    f that meets the word `lag` places before the end of its window, so each lag holds a leading run of the filters.
    """

    widths: tuple[int, ...]
    maps: int

    @property
    def count(self) -> int:
        return len(self.widths) * self.maps

    @cached_property
    def lag_starts(self) -> np.ndarray:
        wide_enough = [sum(width > lag for width in self.widths) for lag in range(max(self.widths))]
        return offsets_of(np.array(wide_enough) * self.maps)

    def parameters(self, name: str, dimensions: int, spread: float) -> dict[str, Parameter]:
        return {
            f"{name}.weight": Parameter((sum(self.widths) * self.maps, dimensions), spread),
            f"{name}.bias": Parameter((self.count,)),
        }


class Ops(Protocol[Sequence, Vector]):
    """A back end holds the batch and the weights. Operations take weights by the name that the network gave them."""

    def lookup(self, *names: str) -> Sequence:
        """Each token's word vector. Several tables are channels, and are added."""

    def conv_max(self, words: Sequence, name: str, filters: Filters) -> Vector:
        """Wide convolution, then each filter's largest response, then its bias. An empty text responds with 0."""

    def pool(self, words: Sequence, kind: Literal["average"]) -> Vector:
        """Reduce over a text's tokens. An empty text gives zeros."""

    def relu(self, vector: Vector) -> Vector: ...

    def concat(self, *vectors: Vector) -> Vector: ...

    def dropout(self, vector: Vector, rate: float) -> Vector:
        """Acts only in training, and keeps the expected value."""

    def linear(self, vector: Vector, name: str) -> Vector: ...
