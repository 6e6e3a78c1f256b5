"""The fused operations: each back end against a loop that spells out the formula, and gradients against autograd."""

from itertools import pairwise

import numpy as np
import pytest
import torch

from convlet.kernels.quantisation import quantise
from convlet.ops import Filters, Parameter
from convlet.ops.fused import tables
from convlet.ops.fused.tables import TableOps, plan, stored_weights
from convlet.ops.fused.taped import TapedOps
from convlet.ops.torch import autograd
from convlet.ops.torch.autograd import AutogradOps
from convlet.ops.torch.padded import PaddedOps
from convlet.support.arrays import offsets_of
from convlet.text.piece_table import Mixtures
from convlet.text.reader import Batch

WORDS, DIMENSIONS = 30, 21


class Case:
    def __init__(self, seed):
        random = np.random.default_rng(seed)
        self.filters = Filters(
            tuple(random.integers(1, 7, random.integers(1, 4)).tolist()), int(random.integers(1, 40))
        )
        self.lengths = random.permutation([0, 1, 2, *random.integers(0, 25, 8)])
        self.offsets = offsets_of(self.lengths)
        self.ids = random.integers(0, WORDS, self.offsets[-1]).astype(np.int32)
        outputs = int(random.choice([1, 2, 7, 130]))
        self.parameters = {
            "words": Parameter((WORDS, DIMENSIONS), per_word=True),
            **self.filters.parameters("conv", DIMENSIONS, 0),
            "output.weight": Parameter((outputs, self.filters.count + 2 * DIMENSIONS)),
            "output.bias": Parameter((outputs,)),
        }
        self.weights = {name: random.normal(0, 0.5, p.shape).astype(np.float32) for name, p in self.parameters.items()}

    def features(self, ops):
        words = ops.lookup("words")
        mean = ops.average(words)
        return ops.concat(mean, ops.conv_max(words, "conv", self.filters), ops.activate(mean, "relu"))

    def forward(self, ops):
        return ops.linear(self.features(ops), "output")

    def reference_features(self):
        rows, starts = [], self.filters.lag_starts
        widths = np.repeat(sorted(self.filters.widths, reverse=True), self.filters.maps)
        for start, end in pairwise(self.offsets):
            vectors, best = self.weights["words"][self.ids[start:end]], []
            for index, width in enumerate(widths):
                weights = self.weights["conv.weight"][starts[:width][::-1] + index]
                wide = np.pad(vectors, ((width - 1, width - 1), (0, 0)))
                windows = range(len(vectors) + width - 1)
                best.append(max(((wide[at : at + width] * weights).sum() for at in windows), default=0))
            mean = vectors.sum(axis=0) / max(1, len(vectors))
            rows.append(np.concatenate([mean, best + self.weights["conv.bias"], mean.clip(0)]))
        return np.array(rows)

    def torch_ops(self, kind):
        weights = {name: torch.tensor(array, requires_grad=True) for name, array in self.weights.items()}
        if kind == "autograd":
            return AutogradOps(weights, self.ids, self.offsets, None, None, None), weights
        ids = np.full((len(self.lengths), self.lengths.max() + 3), 7)
        ids[np.arange(ids.shape[1]) < self.lengths[:, None]] = self.ids
        return PaddedOps(weights, torch.from_numpy(ids), torch.from_numpy(self.lengths)), weights

    def by_tables(self, network):
        ops = TableOps(self.parameters, stored_weights(self.parameters, self.weights), None, fresh=True, threads=2)
        out, steps = plan(network(ops), Batch(self.ids, None, None, self.offsets, Mixtures.with_room(0, 0), None))
        for step in steps:
            step(len(self.lengths))
        return out


@pytest.fixture(params=range(8))
def case(request, monkeypatch):
    monkeypatch.setattr(autograd, "processor_has", lambda feature: False)
    return Case(request.param)


@pytest.mark.parametrize("kind", ["autograd", "padded"])
def test_torch_back_ends_match_the_reference(case, kind):
    features = case.features(case.torch_ops(kind)[0])
    np.testing.assert_allclose(features.detach(), case.reference_features(), atol=1e-4)


def test_low_precision_products_stay_close(case, monkeypatch):
    expected = case.forward(case.torch_ops("padded")[0]).detach()
    monkeypatch.setattr(autograd, "processor_has", lambda feature: True)
    monkeypatch.setattr(autograd, "_LARGE_LAYER", 0)
    ops = case.torch_ops("autograd")[0]
    np.testing.assert_allclose(case.features(ops).detach(), case.reference_features(), atol=0.1)
    np.testing.assert_allclose(case.forward(ops).detach(), expected, atol=0.03 * expected.abs().max().item())


@pytest.mark.parametrize("dimensions", [1, 2, 16, 17, 300])
@pytest.mark.parametrize("words", [0, 1, 33])
def test_the_product_is_right_at_any_size(words, dimensions):
    vectors, weights = np.split(np.random.default_rng(0).normal(size=(words + 5, dimensions)).astype("f"), [words])
    (words, word_scales), (rows, row_scales) = autograd._scaled(vectors, weights)
    table = autograd._responses(words, rows)
    np.testing.assert_allclose(
        table * word_scales[:, None] * row_scales, vectors @ weights.T, atol=0.05 * dimensions**0.5
    )


def test_quantising_matches_numpy():
    matrix = np.random.default_rng(0).normal(size=(9, 37)).astype(np.float32) * np.float32([[0], *[[3]] * 8])
    values, scales = quantise(matrix)
    np.testing.assert_array_equal(scales, np.abs(matrix).max(axis=1) / 127)
    assert (np.abs(values * scales[:, None] - matrix) <= 0.501 * scales[:, None]).all()
    assert np.isnan(quantise(np.array([[1, np.nan, 2]]))[1][0])


def test_tables_match_the_reference_to_int8_precision(case):
    features = case.reference_features()
    np.testing.assert_allclose(case.by_tables(case.features), features, atol=0.12)
    rectified = case.by_tables(lambda ops: ops.activate(case.features(ops), "relu"))
    np.testing.assert_array_equal(rectified, case.by_tables(case.features).clip(0))


def test_the_output_kernel_matches_a_matrix_product(case):
    expected = case.by_tables(case.features) @ case.weights["output.weight"].T + case.weights["output.bias"]
    np.testing.assert_allclose(case.by_tables(case.forward), expected, atol=1e-4)


def test_words_past_the_table_limit_get_exactly_the_same_answer(case, monkeypatch):
    expected = case.by_tables(case.forward)
    monkeypatch.setattr(tables, "MAX_TABLE_BYTES", 1000)
    np.testing.assert_array_equal(case.by_tables(case.forward), expected)


def test_sparse_gradients_match_autograd(case):
    gradients = []
    for kind in "autograd", "padded":
        ops, weights = case.torch_ops(kind)
        loss = ops.linear(ops.activate(case.features(ops), "relu"), "output").sin().sum()
        gradients.append(torch.autograd.grad(loss, list(weights.values())))
    for ours, theirs in zip(*gradients, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=2e-3, rtol=1e-3)


def test_taped_gradients_match_autograd(case):
    def forward(ops):
        return ops.linear(ops.dropout(ops.activate(features(ops), "relu"), 0.3), "output")

    def features(ops):
        words = ops.lookup("words")
        return ops.concat(ops.average(words), ops.conv_max(words, "conv", case.filters), ops.average(words))

    taped, weights = TapedOps(case.weights, case.ids, case.offsets, 5, list(case.weights)), case.torch_ops("padded")[1]
    scores, back = forward(taped)
    back(np.cos(scores))
    loss = forward(AutogradOps(weights, case.ids, case.offsets, None, None, 5)).sin().sum()
    for name, theirs in zip(weights, torch.autograd.grad(loss, list(weights.values())), strict=True):
        np.testing.assert_allclose(taped.gradients[name], theirs, atol=2e-3, rtol=1e-3)


@pytest.mark.parametrize("maps", [3, 64, 70, 200])
def test_a_text_of_many_stretches_pools_as_a_short_one(maps):
    case = Case(0)
    case.filters, case.lengths = Filters((1, 4), maps), np.array([255, 256, 257, 0, 513, 900])
    case.offsets = offsets_of(case.lengths)
    case.ids = np.random.default_rng(0).integers(0, WORDS, case.offsets[-1]).astype(np.int32)
    case.parameters |= case.filters.parameters("conv", DIMENSIONS, 0)
    case.weights = {
        name: np.random.default_rng(1).normal(0, 0.5, p.shape).astype("f") for name, p in case.parameters.items()
    }
    np.testing.assert_allclose(case.by_tables(case.features), case.reference_features(), atol=0.15)


def test_the_filters_gradient_is_the_same_with_frozen_words(case):
    gradients = []
    for frozen in False, True:
        ops, weights = case.torch_ops("autograd")
        weights["words"].requires_grad_(not frozen)
        gradients.append(torch.autograd.grad(case.forward(ops).sum(), weights["conv.weight"])[0])
    np.testing.assert_allclose(*gradients, atol=1e-5)


@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_dropout_keeps_the_mean_and_draws_anew(rate):
    ops = AutogradOps({}, None, None, None, None, 0)
    first, second = (ops.dropout(torch.ones(400, 500), rate).numpy() for _ in range(2))
    assert first.mean() == pytest.approx(1, abs=0.01)
    assert (first == 0).mean() == pytest.approx(rate, abs=0.005)
    for one, other in (first, second), (first[1:], first[:-1]), (first[:, 1:], first[:, :-1]):
        assert ((one == 0) & (other == 0)).mean() == pytest.approx(rate**2, abs=0.005)
