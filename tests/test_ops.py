"""The fused operations: each back end against a loop that spells out the formula, and gradients against autograd."""

import subprocess
import sys
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import torch

from convlet.kernels.quantisation import quantise
from convlet.ops import Filters, Parameter
from convlet.ops.fused import primitives, tables
from convlet.ops.fused.plan import plan
from convlet.ops.fused.tables import TableOps
from convlet.ops.fused.taped import TapedOps
from convlet.ops.interface import ACTIVATIONS
from convlet.ops.torch import autograd
from convlet.ops.torch.autograd import AutogradOps
from convlet.ops.torch.padded import PaddedOps
from convlet.ops.weights import Weights
from convlet.support.arrays import offsets_of
from convlet.text.piece_table import Mixtures
from convlet.text.reader import Batch

WORDS, DIMENSIONS = 30, 21


class Case:
    """A random batch, and a random network of every fused operation."""

    def __init__(self, seed):
        random = np.random.default_rng(seed)
        widths = random.integers(1, 7, random.integers(1, 4)).tolist()
        self.filters = Filters(tuple(widths), int(random.integers(1, 40)))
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

    def torch_ops(self, back_end):
        weights = {name: torch.tensor(array, requires_grad=True) for name, array in self.weights.items()}
        if back_end == "autograd":
            return AutogradOps(weights, self.ids, self.offsets, None, None, None), weights
        return self.padded_ops(weights), weights

    def padded_ops(self, weights):
        ids = np.full((len(self.lengths), self.lengths.max() + 3), 7)
        ids[np.arange(ids.shape[1]) < self.lengths[:, None]] = self.ids
        return PaddedOps(weights, torch.from_numpy(ids), torch.from_numpy(self.lengths))

    def by_tables(self, network):
        weights = Weights.from_floats(self.parameters, self.weights)
        network(measuring := TableOps(self.parameters, weights, None, threads=2))
        weights = replace(weights, step_sizes={name: table.steps for name, table in measuring.tables.items()})
        ops = TableOps(self.parameters, weights, None, threads=2)
        out, steps = plan(network(ops), Batch(self.ids, None, None, self.offsets, Mixtures.allocate(0, 0), None))
        for step in steps:
            step(len(self.lengths))
        return out


@pytest.fixture(params=range(8))
def case(request, monkeypatch):
    monkeypatch.setattr(autograd, "processor_has", lambda feature: False)
    return Case(request.param)


@pytest.fixture
def int8(monkeypatch):
    """Train with the int8 product, whatever the processor and the size of the vectors."""
    monkeypatch.setattr(primitives, "uses_int8", lambda dimensions: True)


@pytest.mark.parametrize("back_end", ["autograd", "padded"])
def test_torch_back_ends_match_the_reference(case, back_end):
    features = case.features(case.torch_ops(back_end)[0])
    np.testing.assert_allclose(features.detach(), case.reference_features(), atol=1e-4)


def test_low_precision_products_stay_close(case, int8, monkeypatch):
    expected = case.forward(case.torch_ops("padded")[0]).detach()
    monkeypatch.setattr(autograd, "processor_has", lambda feature: True)
    monkeypatch.setattr(autograd, "_MIN_BFLOAT16_WEIGHTS", 0)
    ops = case.torch_ops("autograd")[0]
    np.testing.assert_allclose(case.features(ops).detach(), case.reference_features(), atol=0.1)
    np.testing.assert_allclose(case.forward(ops).detach(), expected, atol=0.03 * expected.abs().max().item())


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
    for back_end in "autograd", "padded":
        ops, weights = case.torch_ops(back_end)
        loss = ops.linear(ops.activate(case.features(ops), "relu"), "output").sin().sum()
        gradients.append(torch.autograd.grad(loss, list(weights.values())))
    for ours, theirs in zip(*gradients, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=2e-3, rtol=1e-3)


def conv_max_and_gradients(case, vectors, weights):
    """Return the result of `conv_max` and its two gradients, for a fixed gradient of the result."""
    batch = {"ids": case.ids, "offsets": case.offsets, "filters": case.filters}
    out, backward = primitives.conv_max(vectors, weights, frozen=False, **batch)
    return out, *backward(np.sin(np.arange(out.size, dtype=np.float32)).reshape(out.shape))


def reference_conv_max_and_gradients(case, vectors, weights):
    """Return the same from torch's own convolution and autograd, in float64."""
    leaves = [torch.tensor(array, dtype=torch.float64, requires_grad=True) for array in (vectors, weights)]
    ops = case.padded_ops({"words": leaves[0], "conv.weight": leaves[1], "conv.bias": 0})
    out = ops.conv_max(ops.lookup("words"), "conv", case.filters)
    gradients = torch.autograd.grad(out, leaves, torch.arange(out.numel()).double().sin().reshape(out.shape))
    return out.detach().numpy(), *(gradient.numpy() for gradient in gradients)


def random_operands(case, dimensions):
    random = np.random.default_rng(dimensions)
    return [
        (random.normal(size=(rows, dimensions)) * random.uniform(0.5, 2, (rows, 1))).astype(np.float32)
        for rows in (WORDS, case.filters.lag_starts[-1])
    ]


@pytest.mark.parametrize("dimensions", [21, 64, 300])
def test_int8_training_is_exact_at_the_dequantised_values(case, int8, dimensions):
    operands = random_operands(case, dimensions)
    expected = reference_conv_max_and_gradients(case, *(quantise(operand).dequantised() for operand in operands))
    for ours, theirs in zip(conv_max_and_gradients(case, *operands), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=2e-6 * abs(theirs).max())


@pytest.mark.parametrize("dimensions", [21, 64, 300])
def test_int8_training_is_within_quantisation_error_of_float(case, int8, dimensions):
    """Rounding moves each response by about 1%. So where two windows nearly tie, the other one may get the gradient.

    With the same best windows the gradients are within 1% too. Overall, their cosine with the float ones is over 0.97.
    """
    operands = random_operands(case, dimensions)
    out, *gradients = conv_max_and_gradients(case, *operands)
    expected, *float_gradients = reference_conv_max_and_gradients(case, *operands)
    assert 0 < np.linalg.norm(out - expected) < 0.015 * np.linalg.norm(expected)
    for ours, theirs in zip(gradients, float_gradients, strict=True):
        assert np.vdot(ours, theirs) > 0.97 * np.linalg.norm(ours) * np.linalg.norm(theirs)
    # The gradient of a row of weights depends on one filter's windows, and for most rows none has changed.
    errors = np.linalg.norm(gradients[1] - float_gradients[1], axis=1)
    assert np.median(errors / np.linalg.norm(float_gradients[1], axis=1).clip(1e-9)) < 0.01


def test_int8_training_takes_a_batch_of_empty_texts(int8):
    case = Case(0)
    case.ids, case.offsets = case.ids[:0], np.zeros(3, np.int64)
    out, grad_vectors, grad_weights = conv_max_and_gradients(
        case, case.weights["words"][:0], case.weights["conv.weight"]
    )
    assert (out.shape, grad_vectors.shape) == ((2, case.filters.count), (0, DIMENSIONS))
    assert not out.any()
    assert not grad_weights.any()


def test_int8_training_keeps_a_nan_so_that_divergence_is_noticed(case, int8):
    case.weights["conv.weight"][:, 0] = np.nan
    out = conv_max_and_gradients(case, case.weights["words"], case.weights["conv.weight"])[0]
    assert np.isnan(out[case.lengths > 0]).all()


def assert_taped_matches_autograd(case, activation, input_dropout, seed, frozen=()):
    """Compare two passes, as in adversarial training, through two channels of words that are used three times."""

    def forward(ops):
        words = ops.dropout(ops.lookup("words", "more_words"), input_dropout)
        features = ops.concat(ops.average(words), ops.conv_max(words, "conv", case.filters), ops.average(words))
        return ops.linear(ops.dropout(ops.activate(features, activation), 0.3), "output")

    arrays = {name: 0.4 * array for name, array in case.weights.items()}
    arrays["more_words"] = arrays["words"][::-1].copy()
    weights = {name: torch.tensor(array, requires_grad=name not in frozen) for name, array in arrays.items()}
    names = [name for name in arrays if name not in frozen]
    taped = TapedOps(arrays, case.ids, case.offsets, seed, names)
    reference = AutogradOps(weights, case.ids, case.offsets, None, None, seed)
    for _ in range(2):
        logits, backward = forward(taped)
        expected = forward(reference)
        np.testing.assert_allclose(logits, expected.detach(), atol=1e-5 * abs(logits).max())
        backward(gradient := np.cos(logits))
        expected.backward(torch.from_numpy(gradient))
    assert set(taped.gradients) == set(names)
    for name, gradient in taped.gradients.items():
        assert gradient.dtype == np.float32
        np.testing.assert_allclose(gradient, weights[name].grad, atol=2e-5 * abs(gradient).max(), err_msg=name)


@pytest.mark.parametrize("input_dropout", [0, 0.2])
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_taped_gradients_match_autograd(case, activation, input_dropout):
    assert_taped_matches_autograd(case, activation, input_dropout, seed=5)


@pytest.mark.parametrize("seed", [0, None])
@pytest.mark.parametrize("frozen", [(), ("more_words",), ("words", "more_words")])
def test_taped_gradients_match_autograd_in_int8_with_frozen_words_and_without_a_seed(case, int8, frozen, seed):
    assert_taped_matches_autograd(case, "tanh", 0.2, seed, frozen)


def test_taped_ops_need_no_torch():
    code = "import sys, convlet.ops.fused.taped; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("maps", [3, 64, 70, 200])
def test_a_text_that_the_tables_read_in_several_chunks_pools_as_a_short_one(maps):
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
