"""The recurrent baselines, which classify their last state. There is one layer for each size in `hidden`."""

from dataclasses import replace
from typing import ClassVar

import numpy as np

from convlet.networks.base import Encoder
from convlet.networks.recipe import Recipe, adaptive_recipe
from convlet.networks.rules import as_sizes
from convlet.ops.interface import Ops, Parameter, Sequence, Vector, recurrent_layer


class _Recurrent(Encoder):
    specific_settings = ("hidden",)
    cell: ClassVar[str]

    @classmethod
    def defaults(cls, rows: int) -> Recipe:
        return adaptive_recipe(rows, hidden=96, dropout=0.3, learning_rate=0.005)

    @property
    def size(self) -> int:
        return as_sizes(self.recipe.hidden)[-1]

    def encoder_parameters(self) -> dict[str, Parameter]:
        parameters = {"words": self.word_vectors()}
        sizes = self.recipe.dimensions, *as_sizes(self.recipe.hidden)
        for layer in range(1, len(sizes)):
            parameters |= recurrent_layer(f"{self.cell}{layer}", self.cell, sizes[layer - 1], sizes[layer])
        return parameters

    def encode(self, ops: Ops[Sequence, Vector]) -> Vector:
        states = self.read(ops)
        for layer, _ in enumerate(as_sizes(self.recipe.hidden), 1):
            states = ops.scan(states, f"{self.cell}{layer}")
        return ops.last(states)


class Gru(_Recurrent):
    """The GRU of Cho et al. 2014, with the reset gate after the product, as in PyTorch."""

    cell = "gru"


class Lstm(_Recurrent):
    """The LSTM of Hochreiter and Schmidhuber 1997, with a forget gate."""

    cell = "lstm"


class Rnn(_Recurrent):
    """The RNN of Elman 1990. It starts as the identity (Le, Jaitly and Hinton 2015), to remember the first words."""

    cell = "rnn"

    def encoder_parameters(self) -> dict[str, Parameter]:
        parameters = super().encoder_parameters()
        for layer, units in enumerate(as_sizes(self.recipe.hidden), 1):
            name = f"rnn{layer}.weight"
            parameters[name] = replace(parameters[name], init_range=0.01, init_mean=np.eye(units))
        return parameters
