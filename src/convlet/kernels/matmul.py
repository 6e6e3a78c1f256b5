"""A float32 matrix product that sums in a fixed order. BLAS would round a row differently in each batch.

The weights are cut into panels, each of which stays in the cache while it is used. One SIMD vector of a panel holds
the weights of `WIDE` outputs for one input. With few outputs most of that would be padding, so a grouped panel holds
instead the weights of four outputs for a group of consecutive inputs, and each group is summed at the end.
"""

from typing import Any, NamedTuple

import numpy as np

from convlet.kernels.jit import Step, bind, kernel, opaque
from convlet.kernels.simd import NARROW, WIDE, multiply_add, quarter_sums, repeat_four_times, zeros
from convlet.kernels.simd_memory import load, load_unmasked, store
from convlet.support.arrays import aligned_empty

_GROUP = WIDE // 4  # The inputs in a group.
_GROUPED_STEP_COST = 1 if _GROUP == NARROW else 1.6  # A group that is less than a register takes longer to load.


def _ceil_div(size: int, step: int) -> int:
    return -(-size // step)


def _is_quicker_grouped(outputs: int, inputs: int) -> bool:
    """Compare the steps that a row takes in each layout. Summing the groups takes about as long as three steps."""
    grouped_steps = _ceil_div(outputs, 4) * (_ceil_div(inputs, _GROUP) + 3)
    return _GROUPED_STEP_COST * grouped_steps < _ceil_div(outputs, WIDE) * inputs


class Layer(NamedTuple):
    """A dense layer, with its weights as `panels` of shape (panels, steps, WIDE) and `biases` of shape (outputs,)."""

    panels: np.ndarray
    biases: np.ndarray
    group: int | None

    @staticmethod
    def of(weights: np.ndarray, biases: np.ndarray | None = None) -> "Layer":
        """Return the layer for weights of shape (outputs, inputs)."""
        outputs, inputs = weights.shape
        is_grouped = _is_quicker_grouped(outputs, inputs)
        group = _GROUP if is_grouped else 1
        panel_outputs = WIDE // group
        count, steps = _ceil_div(outputs, panel_outputs), _ceil_div(inputs, group)
        padded = np.zeros((count, panel_outputs, steps, group), np.float32)
        padded.reshape(count * panel_outputs, steps * group)[:outputs, :inputs] = weights
        panels = aligned_empty((count, steps, panel_outputs, group), np.float32)
        panels[:] = padded.swapaxes(1, 2)
        biases = np.zeros(outputs, np.float32) if biases is None else biases
        return Layer(panels.reshape(count, steps, WIDE), biases, group if is_grouped else None)

    def apply(self, inputs: np.ndarray) -> np.ndarray:
        """Return the outputs, of shape (rows, outputs), for inputs of shape (rows, inputs)."""
        out = aligned_empty((len(inputs), len(self.biases)), np.float32)
        linear(np.ascontiguousarray(inputs), *self, out, 0, len(out))
        return out

    def step(self, inputs: np.ndarray, out: np.ndarray, column: int) -> Step:
        """Return a step that writes the outputs for so many rows of `inputs` to `out[:, column:]`."""
        return bind(linear, inputs, *self, out, column)


# In these kernels `group` is None for the plain layout, so that numba compiles each layout without the other's branch.


@kernel
def _add_step(total: Any, inputs: np.ndarray, row: int, panel: np.ndarray, step: int, group: int | None) -> Any:
    weights = load_unmasked(panel, (step, 0), WIDE)
    if group is None:
        return multiply_add(inputs[np.uint64(row), np.uint64(step)], weights, total)
    return multiply_add(repeat_four_times(load(inputs, (row, step * _GROUP), _GROUP)), weights, total)


@kernel
def _write(total: Any, panel: int, biases: np.ndarray, result: np.ndarray, group: int | None) -> None:
    if group is None:
        store(result, (panel * WIDE,), total + load(biases, (panel * WIDE,), WIDE))
    else:
        store(result, (panel * 4,), quarter_sums(total) + load(biases, (panel * 4,), 4))


@kernel
def _tile(
    inputs: np.ndarray,
    panels: np.ndarray,
    biases: np.ndarray,
    out: np.ndarray,
    column: int,
    rows: tuple[int, ...],
    indices: tuple[int, ...],
    group: int | None,
) -> None:
    """Multiply each of four `rows` by the panel at its index. Four independent sums keep the processor busy."""
    s0 = s1 = s2 = s3 = zeros(WIDE)
    for counter in range(panels.shape[1]):
        step = opaque(counter)
        s0 = _add_step(s0, inputs, rows[0], panels[indices[0]], step, group)
        s1 = _add_step(s1, inputs, rows[1], panels[indices[1]], step, group)
        s2 = _add_step(s2, inputs, rows[2], panels[indices[2]], step, group)
        s3 = _add_step(s3, inputs, rows[3], panels[indices[3]], step, group)
    for at, total in enumerate((s0, s1, s2, s3)):
        _write(total, indices[at], biases, out[rows[at], column : column + len(biases)], group)


@kernel
def _four_from(first: int, end: int) -> tuple[int, ...]:
    """Return four consecutive indices, repeating the last one before `end` if there are too few."""
    return first, min(first + 1, end - 1), min(first + 2, end - 1), min(first + 3, end - 1)


@kernel
def linear(
    inputs: np.ndarray,
    panels: np.ndarray,
    biases: np.ndarray,
    group: int | None,
    out: np.ndarray,
    column: int,
    rows: int,
) -> None:
    """Write a `Layer`'s outputs to `out[:rows, column:]`. Any further columns of `inputs` only have to be finite.

    Four rows share each read of a panel. A row that is left over alone takes four panels at a time.
    """
    if rows % 4 == 1:
        rows -= 1
        for panel in range(0, len(panels), 4):
            _tile(inputs, panels, biases, out, column, (rows, rows, rows, rows), _four_from(panel, len(panels)), group)
    block_rows = 64 if group is None else 16  # A grouped layer has small panels, and keeps the inputs in the cache.
    for block in range(0, rows, block_rows):
        for panel in range(len(panels)):
            for first in range(block, min(block + block_rows, rows), 4):
                _tile(inputs, panels, biases, out, column, _four_from(first, rows), (panel, panel, panel, panel), group)
