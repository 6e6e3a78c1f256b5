"""ONNX files against our own answers, fed by the example that has none of our code."""

import json
import random
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT, quick, reviews, slow, tickets, trained
from hypothesis import given
from hypothesis import strategies as st
from predict_onnx import Exported

from convlet import SettingError, load
from convlet.text.tokeniser import tokenise

pytestmark = pytest.mark.usefixtures("without_folds")

FIXTURES = Path(__file__).parent / "fixtures"
ODD = ["", "a", "zxqv wkjh 🙂 unrememberable", "ＲＥＦＵＮＤ refund refund… de\u0301c\u0327u 送餐 \u1112\u1161\u11ab"]
TEXTS = [*ODD, *tickets("test")[0], *reviews(9)[0], " ".join(reviews(70)[0])]


def check(model, path, texts, tolerance):
    model.export(path)
    check_file(model, path, texts, tolerance)


def check_file(model, path, texts, tolerance):
    exported = Exported(path)
    assert exported.labels == model.classes_.tolist()
    for batch in texts, *([text] for text in texts[:4]), random.Random(0).choices(texts, k=7):
        np.testing.assert_allclose(exported.probabilities(batch), model.predict_proba(batch), atol=tolerance)


@pytest.mark.parametrize("name", ["auto", "lstm", *map(slow, ["kim-multichannel", "deep-bow", "max-tdnn"])])
def test_trained_networks_at_other_lengths_and_batch_sizes(name, tmp_path):
    check(trained(name), tmp_path / "m.onnx", TEXTS, 0.02 if name == "kim-multichannel" else 0.01)


@pytest.mark.parametrize("name", ["2-ngrams", *map(slow, ["2-rcnn", "2-lenet", "2-gru", "3-packed", "5-auto"])])
def test_kept_models(name, tmp_path):
    check(load(FIXTURES / f"format-{name}.convlet"), tmp_path / "m.onnx", TEXTS, 0.01)


@pytest.mark.slow
@pytest.mark.parametrize("pooling", ["k-max", "p-norm", "local-average"])
def test_other_poolings(pooling, tmp_path):
    check(quick(pooling=pooling, convolution="narrow").fit(*reviews(100)), tmp_path / "m.onnx", TEXTS, 1e-4)


@pytest.mark.parametrize("name", ["pcnn", slow("zeng")])
def test_relations(name, tmp_path):
    path = FIXTURES / f"format-2-{name}.convlet"
    texts = json.loads(path.with_suffix(".json").read_bytes())["texts"]
    check(load(path), tmp_path / "m.onnx", [*texts, "x " * 300 + "<e2>fuel</e2> <e1>zxq</e1>"], 0.01)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    model, path = load(FIXTURES / "format-2-auto.convlet"), tmp_path_factory.mktemp("onnx") / "m.onnx"
    check(model, path, TEXTS, 0.01)
    assert str(ROOT).encode() not in path.read_bytes()
    return Exported(path), model.model_.vocabulary.alphabet


@given(st.text(st.one_of(st.sampled_from("aİßﬁ…Ａ好อ่é\u0301\u0323\u200d👍🏽 \u1112\u1161\u11abｶﾞ"), st.characters())))
def test_the_file_holds_all_that_it_takes_to_tokenise(exported, text):
    assert exported[0].words(text) == [(word, start) for word, start, _ in tokenise([text], exported[1])[0]]


@pytest.mark.parametrize("name", ["rntn", "pairs"])
def test_what_has_no_onnx_form_is_refused(name, tmp_path):
    with pytest.raises(SettingError, match="no form"):
        load(FIXTURES / f"format-2-{name}.convlet").export(tmp_path / "m.onnx")


def test_the_command(convlet):
    status, out, messages = convlet("export", FIXTURES / "format-2-dcnn.convlet", "-o", "m.onnx")
    assert (status, out, len(messages.splitlines())) == (0, "", 1)
    check_file(load(FIXTURES / "format-2-dcnn.convlet"), "m.onnx", TEXTS, 0.01)
    metadata = Exported("m.onnx").session.get_modelmeta().custom_metadata_map
    assert len(json.loads(metadata["thresholds"])) == len(json.loads(metadata["labels"]))
