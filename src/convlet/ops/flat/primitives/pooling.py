"""Pooling. Stretch i is the tokens `bounds[i]:bounds[i + 1]`, and an empty one gives zeros."""

import numpy as np

from convlet.kernels.jit import kernel
from convlet.kernels.simd import WIDE, if_greater, load, multiply_add, store, zeros
from convlet.ops.flat.primitives import Result


@kernel
def _add_up(
    rows: np.ndarray, ids: np.ndarray, bounds: np.ndarray, average: bool, out: np.ndarray, backward: bool
) -> None:
    for stretch in range(len(out)):
        own = ids[bounds[stretch] : bounds[stretch + 1]]
        share = 1 / max(1, len(own)) if average else 1.0
        for lane in range(0, out.shape[1], WIDE):
            total = load(out, (stretch, lane), WIDE) if backward else zeros(WIDE)
            for row in own:
                if backward:
                    store(rows, (row, lane), multiply_add(total, share, load(rows, (row, lane), WIDE)))
                else:
                    total = total + load(rows, (row, lane), WIDE)
            if not backward:
                store(out, (stretch, lane), total * share)


def total(rows: np.ndarray, *, ids: np.ndarray, bounds: np.ndarray, average: bool = False) -> Result:
    out = np.empty((len(bounds) - 1, rows.shape[1]), np.float32)
    _add_up(rows, ids, bounds, average, out, False)

    def backward(gradient: np.ndarray) -> tuple[np.ndarray]:
        for_rows = np.zeros_like(rows)
        _add_up(for_rows, ids, bounds, average, gradient, True)
        return (for_rows,)

    return out, backward


@kernel
def _find_largest(rows: np.ndarray, ids: np.ndarray, bounds: np.ndarray, out: np.ndarray) -> None:
    for stretch in range(len(out)):
        own = ids[bounds[stretch] : bounds[stretch + 1]]
        for lane in range(0, out.shape[1], WIDE):
            best = load(rows, (own[0], lane), WIDE) if len(own) else zeros(WIDE)
            for row in own[1:]:
                value = load(rows, (row, lane), WIDE)
                best = if_greater(best, value, best, value)
            store(out, (stretch, lane), best)


@kernel
def _credit_largest(
    rows: np.ndarray, ids: np.ndarray, bounds: np.ndarray, out: np.ndarray, gradient: np.ndarray, for_rows: np.ndarray
) -> None:
    """The first token that reaches the largest value takes all of the gradient."""
    for stretch in range(len(out)):
        for lane in range(0, out.shape[1], WIDE):
            best, left = load(out, (stretch, lane), WIDE), load(gradient, (stretch, lane), WIDE)
            for row in ids[bounds[stretch] : bounds[stretch + 1]]:
                share = if_greater(best, load(rows, (row, lane), WIDE), 0, left)
                store(for_rows, (row, lane), load(for_rows, (row, lane), WIDE) + share)
                left = left - share


def largest(rows: np.ndarray, *, ids: np.ndarray, bounds: np.ndarray) -> Result:
    out = np.empty((len(bounds) - 1, rows.shape[1]), np.float32)
    _find_largest(rows, ids, bounds, out)

    def backward(gradient: np.ndarray) -> tuple[np.ndarray]:
        for_rows = np.zeros_like(rows)
        _credit_largest(rows, ids, bounds, out, gradient, for_rows)
        return (for_rows,)

    return out, backward


def p_norm(tokens: np.ndarray, *, bounds: np.ndarray, power: float) -> Result:
    """Dividing by the largest magnitude first keeps the powers from overflowing."""
    ids, lengths, sizes = np.arange(len(tokens), dtype=np.int32), np.diff(bounds), np.abs(tokens)
    peaks = largest(sizes, ids=ids, bounds=bounds)[0].clip(1e-30)
    sizes /= peaks.repeat(lengths, axis=0)
    out = peaks * total(np.power(sizes, power, out=sizes), ids=ids, bounds=bounds)[0] ** (1 / power)

    def backward(gradient: np.ndarray) -> tuple[np.ndarray]:
        shares = (np.abs(tokens) / out.clip(1e-30).repeat(lengths, axis=0)) ** (power - 1)
        return (gradient.repeat(lengths, axis=0) * np.sign(tokens) * shares,)

    return out, backward
