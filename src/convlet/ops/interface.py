"""What networks are written in: parameters, and operations on values whose form only the back end knows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, Literal, Protocol, TypeVar

import numpy as np

from convlet.support.arrays import offsets_of

Sequence = TypeVar("Sequence")  # One vector per token.
Vector = TypeVar("Vector")  # One vector per text.
Either = TypeVar("Either")

BORDERS = "narrow", "same", "wide"
ACTIVATIONS = "relu", "tanh", "identity", "sigmoid", "cube", "tanh-cube"
GATES = {"rnn": 1, "gru": 3, "lstm": 4}
SCAN_WEIGHTS = "weight", "bias", "start"
Pool = Literal["max", "average", "sum"]


@dataclass(frozen=True)
class Parameter:
    """The declaration of an array of weights.

    Attributes:
        init_range: the weights start uniform within this distance of `centre`, unless they are pretrained.
        init_mean: their mean starting value.
        per_word: row i is the vector of word i.
        rate_multiplier: multiplies the learning rate.
        penalty: multiplies the recipe's `l2`.
        max_norm: after each step, longer rows shrink back to this length.
    """

    shape: tuple[int, ...]
    init_range: float = 0.0
    init_mean: float | np.ndarray = 0.0
    per_word: bool = False
    pretrained: bool = False
    frozen: bool = False
    rate_multiplier: float = 1.0
    penalty: float = 1.0
    max_norm: float = 0.0


def dense_layer(name: str, inputs: int, outputs: int) -> dict[str, Parameter]:
    """Return the parameters of `linear`, initialised as Glorot and Bengio (2010) advise."""
    init_range = (6 / (inputs + outputs)) ** 0.5
    return {f"{name}.weight": Parameter((outputs, inputs), init_range), f"{name}.bias": Parameter((outputs,))}


def row_filters(name: str, rows: int, width: int, maps_in: int = 1, maps_out: int = 1) -> dict[str, Parameter]:
    """Return the parameters of `row_conv`, whose weights have the shape (maps out x width x maps in, rows)."""
    return {f"{name}.weight": Parameter((maps_out * width * maps_in, rows), (3 / (width * maps_in)) ** 0.5)}


def recurrent_layer(name: str, cell: str, inputs: int, units: int) -> dict[str, Parameter]:
    """Return the parameters of `scan`, with the gates in PyTorch's order. An LSTM's forget gate starts open."""
    gates, init_range = GATES[cell] * units, units**-0.5
    # Without gates, weights that act at every token soon make the state chaotic, so they start small and move slowly.
    damping = 0.1 if cell == "rnn" else 1.0
    return {
        f"{name}.input.weight": Parameter((gates, inputs), init_range),
        f"{name}.input.bias": Parameter((gates,), init_mean=np.repeat([0, 1, 0, 0], units) if cell == "lstm" else 0),
        f"{name}.weight": Parameter((gates, units), init_range * damping**0.5, rate_multiplier=damping),
        f"{name}.bias": Parameter((gates,), frozen=cell != "gru"),  # Only the GRU's reset gate tells the two apart.
        f"{name}.start": Parameter((units,), frozen=True),
    }


def windows_of(lengths: Any, width: int, border: str) -> tuple[int, Any]:
    """Return the first window of the wide convolution that a border keeps, and how many it keeps for each text.

    A text that is too short for a narrow window is padded to one. An empty text has none.
    """
    first, extra = {"wide": (0, width - 1), "same": (width // 2, 0), "narrow": (width - 1, 1 - width)}[border]
    return first, (lengths + extra).clip(min=1) * (lengths > 0)


def dynamic_k(lengths: Any, top: int, layer: int, layers: int) -> Any:
    """Return how many values dynamic k-max pooling keeps of each text in a layer, counting layers from 1."""
    # In floating point the ceiling can be one too high.
    return (((layers - layer) * lengths + layers - 1) // layers).clip(min=top)


@dataclass(frozen=True)
class Filters:
    """A set of `maps` convolution filters of each width, numbered from the widest.

    Their weights are one matrix with a row for each filter and lag. The row `lag_starts[lag] + f` is the part of filter
    f that meets the word `lag` tokens before the end of its window, so each lag has rows for the widest filters only.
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

    def banks(self) -> list[tuple[int, np.ndarray]]:
        """Return for each width its first filter, and that filter's rows of weights in the order of a window."""
        widths = sorted(self.widths, reverse=True)
        return [(bank * self.maps, self.lag_starts[:w][::-1] + bank * self.maps) for bank, w in enumerate(widths)]

    @cache  # noqa: B019 (A process has few different ones.)
    def blocks(self, max_size: int) -> np.ndarray:
        """Cut the filters into blocks of one width, and return an array of shape (blocks, 3 + greatest width).

        A row holds the block's first filter, its number of filters, their width, and the first filter's row of weights
        at each lag.
        """
        lags = max(self.widths)
        return np.array(
            [
                [first + at, min(max_size, self.maps - at), len(rows), *rows[::-1] + at, *[0] * (lags - len(rows))]
                for first, rows in self.banks()
                for at in range(0, self.maps, max_size)
            ]
        )

    def parameters(self, name: str, dimensions: int, init_range: float) -> dict[str, Parameter]:
        return {
            f"{name}.weight": Parameter((sum(self.widths) * self.maps, dimensions), init_range),
            f"{name}.bias": Parameter((self.count,)),
        }


class FusedOps(Protocol[Sequence, Vector]):
    """The operations that need no vector for each token, so that a network that keeps to them predicts fastest.

    A back end holds the batch and the weights. Operations take weights by the name that the network gave them.
    """

    def lookup(self, *names: str) -> Sequence:
        """Return each token's word vector. Several tables are channels, and are added."""

    def conv_max(self, words: Sequence, name: str, filters: Filters) -> Vector:
        """Return each filter's largest response in a wide convolution (0 for an empty text), plus its bias."""

    def average(self, words: Sequence) -> Vector:
        """Return the mean of a text's tokens. As in all pooling, an empty text gives zeros."""

    def activate(self, values: Either, activation: str) -> Either:
        """Apply one of `ACTIVATIONS`. All are non-decreasing, so each commutes with a maximum."""

    def dropout(self, values: Either, rate: float) -> Either:
        """Apply dropout, in training only, and rescale so that the expected value stays the same."""

    def concat(self, *vectors: Vector) -> Vector: ...

    def linear(self, vector: Vector, name: str) -> Vector: ...


class Ops(FusedOps[Sequence, Vector], Protocol):
    """The full set of operations. A border is one of `BORDERS`."""

    def conv(self, words: Sequence, name: str, filters: Filters, border: str, *more: Sequence) -> list[Sequence]:
        """Convolve the tokens' vectors, joined with `more`, and add the bias. Return a sequence for each width."""

    def row_conv(self, maps: Sequence, name: str, width: int, border: str) -> Sequence:
        """Convolve each row on its own, summing over the input maps. A token holds its maps one after another."""

    def fold(self, maps: Sequence) -> Sequence:
        """Add rows 0 and 1, 2 and 3, and so on."""

    def bias(self, maps: Sequence, name: str) -> Sequence: ...

    def project(self, name: str, *parts: Sequence) -> Sequence:
        """Apply a dense layer to each token's parts, concatenated."""

    def scan(self, words: Sequence, name: str, reverse: bool = False, shifted: bool = False) -> Sequence:
        """Return a recurrent layer's state after each token or, if `shifted`, before it."""

    def kmax(self, maps: Sequence, top: int, layer: int = 1, layers: int = 1) -> Sequence:
        """Keep each row's largest values in order: `dynamic_k` of them, by the length of the original text."""

    def local(self, maps: Sequence, reduction: Pool, size: int) -> Sequence:
        """Pool each run of `size` tokens. The last run may be shorter."""

    def pool(self, maps: Sequence, reduction: Pool, segments: int = 1) -> Vector:
        """Cut each text into equal segments, pool each, and concatenate the results."""

    def p_norm(self, maps: Sequence, power: float) -> Vector: ...

    def flatten(self, maps: Sequence, tokens: int) -> Vector:
        """Concatenate the first `tokens` tokens, with zeros for any that are missing."""

    def last(self, states: Sequence) -> Vector: ...

    def tree(self, words: Sequence, compose: Callable[[Vector], Vector]) -> Vector:
        """Return the root of each text's binary tree, where `compose` maps concatenated children to a parent."""

    def bilinear(self, vector: Vector, name: str) -> Vector:
        """Return `vector @ V[k] @ vector` for each k. The weights are V's slices one under another."""

    def add(self, first: Vector, second: Vector) -> Vector: ...

    def compare(self, first: Vector, second: Vector) -> Vector:
        """Return the elementwise product of two vectors, concatenated with their absolute difference."""

    def deinterleave(self, vectors: Vector, count: int) -> list[Vector]:
        """For rows of `count` texts each, return the vectors of their first texts, of their second, and so on."""

    def distances(self, name: str, entity: int) -> Sequence:
        """Return the row of a table for each token's distance from the head (0) or the tail (1)."""

    def regions(self, maps: Sequence, reduction: Pool, *names: str) -> Vector:
        """Pool each named region round the entities (see `regions_of`), and concatenate the results."""

    def hypernyms(self, name: str) -> Vector:
        """Return, for the head and then the tail, the sum of a table's rows for its hypernyms."""

    def row_features(self) -> Vector:
        """Return the numeric features that came with each row of the data."""
