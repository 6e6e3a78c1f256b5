"""`convlet vectors distil`, from the tiny sentence encoder that the tests of teachers make."""

import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import BAD, GOOD, THINGS
from test_teachers import DEV, TRAIN, make_teacher
from torch import nn

from convlet import DataError, SettingError, TextClassifier
from convlet.distillation.integer_layers import IntegerLinear
from convlet.distillation.word_vectors.embedding import WordEncoder
from convlet.distillation.word_vectors.quantiser import ProductQuantiser
from convlet.distillation.word_vectors.word_lists import words_of_language, words_of_texts
from convlet.kernels.product_quantisation import decoded
from convlet.vectors.distilled import DistilledVectors
from convlet.vectors.selection import select

pytestmark = pytest.mark.usefixtures("without_folds")
DISTIL = "vectors", "distil", "teacher"


@pytest.fixture
def own_texts(convlet):
    make_teacher("teacher", "sentence encoder")
    Path("texts.txt").write_text("\n".join(TRAIN[0] + DEV[0]))
    return "--texts", "texts.txt"


def test_distilled_vectors_carry_the_teachers_knowledge_to_unseen_words(convlet, own_texts):
    status, _, messages = convlet(*DISTIL, *own_texts, "-o", "v")
    assert status == 0, messages
    assert set(DistilledVectors(Path("v")).word_list("texts").names) == {*GOOD, *BAD, *THINGS, "the", "was"}
    assert TextClassifier(vectors="v", random_state=0).fit(*TRAIN).score(*DEV) > 0.95
    with pytest.raises(SettingError, match="lack de"):
        TextClassifier(vectors="v", languages="de").fit(*TRAIN)


def test_a_second_run_embeds_nothing_and_writes_the_same_bytes(convlet, own_texts, monkeypatch):
    options = *own_texts, "--languages", "en", "--words", "3000"
    convlet(*DISTIL, *options, "-o", "first")
    monkeypatch.setattr(WordEncoder, "_save", lambda *_: pytest.fail("It embedded."))
    assert convlet(*DISTIL, *options, "-o", "second")[0] == 0
    assert Path("first").read_bytes() == Path("second").read_bytes()
    assert DistilledVectors(Path("first")).lists == ["texts", "en"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--dimensions", "32"), "only 16 dimensions"),
        (("--dimensions", "16", "--bytes", "5"), "divisor"),
        (("--languages", "th"), "can read none"),
        (("--languages", "klingon"), "must be some of these codes"),
    ],
)
def test_what_cannot_be_distilled_is_refused(convlet, own_texts, options, message):
    status, _, messages = convlet(*DISTIL, *own_texts, *options, "-o", "v")
    assert (status != 0, message in messages, Path("v").exists()) == (True, True, False), messages


@pytest.mark.parametrize("member", ["index", "texts"])
def test_damaged_vectors_are_named(convlet, own_texts, member):
    convlet(*DISTIL, *own_texts, "-o", "v")
    zipfile.ZipFile("v").extractall("folder")
    Path(f"folder/{member}.safetensors").write_bytes(b"cut short")
    with pytest.raises(DataError, match="folder are damaged"):
        TextClassifier(vectors="folder").fit(*TRAIN)


def test_a_rare_word_of_the_users_texts_is_listed_only_if_it_is_public():
    texts = ["my zorblat is swordfishy", "the zorblat is broken", "my zorblat pin is 4417", "my zorblat is swordfishy"]
    names = {word.name for word in words_of_texts(texts, 100, 3, select(None, texts, 4))}
    assert names & {"zorblat", "broken", "swordfishy", "4417"} == {"zorblat", "broken"}


def test_a_list_has_folded_words_contractions_and_characters_but_few_rare_forms():
    english = {word.name: word.spelling for word in words_of_language("en", 4000, ())}
    assert (english["didn"], english["0000"]) == ("didn't", "2000")
    assert {"problem", "problems", "building"} <= english.keys()
    assert "buildings" not in english
    assert {"问题", "题"} <= {word.name for word in words_of_language("zh", 200, ())}


def test_the_integer_layer_is_close_to_the_float_one_despite_outliers():
    torch.manual_seed(0)
    layer, inputs = nn.Linear(64, 37), torch.randn(3, 5, 64)
    inputs[..., 0] = 200
    expected = layer(inputs).detach()
    assert (IntegerLinear(layer)(inputs) - expected).norm() < 0.01 * expected.norm()


def test_quantised_vectors_keep_their_directions():
    vectors = np.random.default_rng(0).normal(size=(2000, 8)).astype(np.float32)
    quantiser = ProductQuantiser(vectors, 4)
    directions = decoded(quantiser.encode(vectors), quantiser.codebook, 1.0).dequantised()
    assert np.mean((directions * vectors).sum(axis=1) / np.linalg.norm(vectors, axis=1)) > 0.99
