"""A network's trained weights, as a model keeps them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from convlet.kernels.int16_layer import Int16Layer
from convlet.kernels.matmul import Layer
from convlet.kernels.quantisation import Quantised, quantise
from convlet.ops.interface import Parameter
from convlet.support.arrays import Arrays, checked, require

_SCALES, _STEPS = ".scales", ".steps"


@dataclass(frozen=True, eq=False)
class Weights:
    """Each mapping is by the name that the network gives a parameter.

    Attributes:
        embeddings: the tables that have a row for each word, in int8.
        dense: all other parameters, in float32.
        step_sizes: for each fused convolution, the quantisation step of each filter's responses. A dense layer
            that has them, one for each output, runs in int16. It is None until `with_step_sizes` has chosen them.
    """

    embeddings: Mapping[str, Quantised]
    dense: Arrays
    step_sizes: Arrays | None = None

    @staticmethod
    def from_floats(parameters: Mapping[str, Parameter], floats: Arrays) -> "Weights":
        embeddings = {name: quantise(floats[name]) for name, parameter in parameters.items() if parameter.per_word}
        return Weights(embeddings, {name: floats[name].copy() for name in parameters if name not in embeddings})

    def layer(self, name: str, inputs: np.ndarray | slice, is_biased: bool = True) -> Layer | Int16Layer:
        """Return a dense layer for some of its inputs, in int16 if it has step sizes."""
        weights = self.dense[f"{name}.weight"][:, inputs]
        biases = self.dense[f"{name}.bias"] if is_biased else np.zeros(len(weights), np.float32)
        if name not in (step_sizes := self.step_sizes or {}):
            return Layer.of(weights, biases)
        steps = checked(step_sizes, name, np.float32, len(weights))
        require((steps > 0).all(), "a layer's step size is not positive")
        return Int16Layer.of(weights, biases, steps)

    def to_floats(self) -> dict[str, np.ndarray]:
        return {name: table.dequantised() for name, table in self.embeddings.items()} | dict(self.dense)

    @staticmethod
    def from_arrays(parameters: Mapping[str, Parameter], arrays: Arrays) -> "Weights":
        embeddings, dense = {}, {}
        for name, parameter in parameters.items():
            if parameter.per_word:
                values = checked(arrays, name, np.int8, *parameter.shape)
                embeddings[name] = Quantised(values, checked(arrays, name + _SCALES, np.float32, len(values)))
            else:
                dense[name] = checked(arrays, name, np.float32, *parameter.shape)
        steps = {name.removesuffix(_STEPS): array for name, array in arrays.items() if name.endswith(_STEPS)}
        return Weights(embeddings, dense, steps)

    def to_arrays(self) -> dict[str, np.ndarray]:
        arrays = {name + _STEPS: steps for name, steps in (self.step_sizes or {}).items()} | dict(self.dense)
        for name, table in self.embeddings.items():
            arrays |= {name: table.values, name + _SCALES: table.scales}
        return arrays
