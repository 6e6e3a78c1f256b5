"""Optimisers that update only the rows that have a gradient."""

from collections.abc import Sequence
from math import gcd

import numpy as np

from convlet.kernels.jit import float_kernel, prefetch_row
from convlet.kernels.rows import add_scaled
from convlet.networks.recipe import Recipe
from convlet.networks.settings import OPTIMISERS
from convlet.ops import Parameter

BETAS = _BETA1, _BETA2 = np.float32(0.9), np.float32(0.999)
ADAM_EPSILON = np.float32(1e-8)
RHO, ADADELTA_EPSILON = np.float32(0.95), np.float32(1e-6)
ADAGRAD_EPSILON = np.float32(1e-6)
_ADAM, _ADADELTA, _ADAGRAD = map(OPTIMISERS.index, ("adam", "adadelta", "adagrad"))
_ONE = np.float32(1)
# Keeps a running mean that sees no gradient out of the subnormal numbers, which some processors handle very slowly.
_TINY = np.float32(1e-30)


@float_kernel
def _adam(weights: np.ndarray, gradient: np.ndarray, mean: np.ndarray, square: np.ndarray, rate: np.float32) -> None:
    for axis in range(len(weights)):
        mean[axis] = _BETA1 * mean[axis] + (_ONE - _BETA1) * gradient[axis] + _TINY
        square[axis] = _BETA2 * square[axis] + (_ONE - _BETA2) * gradient[axis] * gradient[axis] + _TINY
        weights[axis] -= rate * mean[axis] / (np.sqrt(square[axis]) + ADAM_EPSILON)


@float_kernel
def _adadelta(
    weights: np.ndarray,
    gradient: np.ndarray,
    mean_square_step: np.ndarray,
    square: np.ndarray,
    rate: np.float32,
    steps: int,
) -> None:
    # A step without a gradient only decays the two means, so catching up on those steps gives dense Adadelta exactly.
    missed = RHO ** np.float32(min(steps - 1, 300))
    for axis in range(len(weights)):
        past_steps = missed * mean_square_step[axis]
        square[axis] = RHO * missed * square[axis] + (_ONE - RHO) * gradient[axis] * gradient[axis] + _TINY
        delta = np.sqrt((past_steps + ADADELTA_EPSILON) / (square[axis] + ADADELTA_EPSILON)) * gradient[axis]
        mean_square_step[axis] = RHO * past_steps + (_ONE - RHO) * delta * delta + _TINY
        weights[axis] -= rate * delta


@float_kernel
def _adagrad(weights: np.ndarray, gradient: np.ndarray, square: np.ndarray, rate: np.float32) -> None:
    for axis in range(len(weights)):
        square[axis] += gradient[axis] * gradient[axis] + _TINY
        weights[axis] -= rate * gradient[axis] / (np.sqrt(square[axis]) + ADAGRAD_EPSILON)


@float_kernel
def _update(
    weights: np.ndarray,
    state: np.ndarray,
    last_steps: np.ndarray,
    rows: np.ndarray,
    indices: np.ndarray,
    gradients: tuple[np.ndarray, ...],
    scale: np.float32,
    total: np.ndarray,
    method: int,
    step: int,
    rate: float,
    decay_factor: np.float32,
    l2: np.float32,
    max_norm: float,
) -> None:
    """Update `rows`. Shard s holds its part of the gradient of `rows[i]` at `indices[i, s]`, or none if that is -1."""
    if method == _ADAM:
        rate *= np.sqrt(1 - float(_BETA2) ** step) / (1 - float(_BETA1) ** step)
    for index, row in enumerate(rows):
        if index + 1 < len(rows) and rows[index + 1] != row + 1:  # The processor foresees only rows in turn.
            prefetch_row(weights, rows[index + 1])
            prefetch_row(state, rows[index + 1])
        total[:] = 0
        for shard, source in enumerate(indices[index]):
            if source >= 0:
                part = gradients[shard][source]
                for axis in range(len(total)):
                    total[axis] += scale * part[axis]
        vector = weights[row]
        if l2:
            # A word also pays for the steps that it missed, though never so much that SGD would overshoot zero.
            add_scaled(total, vector, np.float32(max(l2, min(l2 * (step - last_steps[row]), 1 / rate))))
        if decay_factor != 1:
            for axis in range(len(vector)):
                vector[axis] *= decay_factor
        if method == _ADAM:
            _adam(vector, total, state[row, 0], state[row, 1], np.float32(rate))
        elif method == _ADADELTA:
            _adadelta(vector, total, state[row, 0], state[row, 1], np.float32(rate), step - last_steps[row])
        elif method == _ADAGRAD:
            _adagrad(vector, total, state[row, 0], np.float32(rate))
        else:
            add_scaled(vector, total, np.float32(-rate))
        last_steps[row] = step
        if max_norm:
            square = np.float32(0)
            for axis in range(len(vector)):
                square += vector[axis] * vector[axis]
            shrink = np.float32(min(1.0, max_norm / np.sqrt(square + _TINY)))
            for axis in range(len(vector)):
                vector[axis] *= shrink


def shrinkage(recipe: Recipe, parameter: Parameter) -> tuple[float, float]:
    """Return the weight decay and the L2 penalty. Biases need none, and decay would pull words from their meaning."""
    is_matrix = len(parameter.shape) == 2
    return recipe.weight_decay * (is_matrix and not parameter.per_word), recipe.l2 * parameter.penalty * is_matrix


class RowOptimiser:
    """One of `OPTIMISERS` for one array, in place. It is given gradients of a batch's summed loss."""

    def __init__(self, recipe: Recipe, weights: np.ndarray, parameter: Parameter, batch_size: int) -> None:
        self._weights = np.atleast_2d(weights)
        if not (parameter.per_word or parameter.max_norm):  # Rows mean nothing here, and longer ones are quicker.
            self._weights = self._weights.reshape(-1, self._weights.shape[1] * gcd(len(self._weights), 8))
        self.row_count, self._width = self._weights.shape
        self._state = np.zeros((self.row_count, 2, self._width), np.float32)
        self._last_steps = np.zeros(self.row_count, np.int64)
        self._method, self._scale = OPTIMISERS.index(recipe.optimiser), np.float32(1 / batch_size)
        self._rate_multiplier, self._max_norm = float(parameter.rate_multiplier), float(parameter.max_norm)
        self._decay, self._l2 = shrinkage(recipe, parameter)

    @property
    def state(self) -> dict[str, np.ndarray]:
        used = {_ADAM: 2, _ADADELTA: 2, _ADAGRAD: 1}.get(self._method, 0)
        return {"means": self._state[:, :used], "last_steps": self._last_steps}

    def update(
        self, rows: np.ndarray, indices: np.ndarray, gradients: Sequence[np.ndarray], step: int, rate: float
    ) -> None:
        """Take step number `step`, counted from 1. Threads may update different rows at once."""
        parts = tuple(gradient.reshape(-1, self._width) for gradient in gradients)
        arrays = self._weights, self._state, self._last_steps, rows, indices, parts
        total, decay_factor = np.empty(self._width, np.float32), np.float32(max(0, 1 - rate * self._decay))
        _update(
            *arrays,
            self._scale,
            total,
            self._method,
            step,
            rate * self._rate_multiplier,
            decay_factor,
            np.float32(self._l2),
            self._max_norm,
        )
