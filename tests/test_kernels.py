"""Quantisation and the matrix products, against NumPy."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from convlet.kernels import matmul
from convlet.kernels.int8_matmul import int8_matmul
from convlet.kernels.int16_layer import Int16Layer, steps_for
from convlet.kernels.matmul import Layer, linear
from convlet.kernels.quantisation import quantise


def test_quantising_matches_numpy():
    matrix = np.random.default_rng(0).normal(size=(9, 37)).astype(np.float32) * np.float32([[0], *[[3]] * 8])
    values, scales = quantise(matrix)
    np.testing.assert_array_equal(scales, np.abs(matrix).max(axis=1) / 127)
    assert (np.abs(values * scales[:, None] - matrix) <= 0.501 * scales[:, None]).all()
    assert np.isnan(quantise(np.array([[1, np.nan, 2]])).scales[0])


@pytest.mark.parametrize("outputs", [1, 64, 77])
@pytest.mark.parametrize("inputs", [1, 2, 16, 17, 300])
@pytest.mark.parametrize("rows", [0, 1, 33])
def test_the_int8_product_is_exact_at_any_size(rows, inputs, outputs):
    x, weights = np.split(np.random.default_rng(0).integers(-127, 128, (rows + outputs, inputs)), [rows])
    np.testing.assert_array_equal(int8_matmul(x.astype(np.int8), weights.astype(np.int8)), x @ weights.T)


def test_the_int8_product_does_not_overflow_at_the_largest_size():
    extremes = np.int8([[127], [-127]]).repeat(4096, axis=1)
    np.testing.assert_array_equal(int8_matmul(extremes, extremes), 127 * 127 * 4096 * np.array([[1, -1], [-1, 1]]))


def random_layer(rows, inputs, outputs, is_grouped):
    """Return some inputs, a layer in the chosen layout, and the expected outputs."""
    x, weights = np.split(np.random.default_rng(0).normal(size=(rows + outputs, inputs)).astype(np.float32), [rows])
    biases = np.linspace(-1, 1, outputs, dtype=np.float32)
    with mock.patch.object(matmul, "_is_quicker_grouped", return_value=is_grouped):
        return x, Layer.of(weights, biases), x @ weights.T + biases


@pytest.mark.parametrize("is_grouped", [False, True])
@given(rows=st.integers(0, 70), inputs=st.integers(0, 70), outputs=st.integers(1, 300))
def test_the_product_is_right_and_rounds_a_row_alike_in_any_batch(rows, inputs, outputs, is_grouped):
    x, layer, expected = random_layer(rows, inputs, outputs, is_grouped)
    out = layer.apply(x)
    np.testing.assert_allclose(out, expected, atol=1e-4)
    for batch in slice(rows // 2, None), slice(1):
        np.testing.assert_array_equal(layer.apply(x[batch]), out[batch])


@pytest.mark.parametrize("is_grouped", [False, True])
def test_the_product_reads_and_writes_only_its_own_rows_and_columns(is_grouped):
    x, layer, expected = random_layer(5, 21, 7, is_grouped)
    out = np.full((8, 80), 9, np.float32)
    linear(np.pad(x, ((0, 3), (0, 30)), constant_values=1000), *layer, out, 3, len(x))
    np.testing.assert_allclose(out, np.pad(expected, ((0, 3), (3, 70)), constant_values=9), atol=1e-4)


@given(st.integers(1, 9), st.integers(1, 200), st.integers(1, 70), st.sampled_from([0, 1e-6, 1, 1e6]))
def test_the_int16_layer_is_near_the_exact_product_and_alike_in_any_batch(rows, inputs, outputs, scale):
    rng = np.random.default_rng(rows)
    x, weights = (rng.normal(size=(count, inputs)).astype(np.float32) for count in (rows, outputs))
    x *= scale
    layer = Int16Layer.of(weights, np.zeros(outputs, np.float32), steps_for(weights))
    bounds = 1e-4 * np.outer(np.linalg.norm(x, axis=1), np.linalg.norm(weights, axis=1))
    assert (abs(layer.apply(x) - x.astype(float) @ weights.T) <= bounds).all()
    assert layer.apply(x)[-1].tolist() == layer.apply(x[-1:])[0].tolist()


def test_the_int16_layer_does_not_overflow_where_its_rows_are_parallel():
    weights = np.array([[1] * 5000, [-1] * 5000, [9] + [0] * 4999], np.float32)
    layer = Int16Layer.of(weights, np.ones(3, np.float32), steps_for(weights))
    np.testing.assert_allclose(layer.apply(weights), weights @ weights.T + 1, rtol=3e-3)
