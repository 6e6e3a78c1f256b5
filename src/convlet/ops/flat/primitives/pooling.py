"""Pooling to (segments, size). Segment i is the tokens `offsets[i]:offsets[i + 1]`, and an empty one gives zeros."""

import numpy as np

from convlet.kernels.jit import kernel
from convlet.kernels.simd import WIDE, if_greater, multiply_add, zeros
from convlet.kernels.simd_memory import load, store
from convlet.ops.flat.primitives import Result


@kernel
def _segment_sum(
    rows: np.ndarray, ids: np.ndarray, offsets: np.ndarray, average: bool, out: np.ndarray, backward: bool
) -> None:
    """Write each segment's sum or mean to `out`. If `backward`, add the gradient in `out` to `rows` instead."""
    for segment in range(len(out)):
        tokens = ids[offsets[segment] : offsets[segment + 1]]
        scale = 1 / max(1, len(tokens)) if average else 1.0
        for column in range(0, out.shape[1], WIDE):
            total = load(out, (segment, column), WIDE) if backward else zeros(WIDE)
            for row in tokens:
                if backward:
                    store(rows, (row, column), multiply_add(total, scale, load(rows, (row, column), WIDE)))
                else:
                    total = total + load(rows, (row, column), WIDE)
            if not backward:
                store(out, (segment, column), total * scale)


def segment_sum(rows: np.ndarray, *, ids: np.ndarray, offsets: np.ndarray, average: bool = False) -> Result:
    out = np.empty((len(offsets) - 1, rows.shape[1]), np.float32)
    _segment_sum(rows, ids, offsets, average, out, False)

    def backward(gradient: np.ndarray) -> tuple[np.ndarray]:
        grad_rows = np.zeros_like(rows)
        _segment_sum(grad_rows, ids, offsets, average, gradient, True)
        return (grad_rows,)

    return out, backward


@kernel
def _segment_max(rows: np.ndarray, ids: np.ndarray, offsets: np.ndarray, out: np.ndarray) -> None:
    for segment in range(len(out)):
        tokens = ids[offsets[segment] : offsets[segment + 1]]
        for column in range(0, out.shape[1], WIDE):
            best = load(rows, (tokens[0], column), WIDE) if len(tokens) else zeros(WIDE)
            for row in tokens[1:]:
                value = load(rows, (row, column), WIDE)
                best = if_greater(best, value, best, value)
            store(out, (segment, column), best)


@kernel
def _segment_max_backward(
    rows: np.ndarray, ids: np.ndarray, offsets: np.ndarray, out: np.ndarray, gradient: np.ndarray, grad_rows: np.ndarray
) -> None:
    """Give all of the gradient to the first token that reaches the maximum."""
    for segment in range(len(out)):
        for column in range(0, out.shape[1], WIDE):
            best, remaining = load(out, (segment, column), WIDE), load(gradient, (segment, column), WIDE)
            for row in ids[offsets[segment] : offsets[segment + 1]]:
                routed = if_greater(best, load(rows, (row, column), WIDE), 0, remaining)
                store(grad_rows, (row, column), load(grad_rows, (row, column), WIDE) + routed)
                remaining = remaining - routed


def segment_max(rows: np.ndarray, *, ids: np.ndarray, offsets: np.ndarray) -> Result:
    out = np.empty((len(offsets) - 1, rows.shape[1]), np.float32)
    _segment_max(rows, ids, offsets, out)

    def backward(gradient: np.ndarray) -> tuple[np.ndarray]:
        grad_rows = np.zeros_like(rows)
        _segment_max_backward(rows, ids, offsets, out, gradient, grad_rows)
        return (grad_rows,)

    return out, backward


def p_norm(tokens: np.ndarray, *, offsets: np.ndarray, power: float) -> Result:
    """Return each column's p-norm in each segment. Dividing by the largest magnitude first prevents overflow."""
    ids, lengths = np.arange(len(tokens), dtype=np.int32), np.diff(offsets)
    magnitudes = np.abs(tokens)
    maxima = segment_max(magnitudes, ids=ids, offsets=offsets)[0].clip(1e-30)
    magnitudes /= maxima.repeat(lengths, axis=0)
    out = maxima * segment_sum(np.power(magnitudes, power, out=magnitudes), ids=ids, offsets=offsets)[0] ** (1 / power)

    def backward(gradient: np.ndarray) -> tuple[np.ndarray]:
        derivatives = (np.abs(tokens) / out.clip(1e-30).repeat(lengths, axis=0)) ** (power - 1)
        return (gradient.repeat(lengths, axis=0) * np.sign(tokens) * derivatives,)

    return out, backward
