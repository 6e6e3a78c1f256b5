"""The sequence operations: each back end against loops that spell out the papers, and gradients against autograd."""

from itertools import pairwise

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from convlet.ops import Filters, Parameter
from convlet.ops.flat import eager
from convlet.ops.flat.eager import Constants, EagerOps
from convlet.ops.flat.primitives.k_max import k_max
from convlet.ops.flat.primitives.pooling import p_norm
from convlet.ops.fused.tables import TableOps
from convlet.ops.interface import BORDERS, GATES, dense_layer, dynamic_k, recurrent_layer, row_filters
from convlet.ops.torch import autograd
from convlet.ops.torch.autograd import AutogradOps
from convlet.ops.torch.padded import PaddedOps
from convlet.ops.tree_order import composition_rounds
from convlet.ops.weights import Weights
from convlet.support.arrays import offsets_of
from convlet.text.piece_table import Mixtures
from convlet.text.reader import Batch

WORDS, ROWS, UNITS, MAX_LENGTH = 40, 22, 19, 70  # No size is a multiple of the SIMD width.
FILTERS = Filters((1, 4, 3), 67)
PARAMETERS = {
    "words": Parameter((WORDS, ROWS), per_word=True),
    **FILTERS.parameters("conv", ROWS, 0),
    **row_filters("rows1", ROWS, 4, 1, 3),
    **row_filters("rows2", ROWS // 2, 3, 3, 5),
    **FILTERS.parameters("entity_conv", ROWS + 6, 0),
    "positions": Parameter((9, 3)),
    "rows1.bias": Parameter((3 * ROWS // 2,)),
    **{name: parameter for cell in GATES for name, parameter in recurrent_layer(cell, cell, ROWS, UNITS).items()},
    **dense_layer("joined", UNITS + ROWS, 7),
    **dense_layer("compose", 2 * ROWS, ROWS),
    "tensor.weight": Parameter((2 * ROWS * ROWS, 2 * ROWS)),
}


def windows(x, width, border):
    if not len(x):
        return []
    before, after = {
        "wide": (width - 1, width - 1),
        "same": ((width - 1) // 2, width // 2),
        "narrow": (0, max(0, width - len(x))),
    }[border]
    x = np.pad(x, [(before, after)] + [(0, 0)] * (x.ndim - 1))
    return [x[at : at + width] for at in range(len(x) - width + 1)]


def full_conv(x, w, border, name="conv"):
    width = sorted(FILTERS.widths)[-2]
    filters = [w[f"{name}.weight"][FILTERS.lag_starts[:width][::-1] + FILTERS.maps + f] for f in range(FILTERS.maps)]
    rows = [[(window * weights).sum() for weights in filters] for window in windows(x, width, border)]
    return np.reshape(rows, (-1, FILTERS.maps)) + w[f"{name}.bias"][FILTERS.maps : 2 * FILTERS.maps]


def row_conv(x, weights, width, maps, border):
    rows = weights.shape[1]
    filters = weights.reshape(maps, width, -1, rows)
    out = [(window * filters).sum(axis=(1, 2)) for window in windows(x.reshape(-1, *filters.shape[2:]), width, border)]
    return np.reshape(out, (-1, maps * rows))


def kmax(x, k):
    return np.take_along_axis(x, np.sort(np.argsort(-x, axis=0, kind="stable")[:k], axis=0), axis=0)


def flattened(x):
    return np.pad(x, ((0, MAX_LENGTH - len(x)), (0, 0))).ravel()


def reduced(x, reduction):
    return {"max": np.max, "average": np.mean, "sum": np.sum}[reduction](x, axis=0) if len(x) else np.zeros(x.shape[1])


def reference_states(x, w, cell, reverse, shifted):
    """Return the states that torch's own recurrent cell gives for one text."""
    torch_cell = {"rnn": torch.nn.RNNCell, "gru": torch.nn.GRUCell, "lstm": torch.nn.LSTMCell}[cell](ROWS, UNITS)
    names = {"weight_ih": "input.weight", "bias_ih": "input.bias", "weight_hh": "weight", "bias_hh": "bias"}
    torch_cell.load_state_dict({theirs: torch.tensor(w[f"{cell}.{ours}"]) for theirs, ours in names.items()})
    history, cell_state = [torch.tensor(w[f"{cell}.start"])], torch.zeros(UNITS)
    for word in torch.tensor(x).flip(0) if reverse else torch.tensor(x):
        if cell == "lstm":
            state, cell_state = torch_cell(word, (history[-1], cell_state))
        else:
            state = torch_cell(word, history[-1])
        history.append(state.detach())
    out = np.array(history)[:-1] if shifted else np.array(history)[1:]
    return out[::-1] if reverse else out


def balanced_root(x, w):
    if len(x) < 2:
        return reduced(x, "sum")
    half = 1 << (len(x) - 1).bit_length() - 1
    children = np.concatenate([balanced_root(x[:half], w), balanced_root(x[half:], w)])
    tensor = [children @ matrix @ children for matrix in w["tensor.weight"].reshape(ROWS, 2 * ROWS, -1) / 9]
    return np.tanh(tensor + w["compose.weight"] @ children / 9 + w["compose.bias"] / 9)


def spans_for(length):
    """Return the spans of a head and a tail. The tail comes first, and in short texts they overlap."""
    return [length // 2, min(length // 2 + 2, length), length // 5, min(length // 5 + 1, length)]


NEAR = "head", "before tail", "after head", "between"


def around_entities(x, w):
    head, head_end, _, tail_end = spans = spans_for(len(x))
    pieces = [reduced(piece, "max") for piece in np.split(x, sorted([head_end, tail_end]))]
    near = x[head:head_end], x[: spans[2]][-1:], x[head_end:][:1], x[tail_end:head]
    return np.concatenate([*pieces, *(reduced(region, "average") for region in near)])


def with_positions(x, w):
    def embedded(start, end):
        distances = [at - start if at < start else max(0, at - end + 1) for at in range(len(x))]
        return w["positions"][np.clip(distances, -4, 4).astype(int) + 4]

    return np.hstack([x, embedded(*spans_for(len(x))[:2]), embedded(*spans_for(len(x))[2:])])


def dcnn_layers(ops, x):
    first = ops.activate(ops.bias(ops.kmax(ops.fold(ops.row_conv(x, "rows1", 4, "wide")), 3, 1, 2), "rows1"), "tanh")
    return ops.kmax(ops.row_conv(first, "rows2", 3, "wide"), 3, 2, 2)


def dcnn_reference(x, w):
    first = row_conv(x, w["rows1.weight"], 4, 3, "wide")
    first = np.tanh(kmax(first[:, ::2] + first[:, 1::2], max(3, -(-len(x) // 2))) + w["rows1.bias"])
    return kmax(row_conv(first, w["rows2.weight"], 3, 5, "wide"), 3)


def tree(ops, x):
    def compose(children):
        return ops.activate(ops.add(ops.bilinear(children, "tensor"), ops.linear(children, "compose")) / 9, "tanh")

    return ops.tree(x, compose)


# Each case has the operations on word vectors x, and the reference for one text with weights w.
SEQUENCES = {
    **{
        f"conv {b}": (lambda ops, x, b=b: ops.conv(x, "conv", FILTERS, b)[1], lambda x, w, b=b: full_conv(x, w, b))
        for b in BORDERS
    },
    **{
        f"row_conv {b}": (
            lambda ops, x, b=b: ops.row_conv(x, "rows1", 4, b),
            lambda x, w, b=b: row_conv(x, w["rows1.weight"], 4, 3, b),
        )
        for b in BORDERS
    },
    **{
        f"scan {cell} {reverse}": (
            lambda ops, x, cell=cell, reverse=reverse: ops.scan(x, cell, reverse, reverse),
            lambda x, w, cell=cell, reverse=reverse: reference_states(x, w, cell, reverse, reverse),
        )
        for cell in GATES
        for reverse in (False, True)
    },
    **{
        f"local {reduction}": (
            lambda ops, x, reduction=reduction: ops.local(x, reduction, 3),
            lambda x, w, reduction=reduction: np.reshape(
                [reduced(x[at : at + 3], reduction) for at in range(0, len(x), 3)], (-1, ROWS)
            ),
        )
        for reduction in ("max", "average")
    },
    "conv with positions": (
        lambda ops, x: ops.conv(x, "entity_conv", FILTERS, "same", *(ops.distances("positions", e) for e in (0, 1)))[1],
        lambda x, w: full_conv(with_positions(x, w), w, "same", "entity_conv"),
    ),
    "dcnn": (dcnn_layers, dcnn_reference),
    "kmax with ties": (lambda ops, x: ops.kmax(x, 2, 1, 3), lambda x, w: kmax(x, max(2, -(-2 * len(x) // 3)))),
    "project": (
        lambda ops, x: ops.project("joined", ops.scan(x, "rnn", shifted=True), x),
        lambda x, w: (
            np.hstack([reference_states(x, w, "rnn", False, True), x]) @ w["joined.weight"].T + w["joined.bias"]
        ),
    ),
}
VECTORS = {
    **{
        f"pool {reduction} {count}": (
            lambda ops, x, reduction=reduction, count=count: ops.pool(x, reduction, count),
            lambda x, w, reduction=reduction, count=count: np.concatenate(
                [reduced(x[np.arange(len(x)) * count // max(1, len(x)) == part], reduction) for part in range(count)]
            ),
        )
        for reduction in ("max", "average", "sum")
        for count in (1, 3)
    },
    "regions": (
        lambda ops, x: ops.concat(ops.regions(x, "max", "first", "middle", "last"), ops.regions(x, "average", *NEAR)),
        around_entities,
    ),
    "p_norm": (lambda ops, x: ops.p_norm(x, 2.5), lambda x, w: (abs(x) ** 2.5).sum(axis=0) ** 0.4),
    "last": (lambda ops, x: ops.last(x), lambda x, w: reduced(x[-1:], "sum")),
    "tree": (tree, balanced_root),
}
CASES = VECTORS | {
    name: (
        lambda ops, x, run=run: ops.flatten(run(ops, x), MAX_LENGTH),
        lambda x, w, reference=reference: flattened(reference(x, w)),
    )
    for name, (run, reference) in SEQUENCES.items()
}


class Texts:
    """A batch of random texts of the given lengths, with random weights for all of `PARAMETERS`."""

    def __init__(self, lengths):
        random = np.random.default_rng(0)
        self.lengths, self.offsets = np.array(lengths), offsets_of(lengths)
        self.ids = random.integers(0, WORDS, self.offsets[-1]).astype(np.int32)
        self.depths, self.row_features = np.zeros_like(self.ids), np.float32([spans_for(length) for length in lengths])
        weights = {name: random.normal(0, 0.3, p.shape).astype(np.float32) for name, p in PARAMETERS.items()}
        self.stored = Weights.from_floats(PARAMETERS, weights)
        self.weights = self.stored.to_floats()

    def run(self, back_end, case):
        weights = {name: torch.tensor(array, requires_grad=True) for name, array in self.weights.items()}
        if back_end == "autograd":
            ops = AutogradOps(weights, self.ids, self.offsets, self.depths, self.row_features, None)
        elif back_end == "padded":
            ids = np.full((len(self.lengths), self.lengths.max() + 2), 7)
            ids[np.arange(ids.shape[1]) < self.lengths[:, None]] = self.ids
            ops = PaddedOps(
                weights,
                torch.from_numpy(ids),
                torch.from_numpy(self.lengths),
                row_features=torch.from_numpy(self.row_features),
            )
        else:
            keys = (self.ids.astype(np.uint64) + 1) << 32
            batch = Batch(self.ids, keys, self.depths, self.offsets, Mixtures.allocate(0, 0), self.row_features)
            constants = Constants(TableOps(PARAMETERS, self.stored, None, threads=1))
            ops = EagerOps(constants, batch, len(self.lengths))
        return torch.as_tensor(CASES[case][0](ops, ops.lookup("words"))), weights


MIXED = Texts([5, 0, 1, 2, 61, 3, 17, 0, 8])


@pytest.fixture(autouse=True)
def in_float32(monkeypatch):
    monkeypatch.setattr(autograd, "processor_has", lambda feature: False)


@pytest.mark.parametrize("texts", [MIXED, Texts([0, 0])], ids=["mixed", "empty"])
@pytest.mark.parametrize("case", CASES)
def test_every_back_end_matches_the_reference(case, texts):
    vectors = texts.weights["words"][texts.ids]
    expected = [CASES[case][1](vectors[start:end], texts.weights) for start, end in pairwise(texts.offsets)]
    for back_end in "eager", "autograd", "padded":
        np.testing.assert_allclose(texts.run(back_end, case)[0].detach(), expected, atol=2e-4, err_msg=back_end)


@pytest.mark.parametrize("case", CASES)
def test_gradients_match_autograd(case):
    gradients = []
    for back_end in "autograd", "padded":
        out, weights = MIXED.run(back_end, case)
        loss = (out * torch.arange(out.numel()).reshape(out.shape).sin()).sum()
        gradients.append(torch.autograd.grad(loss, list(weights.values()), materialize_grads=True))
    assert gradients[0][0].abs().max() > 0.1
    for name, ours, theirs in zip(PARAMETERS, *gradients, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=2e-3, rtol=2e-3, err_msg=name)


@pytest.mark.parametrize("case", ["conv wide", "scan lstm False", "project"])
def test_words_past_the_table_limit_get_exactly_the_same_answer(case, monkeypatch):
    expected = MIXED.run("eager", case)[0]
    monkeypatch.setattr(eager, "MAX_TABLE_BYTES", 1000)
    assert torch.equal(MIXED.run("eager", case)[0], expected)


def one_k_max(values, k):
    column = np.array(values, np.float32)[:, None]
    return k_max(column, offsets=np.array([0, len(column)]), out_offsets=np.array([0, k]))


@given(
    st.lists(st.floats(width=32, allow_nan=False, allow_infinity=False) | st.integers(-1, 1), min_size=1, max_size=40),
    st.data(),
)
def test_k_max_takes_the_earliest_of_equal_values_in_short_and_long_texts(values, data):
    for column in np.float32(values), np.float32(values * 49):
        k = data.draw(st.integers(1, len(column)))
        out, backward = one_k_max(column, k)
        indices = np.sort(np.argsort(-column, kind="stable")[:k])
        assert np.flatnonzero(backward(np.ones_like(out))[0]).tolist() == indices.tolist()
        assert out[:, 0].tolist() == column[indices].tolist()


def test_the_papers_worked_examples():
    assert one_k_max([3, 1, 5, 2, 4], 3)[0][:, 0].tolist() == [3, 5, 4]
    assert [dynamic_k(np.array(18), 3, layer, 3) for layer in (1, 2, 3)] == [12, 6, 3]
    texts = Texts([7])
    weights = {"words": torch.ones(WORDS, 2), "conv.weight": torch.ones(5, 2)}
    ops = AutogradOps(weights, texts.ids, texts.offsets, texts.depths, None, None)
    lengths = {border: ops.row_conv(ops.lookup("words"), "conv", 5, border).lengths[0] for border in BORDERS}
    assert lengths == {"narrow": 3, "same": 7, "wide": 11}


def test_the_p_norm_goes_from_the_sum_of_magnitudes_to_the_largest_without_overflow():
    column = np.array([[3e20], [-4e20], [1e20]], np.float32)
    norms = [p_norm(column, offsets=np.array([0, 3]), power=power)[0].item() for power in (1.0, 100.0)]
    assert norms == pytest.approx([8e20, 4e20])


def shape_of(depths):
    rounds, [root] = composition_rounds(np.array(depths, np.int32), np.array([0, len(depths)]))
    nodes = dict(enumerate("abcdefgh"[: len(depths)]))
    for parents, children in rounds:
        nodes |= {
            parent: f"({nodes[left]}{nodes[right]})" for parent, (left, right) in zip(parents, children, strict=True)
        }
    return nodes[root]


@pytest.mark.parametrize(
    ("depths", "shape"),
    [
        ([0], "a"),
        ([0] * 7, "(((ab)(cd))((ef)g))"),
        ([0, 1, 2, 3], "(a(b(cd)))"),
        ([0, 3, 2, 1], "(((ab)c)d)"),
        ([0, 1, 2, 2, 2, 1, 1], "((a((bc)(de)))(fg))"),
    ],
)
def test_deeper_gaps_close_first_and_equal_ones_in_balance(depths, shape):
    assert shape_of(depths) == shape
