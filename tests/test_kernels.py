"""Quantisation and the matrix products, against NumPy."""

import numpy as np
import pytest

from convlet.kernels.int8_matmul import int8_matmul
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
