"""One step of each recurrent cell, forward and backward, for `NARROW` units of one text from `unit` on.

The arguments are the same for every cell:

- `from_input` and `from_state`, of shape (gates, units): the token's and the previous state's terms in each gate.
- `state`, of shape (2, units): the hidden state, and the LSTM's cell state.
- `saved`, of shape (rows, units): what a step keeps for its backward pass. Row 0 is the previous hidden state.
- `grad_state`, like `state`: its gradient, which a backward step replaces by the part that bypasses the gates.
- `grad_gates`, of shape (2, gates, units): receives the gradients of `from_state` and of `from_input`.
"""

from typing import Any

import numpy as np

from convlet.kernels.jit import kernel
from convlet.kernels.simd import NARROW, if_greater, multiply_add
from convlet.kernels.simd_memory import load, store

_SATURATED = 6.29  # The fraction below reaches 1 here.


@kernel
def _tanh(x: Any) -> Any:
    """Return tanh within 1e-5, by Lambert's continued fraction cut at the ninth term."""
    x = if_greater(x, _SATURATED, _SATURATED, if_greater(-_SATURATED, x, -_SATURATED, x))
    y = x * x
    top = multiply_add(multiply_add(multiply_add(y + 990, y, 135135), y, 4729725), y, 34459425)
    bottom = multiply_add(multiply_add(multiply_add(multiply_add(y, 45, 13860), y, 945945), y, 16216200), y, 34459425)
    return x * top / bottom


@kernel
def _sigmoid(x: Any) -> Any:
    return multiply_add(_tanh(x * 0.5), 0.5, 0.5)


@kernel
def _at(matrix: np.ndarray, row: int, unit: int) -> Any:
    return load(matrix, (row, unit), NARROW)


@kernel
def rnn_forward(
    from_input: np.ndarray, from_state: np.ndarray, state: np.ndarray, saved: np.ndarray, unit: int
) -> None:
    hidden = _tanh(_at(from_input, 0, unit) + _at(from_state, 0, unit))
    store(state, (0, unit), hidden)
    store(saved, (1, unit), hidden)


@kernel
def rnn_backward(saved: np.ndarray, grad_state: np.ndarray, grad_gates: np.ndarray, unit: int) -> None:
    hidden, grad_hidden = _at(saved, 1, unit), _at(grad_state, 0, unit)
    for term in range(2):
        store(grad_gates, (term, 0, unit), grad_hidden * (1 - hidden * hidden))
    store(grad_state, (0, unit), grad_hidden * 0)


@kernel
def gru_forward(
    from_input: np.ndarray, from_state: np.ndarray, state: np.ndarray, saved: np.ndarray, unit: int
) -> None:
    reset = _sigmoid(_at(from_input, 0, unit) + _at(from_state, 0, unit))
    update = _sigmoid(_at(from_input, 1, unit) + _at(from_state, 1, unit))
    recurrent = _at(from_state, 2, unit)
    candidate = _tanh(multiply_add(reset, recurrent, _at(from_input, 2, unit)))
    store(state, (0, unit), multiply_add(update, _at(state, 0, unit) - candidate, candidate))
    for row, value in enumerate((reset, update, candidate, recurrent)):
        store(saved, (row + 1, unit), value)


@kernel
def gru_backward(saved: np.ndarray, grad_state: np.ndarray, grad_gates: np.ndarray, unit: int) -> None:
    reset, update, candidate = _at(saved, 1, unit), _at(saved, 2, unit), _at(saved, 3, unit)
    previous_hidden, recurrent = _at(saved, 0, unit), _at(saved, 4, unit)
    grad_hidden = _at(grad_state, 0, unit)
    grad_candidate = grad_hidden * (1 - update) * (1 - candidate * candidate)
    for term in range(2):
        store(grad_gates, (term, 0, unit), grad_candidate * recurrent * reset * (1 - reset))
        store(grad_gates, (term, 1, unit), grad_hidden * (previous_hidden - candidate) * update * (1 - update))
        store(grad_gates, (term, 2, unit), grad_candidate if term else grad_candidate * reset)
    store(grad_state, (0, unit), grad_hidden * update)


@kernel
def lstm_forward(
    from_input: np.ndarray, from_state: np.ndarray, state: np.ndarray, saved: np.ndarray, unit: int
) -> None:
    input_gate = _sigmoid(_at(from_input, 0, unit) + _at(from_state, 0, unit))
    forget_gate = _sigmoid(_at(from_input, 1, unit) + _at(from_state, 1, unit))
    candidate = _tanh(_at(from_input, 2, unit) + _at(from_state, 2, unit))
    output_gate = _sigmoid(_at(from_input, 3, unit) + _at(from_state, 3, unit))
    previous_cell = _at(state, 1, unit)
    cell = multiply_add(forget_gate, previous_cell, input_gate * candidate)
    tanh_cell = _tanh(cell)
    store(state, (0, unit), output_gate * tanh_cell)
    store(state, (1, unit), cell)
    for row, value in enumerate((input_gate, forget_gate, candidate, output_gate, previous_cell, tanh_cell)):
        store(saved, (row + 1, unit), value)


@kernel
def lstm_backward(saved: np.ndarray, grad_state: np.ndarray, grad_gates: np.ndarray, unit: int) -> None:
    input_gate, forget_gate = _at(saved, 1, unit), _at(saved, 2, unit)
    candidate, output_gate = _at(saved, 3, unit), _at(saved, 4, unit)
    previous_cell, tanh_cell = _at(saved, 5, unit), _at(saved, 6, unit)
    grad_hidden = _at(grad_state, 0, unit)
    grad_cell = multiply_add(grad_hidden * output_gate, 1 - tanh_cell * tanh_cell, _at(grad_state, 1, unit))
    for term in range(2):
        store(grad_gates, (term, 0, unit), grad_cell * candidate * input_gate * (1 - input_gate))
        store(grad_gates, (term, 1, unit), grad_cell * previous_cell * forget_gate * (1 - forget_gate))
        store(grad_gates, (term, 2, unit), grad_cell * input_gate * (1 - candidate * candidate))
        store(grad_gates, (term, 3, unit), grad_hidden * tanh_cell * output_gate * (1 - output_gate))
    store(grad_state, (0, unit), grad_hidden * 0)
    store(grad_state, (1, unit), grad_cell * forget_gate)
