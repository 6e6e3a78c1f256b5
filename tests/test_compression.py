import json
import lzma
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT, reviews, slow, tickets, trained
from hypothesis import given
from hypothesis.extra import numpy as arrays

from convlet import ModelFileError, SettingError, load
from convlet.cli.options import parse_size
from convlet.deploy.compress.projection import Projection
from convlet.model import Model, packing

pytestmark = pytest.mark.usefixtures("without_folds")

FIXTURES = sorted((Path(__file__).parent / "fixtures").glob("*.convlet"))


@pytest.mark.parametrize(("size", "min_accuracy"), [slow("1MB", 0.87), ("150kB", 0.83)])
def test_the_file_has_the_size_and_the_loss_is_reported(convlet, ticket_model, size, min_accuracy):
    messages = convlet("compress", ticket_model, ROOT / "examples/tickets-test.csv", "-o", "m", "--size", size)[2]
    assert 0.8 * parse_size(size) < Path("m").stat().st_size <= parse_size(size)
    before, after = (load(path).score(*tickets("test")) for path in (ticket_model, "m"))
    assert after >= min_accuracy
    assert f"from {before:.1%} to {after:.1%}" in messages
    assert "Accuracy lost: about" in convlet("compress", ticket_model, "-o", "n", "--size", size)[2]
    assert load("n").held_out_score_ is None
    assert load("m").held_out_score_ == after
    assert load("n").score(*tickets("test")) >= min_accuracy


@pytest.mark.parametrize("name", ["kim-multichannel", "kim-rand", "dcnn", "ngrams", "lstm", "rntn"])
def test_other_networks_keep_their_answers_at_a_quarter_of_their_size(name, tmp_path):
    model = trained(name)
    size, texts = max(model.model_.file_size() // 4, 40_000), reviews(200, seed=1)[0]
    (small := model.compress(size)).save(tmp_path / "m")
    assert (tmp_path / "m").stat().st_size <= size
    assert load(tmp_path / "m").predict_proba(texts).tolist() == small.predict_proba(texts).tolist()
    assert np.abs(small.predict_proba(texts) - model.predict_proba(texts)).mean() < 0.06


@pytest.mark.parametrize("path", FIXTURES, ids=lambda path: path.stem)
def test_every_kept_model_can_be_made_smaller(path):
    model, texts = load(path), json.loads(path.with_suffix(".json").read_bytes())["texts"]
    packed = replace(model.model_, is_packed=True).file_size()
    small = model.compress(packed - 300).model_
    assert (small.file_size() <= packed - 300, np.isfinite(small.logits(texts)).all()) == (True, True)


def test_keeping_every_dimension_changes_no_score(ticket_model):
    model, texts = Model.load(ticket_model), tickets("train")[0]
    turned = Projection(model).model(256).with_step_sizes()
    np.testing.assert_allclose(turned.probabilities(texts), model.probabilities(texts), atol=0.02)


def test_a_size_that_is_already_kept_or_cannot_be_reached(ticket_model):
    model = load(ticket_model)
    assert model.compress(10**8).model_ is model.model_
    for size, message in (2000, "cannot go under about"), (-1, "above 0"):
        with pytest.raises(SettingError, match=message):
            model.compress(size)
    assert [parse_size(size) for size in ("1MB", "0.5 mb", "2KiB", "300k", "7")] == [10**6, 500_000, 2048, 300_000, 7]


@given(
    arrays.arrays(
        arrays.from_dtype(np.dtype(int)).map(lambda n: ["f4", "i1", "u8", "u2"][n % 4]), arrays.array_shapes(min_side=0)
    )
)
def test_packing_loses_nothing(array):
    actual = packing.unpacked(packing.packed({"a": array}))["a"]
    assert (actual.tobytes(), actual.shape, actual.dtype) == (array.tobytes(), array.shape, array.dtype)


def test_arrays_that_unpack_past_the_limit_are_refused(monkeypatch):
    monkeypatch.setattr(packing, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(ModelFileError, match="over 1,000 bytes"):
        packing.unpacked({"packed": np.frombuffer(lzma.compress(bytes(2000)), np.uint8)})
