"""Running a recurrent cell along many texts in step, longest first, so that they share each read of its weights.

The arrays are those of `cells`, with a first axis for texts, words or tokens. A name that starts with `flat_` is a
two-dimensional view of the array of that name, since a kernel cannot reshape.
"""

from typing import Any

import numpy as np

from convlet.kernels.jit import kernel
from convlet.kernels.matmul import Layer, linear
from convlet.kernels.rows import add_scaled
from convlet.kernels.simd import NARROW
from convlet.kernels.simd_memory import load, store
from convlet.ops.flat.primitives import Result
from convlet.ops.flat.primitives.cells import (
    gru_backward,
    gru_forward,
    lstm_backward,
    lstm_forward,
    rnn_backward,
    rnn_forward,
)
from convlet.ops.interface import GATES
from convlet.support.arrays import aligned_empty

_RNN, _GRU, _LSTM = GATES["rnn"], GATES["gru"], GATES["lstm"]  # A cell is known by its number of gates.
_SAVED_ROWS = {_RNN: 2, _GRU: 5, _LSTM: 7}

# Each token's word, each text's first token and its length (longest first), the direction (1 or -1), and `shifted`.
_Traversal = tuple[np.ndarray, np.ndarray, np.ndarray, int, bool]


@kernel
def _forward(
    inputs: np.ndarray,
    traversal: _Traversal,
    layer: tuple[Any, ...],
    states: np.ndarray,
    flat_states: np.ndarray,
    from_states: np.ndarray,
    flat_from_states: np.ndarray,
    saved: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write each token's state to `out`. `saved` has an entry for each token, or just one that is reused."""
    ids, starts, lengths, direction, shifted = traversal
    active = len(lengths)
    for time in range(lengths[0]):
        while lengths[active - 1] <= time:
            active -= 1
        linear(flat_states, layer[0], layer[1], layer[2], flat_from_states, 0, active)
        for text in range(active):
            token = starts[text] + direction * time
            from_input, from_state = inputs[ids[token]], from_states[text]
            state, token_saved = states[text], saved[min(token, len(saved) - 1)]
            for unit in range(0, out.shape[1], NARROW):
                previous = load(state, (0, unit), NARROW)
                store(token_saved, (0, unit), previous)
                if len(from_input) == _RNN:
                    rnn_forward(from_input, from_state, state, token_saved, unit)
                elif len(from_input) == _GRU:
                    gru_forward(from_input, from_state, state, token_saved, unit)
                else:
                    lstm_forward(from_input, from_state, state, token_saved, unit)
                store(out, (token, unit), previous if shifted else load(state, (0, unit), NARROW))


@kernel
def _backward(
    gradient: np.ndarray,
    traversal: _Traversal,
    transposed_layer: tuple[Any, ...],
    saved: np.ndarray,
    grad_states: np.ndarray,
    grad_gates: np.ndarray,
    flat_grad_gates: np.ndarray,
    grad_hidden: np.ndarray,
    grad_inputs: np.ndarray,
    grad_from_states: np.ndarray,
) -> None:
    """Go back through time. Add to `grad_inputs`, by word, and write `grad_from_states`, by token."""
    ids, starts, lengths, direction, shifted = traversal
    panels, biases, group = transposed_layer
    active = 0
    for time in range(lengths[0] - 1, -1, -1):
        while active < len(lengths) and lengths[active] > time:
            active += 1
        for text in range(active):
            token = starts[text] + direction * time
            grad_input, grad_state, grad_terms = grad_inputs[ids[token]], grad_states[text], grad_gates[text]
            if not shifted:
                add_scaled(grad_state[0], gradient[token], np.float32(1))
            for unit in range(0, gradient.shape[1], NARROW):
                if len(grad_input) == _RNN:
                    rnn_backward(saved[token], grad_state, grad_terms, unit)
                elif len(grad_input) == _GRU:
                    gru_backward(saved[token], grad_state, grad_terms, unit)
                else:
                    lstm_backward(saved[token], grad_state, grad_terms, unit)
                for gate in range(len(grad_input)):
                    total = load(grad_input, (gate, unit), NARROW) + load(grad_terms, (1, gate, unit), NARROW)
                    store(grad_input, (gate, unit), total)
                    store(grad_from_states, (token, gate, unit), load(grad_terms, (0, gate, unit), NARROW))
            if shifted:
                add_scaled(grad_state[0], gradient[token], np.float32(1))
        linear(flat_grad_gates, panels, biases, group, grad_hidden, 0, active)
        for text in range(active):
            add_scaled(grad_states[text, 0], grad_hidden[text], np.float32(1))


def scan(
    inputs: np.ndarray,
    weights: np.ndarray,
    biases: np.ndarray,
    start: np.ndarray,
    *,
    ids: np.ndarray,
    offsets: np.ndarray,
    reverse: bool,
    shifted: bool,
    layer: Layer | None = None,
) -> Result:
    """Return the hidden state after each token or, if `shifted`, before it, of shape (tokens, units).

    `inputs`, of shape (words, gates x units), holds each word's term in every gate. Prediction passes the weights
    already packed, as `layer`, and nothing is then saved for a backward pass.
    """
    lengths = np.diff(offsets)
    order = (-lengths).argsort()
    starts = offsets[1:] - 1 if reverse else offsets[:-1]
    traversal = ids, starts[order], lengths[order], -1 if reverse else 1, shifted
    texts, tokens, units = len(lengths), len(ids), len(start)
    gates = len(weights) // units

    inputs = inputs.reshape(-1, gates, units)
    states = np.zeros((texts, 2, units), np.float32)
    states[:, 0] = start
    from_states = aligned_empty((texts, gates, units), np.float32)
    saved = np.empty((1 if layer else tokens, _SAVED_ROWS[gates], units), np.float32)
    out = np.empty((tokens, units), np.float32)
    buffers = states, states.reshape(texts, -1), from_states, from_states.reshape(texts, -1)
    _forward(inputs, traversal, tuple(layer or Layer.of(weights, biases)), *buffers, saved, out)

    def backward(gradient: np.ndarray) -> tuple[np.ndarray, ...]:
        grad_states, grad_inputs = np.zeros_like(states), np.zeros_like(inputs)
        grad_gates = np.empty((texts, 2, gates, units), np.float32)
        grad_from_states = np.empty((tokens, gates, units), np.float32)
        buffers = grad_states, grad_gates, grad_gates.reshape(texts, -1), np.empty((texts, units), np.float32)
        _backward(gradient, traversal, tuple(Layer.of(weights.T)), saved, *buffers, grad_inputs, grad_from_states)
        by_token = grad_from_states.reshape(tokens, gates * units)
        grad_weights, grad_biases = by_token.T @ saved[:, 0], by_token.sum(axis=0)
        return grad_inputs.reshape(-1, gates * units), grad_weights, grad_biases, grad_states[:, 0].sum(axis=0)

    return out, backward
