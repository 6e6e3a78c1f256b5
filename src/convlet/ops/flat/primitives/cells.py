"""One step of each recurrent cell, for `NARROW` units of one text, and that step's gradient.

`own` is the token's term in each gate and `gates` is the earlier state's, both of shape (gates, units). `state` holds
the hidden state and then the LSTM's memory. A step notes in `kept` what its gradient needs. Going back, `carried` is
the state's gradient, and `slopes` gets those of `gates` and `own`.
"""

from typing import Any

import numpy as np

from convlet.kernels.jit import kernel
from convlet.kernels.simd import NARROW, if_greater, load, multiply_add, store

_SATURATED = 6.29  # Where the fraction below reaches 1.


@kernel
def tanh(x: Any) -> Any:
    """Lambert's continued fraction, cut at the ninth term. The error is under 1e-5."""
    x = if_greater(x, _SATURATED, _SATURATED, if_greater(-_SATURATED, x, -_SATURATED, x))
    y = x * x
    top = multiply_add(multiply_add(multiply_add(y + 990, y, 135135), y, 4729725), y, 34459425)
    bottom = multiply_add(multiply_add(multiply_add(multiply_add(y, 45, 13860), y, 945945), y, 16216200), y, 34459425)
    return x * top / bottom


@kernel
def _sigmoid(x: Any) -> Any:
    return multiply_add(tanh(x * 0.5), 0.5, 0.5)


@kernel
def _at(matrix: np.ndarray, row: int, unit: int) -> Any:
    return load(matrix, (row, unit), NARROW)


@kernel
def rnn_step(own: np.ndarray, gates: np.ndarray, state: np.ndarray, kept: np.ndarray, unit: int) -> None:
    hidden = tanh(_at(own, 0, unit) + _at(gates, 0, unit))
    store(state, (0, unit), hidden)
    store(kept, (1, unit), hidden)


@kernel
def rnn_back(kept: np.ndarray, carried: np.ndarray, slopes: np.ndarray, unit: int) -> None:
    hidden, slope = _at(kept, 1, unit), _at(carried, 0, unit)
    for side in range(2):
        store(slopes, (side, 0, unit), slope * (1 - hidden * hidden))
    store(carried, (0, unit), slope * 0)


@kernel
def gru_step(own: np.ndarray, gates: np.ndarray, state: np.ndarray, kept: np.ndarray, unit: int) -> None:
    reset = _sigmoid(_at(own, 0, unit) + _at(gates, 0, unit))
    update = _sigmoid(_at(own, 1, unit) + _at(gates, 1, unit))
    recalled = _at(gates, 2, unit)
    new = tanh(multiply_add(reset, recalled, _at(own, 2, unit)))
    store(state, (0, unit), multiply_add(update, _at(state, 0, unit) - new, new))
    for row, value in enumerate((reset, update, new, recalled)):
        store(kept, (row + 1, unit), value)


@kernel
def gru_back(kept: np.ndarray, carried: np.ndarray, slopes: np.ndarray, unit: int) -> None:
    reset, update, new, slope = _at(kept, 1, unit), _at(kept, 2, unit), _at(kept, 3, unit), _at(carried, 0, unit)
    for_new = slope * (1 - update) * (1 - new * new)
    for side in range(2):
        store(slopes, (side, 0, unit), for_new * _at(kept, 4, unit) * reset * (1 - reset))
        store(slopes, (side, 1, unit), slope * (_at(kept, 0, unit) - new) * update * (1 - update))
        store(slopes, (side, 2, unit), for_new if side else for_new * reset)
    store(carried, (0, unit), slope * update)


@kernel
def lstm_step(own: np.ndarray, gates: np.ndarray, state: np.ndarray, kept: np.ndarray, unit: int) -> None:
    admit = _sigmoid(_at(own, 0, unit) + _at(gates, 0, unit))
    keep = _sigmoid(_at(own, 1, unit) + _at(gates, 1, unit))
    new = tanh(_at(own, 2, unit) + _at(gates, 2, unit))
    show = _sigmoid(_at(own, 3, unit) + _at(gates, 3, unit))
    earlier = _at(state, 1, unit)
    memory = multiply_add(keep, earlier, admit * new)
    squashed = tanh(memory)
    store(state, (0, unit), show * squashed)
    store(state, (1, unit), memory)
    for row, value in enumerate((admit, keep, new, show, earlier, squashed)):
        store(kept, (row + 1, unit), value)


@kernel
def lstm_back(kept: np.ndarray, carried: np.ndarray, slopes: np.ndarray, unit: int) -> None:
    admit, keep, new, show = _at(kept, 1, unit), _at(kept, 2, unit), _at(kept, 3, unit), _at(kept, 4, unit)
    squashed, slope = _at(kept, 6, unit), _at(carried, 0, unit)
    for_memory = multiply_add(slope * show, 1 - squashed * squashed, _at(carried, 1, unit))
    for side in range(2):
        store(slopes, (side, 0, unit), for_memory * new * admit * (1 - admit))
        store(slopes, (side, 1, unit), for_memory * _at(kept, 5, unit) * keep * (1 - keep))
        store(slopes, (side, 2, unit), for_memory * admit * (1 - new * new))
        store(slopes, (side, 3, unit), slope * squashed * show * (1 - show))
    store(carried, (0, unit), slope * 0)
    store(carried, (1, unit), for_memory * keep)
