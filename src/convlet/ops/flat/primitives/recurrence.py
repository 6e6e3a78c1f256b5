"""Running a recurrent cell along many texts in step, longest first, so that they share each read of its weights."""

import numpy as np

from convlet.kernels.jit import kernel
from convlet.kernels.matmul import Layer, linear
from convlet.kernels.rows import add_scaled
from convlet.kernels.simd import NARROW, load, store
from convlet.ops.flat.primitives import Result
from convlet.ops.flat.primitives.cells import gru_back, gru_step, lstm_back, lstm_step, rnn_back, rnn_step
from convlet.support.arrays import aligned_empty

_RNN, _GRU, _LSTM = 1, 3, 4  # A cell is known by its number of gates.
_KEPT_ROWS = {_RNN: 2, _GRU: 5, _LSTM: 7}


@kernel
def _forward(
    inputs: np.ndarray,
    ids: np.ndarray,
    walks: np.ndarray,
    direction: int,
    shifted: bool,
    layer: tuple[np.ndarray, ...],
    states: np.ndarray,
    flat_states: np.ndarray,
    gates: np.ndarray,
    by_gate: np.ndarray,
    kept: np.ndarray,
    out: np.ndarray,
) -> None:
    """`walks` holds each text's first token and length. `kept` has a row for each token, or just one that is reused.

    `flat_states` and `by_gate` are views of `states` and `gates`.
    """
    active = len(walks)
    for time in range(walks[0, 1]):
        while walks[active - 1, 1] <= time:
            active -= 1
        linear(flat_states, layer[0], layer[1], layer[2], gates, 0, active)
        for text in range(active):
            token = walks[text, 0] + direction * time
            own, state, notes = inputs[ids[token]], states[text], kept[min(token, len(kept) - 1)]
            for unit in range(0, out.shape[1], NARROW):
                before = load(state, (0, unit), NARROW)
                store(notes, (0, unit), before)
                if len(own) == _RNN:
                    rnn_step(own, by_gate[text], state, notes, unit)
                elif len(own) == _GRU:
                    gru_step(own, by_gate[text], state, notes, unit)
                else:
                    lstm_step(own, by_gate[text], state, notes, unit)
                store(out, (token, unit), before if shifted else load(state, (0, unit), NARROW))


@kernel
def _backward(
    gradient: np.ndarray,
    ids: np.ndarray,
    walks: np.ndarray,
    direction: int,
    shifted: bool,
    layer: tuple[np.ndarray, ...],
    kept: np.ndarray,
    carried: np.ndarray,
    slopes: np.ndarray,
    for_gates: np.ndarray,
    for_states: np.ndarray,
    for_inputs: np.ndarray,
    for_terms: np.ndarray,
) -> None:
    """`for_gates` is a flat view of `slopes`, and `for_terms` keeps the gates' slopes for each token."""
    active, units = 0, gradient.shape[1]
    for time in range(walks[0, 1] - 1, -1, -1):
        while active < len(walks) and walks[active, 1] > time:
            active += 1
        for text in range(active):
            token = walks[text, 0] + direction * time
            own, state, found = for_inputs[ids[token]], carried[text], slopes[text]
            if not shifted:
                add_scaled(state[0], gradient[token], np.float32(1))
            for unit in range(0, units, NARROW):
                if len(own) == _RNN:
                    rnn_back(kept[token], state, found, unit)
                elif len(own) == _GRU:
                    gru_back(kept[token], state, found, unit)
                else:
                    lstm_back(kept[token], state, found, unit)
                for gate in range(len(own)):
                    store(own, (gate, unit), load(own, (gate, unit), NARROW) + load(found, (1, gate, unit), NARROW))
                    store(for_terms, (token, gate, unit), load(found, (0, gate, unit), NARROW))
            if shifted:
                add_scaled(state[0], gradient[token], np.float32(1))
        linear(for_gates, layer[0], layer[1], layer[2], for_states, 0, active)
        for text in range(active):
            add_scaled(carried[text, 0], for_states[text], np.float32(1))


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
    """The state after each token or, if `shifted`, before it. `inputs` holds each word's term in every gate.

    Prediction passes the weights ready packed, as `layer`, and nothing is then kept for a gradient.
    """
    lengths, units, direction = np.diff(offsets), len(start), -1 if reverse else 1
    walks = np.stack([offsets[1:] - 1 if reverse else offsets[:-1], lengths], axis=1)[(-lengths).argsort()]
    shape, texts = (len(weights) // units, units), len(walks)
    states, gates = np.zeros((texts, 2, units), np.float32), aligned_empty((texts, len(weights)), np.float32)
    states[:, 0] = start
    kept = np.empty((1 if layer else len(ids), _KEPT_ROWS[shape[0]], units), np.float32)
    out, route = np.empty((len(ids), units), np.float32), (ids, walks, direction, shifted)
    inputs, packed = inputs.reshape(-1, *shape), tuple(layer or Layer.of(weights, biases))
    _forward(inputs, *route, packed, states, states.reshape(texts, -1), gates, gates.reshape(-1, *shape), kept, out)

    def backward(gradient: np.ndarray) -> tuple[np.ndarray, ...]:
        carried, slopes = np.zeros_like(states), np.empty((texts, 2, *shape), np.float32)
        for_gates, for_states = slopes.reshape(texts, -1), np.empty((texts, units), np.float32)
        for_inputs, for_terms = np.zeros_like(inputs), np.empty((len(ids), *shape), np.float32)
        scratch = carried, slopes, for_gates, for_states
        _backward(gradient, *route, tuple(Layer.of(weights.T)), kept, *scratch, for_inputs, for_terms)
        by_token = for_terms.reshape(-1, len(weights))
        for_weights = by_token.T @ kept[:, 0]
        return for_inputs.reshape(-1, len(weights)), for_weights, by_token.sum(axis=0), carried[:, 0].sum(axis=0)

    return out, backward
