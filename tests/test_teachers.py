"""Distillation, from tiny transformers that the tests make."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from conftest import BAD, GOOD, SMALL, THINGS, delimited, quick, tickets
from containers import put

from convlet import PairRegressor, SettingError, TextClassifier, load
from convlet.teaching.copies import altered_copies
from convlet.teaching.labels import matched_outputs
from convlet.teaching.transformer import Transformer

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "##s", *GOOD, *BAD, *THINGS, "the", "was"]


def rows(good, bad):
    found = [(f"the {thing} was {word}", "pos" if word in good else "neg") for thing in THINGS for word in good + bad]
    return tuple(map(list, zip(*found, strict=True)))


TRAIN, DEV, UNLABELLED = (
    rows(GOOD[:2], BAD[:2]),
    rows(GOOD[2:], BAD[2:]),
    [f"{word} {t}" for word in GOOD + BAD for t in THINGS],
)


def make_teacher(folder, kind, knows=1):
    """One attention layer that averages the tokens, of which the first axis says how good each is."""
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 4}
    config = transformers.BertConfig(vocab_size=len(WORDS), id2label={0: "POSITIVE", 1: "NEGATIVE"}, **sizes)
    model = transformers.BertForSequenceClassification(config).requires_grad_(False)
    model.bert.embeddings.word_embeddings.weight[:, 0] = torch.tensor(
        [knows * ((w in GOOD) - (w in BAD)) for w in WORDS]
    )
    model.bert.embeddings.position_embeddings.weight[:, 0] = model.bert.embeddings.token_type_embeddings.weight[
        :, 0
    ] = 0
    attention = model.bert.encoder.layer[0].attention
    for layer in attention.self.value, attention.output.dense, model.bert.pooler.dense:
        layer.weight[0, 0] = 2
    model.classifier.weight[:, 0] = torch.tensor([3, -3])
    (model if kind == "classifier" else model.bert).save_pretrained(folder)
    transformers.BertTokenizer(vocab={word: number for number, word in enumerate(WORDS)}).save_pretrained(folder)
    if kind == "sentence encoder":
        put(Path(folder, "modules.json"), "[]")
    return folder


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("kind", ["classifier", "sentence encoder", "an encoder"])
def test_each_kind_teaches_on_cuda(tmp_path, kind):
    model = quick(teacher=make_teacher(tmp_path, kind), copies=200, device="cuda")
    assert model.fit(*TRAIN, dev=DEV, unlabelled=UNLABELLED).score(*DEV) > 0.9


@pytest.mark.parametrize("kind", ["classifier", "sentence encoder", "an encoder"])
def test_each_kind_teaches_words_that_no_labelled_row_has(convlet, kind, monkeypatch):
    make_teacher("teacher", kind)
    for name, part in ("a.csv", TRAIN), ("dev.csv", DEV):
        put(Path(name), delimited([("text", "label"), *zip(*part, strict=True)]))
    put(Path("more.txt"), "\n".join(UNLABELLED + DEV[0]))
    command = (
        "train",
        "a.csv",
        "--dev",
        "dev.csv",
        "--teacher",
        "teacher",
        "--unlabelled",
        "more.txt",
        "--copies",
        "200",
        *SMALL,
    )
    monkeypatch.setattr("convlet.teaching.teachers._LEARNING_RATE", 1e-3)
    status, _, messages = convlet(*command, "-o", "m")
    assert status == 0, messages
    assert kind in messages
    assert (
        messages.index("labels 120 unlabelled texts")
        < messages.index("will take about")
        < messages.index("Training auto")
    )
    record = json.loads(convlet("info", "m", "--json")[1])["training"]["teaching"]
    assert min(record["teacher"]["value"], record["student"]["value"]) > 0.9 > 0.7 > record["untaught"]["value"]
    assert (record["kept"], load("m").score(*DEV)) == ("student", record["student"]["value"])
    assert "in the cache" in convlet(*command, "-o", "again")[2]
    assert Path("again").read_bytes() == Path("m").read_bytes()


def test_a_teacher_that_does_not_help_is_dropped(tmp_path, caplog):
    caplog.set_level("INFO", "convlet")
    texts, labels = rows(GOOD, BAD)
    model = quick(teacher=make_teacher(tmp_path, "classifier", knows=-1), copies=2000).fit(texts, labels)
    assert (model.model_.header["training"]["teaching"]["kept"], model.score(texts, labels)) == ("untaught", 1)
    assert "untaught model is kept" in caplog.text


def test_several_labels_and_scored_pairs(tmp_path):
    teacher, small = (
        make_teacher(tmp_path, "sentence encoder"),
        {"vectors": "random", "dimensions": 8, "maps": 4, "copies": 100},
    )
    lists = [[["good"] * (label == "pos") for label in labels] for labels in (TRAIN[1], DEV[1])]
    model = quick(teacher=teacher, copies=100).fit(TRAIN[0], lists[0], dev=(DEV[0], lists[1]), unlabelled=UNLABELLED)
    assert model.score(DEV[0], lists[1]) > 0.9
    pairs = [(text, other) for text in TRAIN[0][:20] for other in TRAIN[0][:20]]
    scored = PairRegressor(teacher=teacher, random_state=0, **small).fit(pairs, [1 + 4 * (a == b) for a, b in pairs])
    assert scored.model_.header["training"]["teaching"]["teacher"]["metric"] == "Pearson's r"


def test_a_teacher_that_cannot_work_is_refused_before_any_training(tmp_path, monkeypatch):
    monkeypatch.setattr("convlet.training.Job.run", pytest.fail)
    with pytest.raises(SettingError, match=r"'POSITIVE', 'NEGATIVE', and the data has 'account'"):
        TextClassifier(teacher=make_teacher(tmp_path, "classifier")).fit(*tickets("train"))
    with pytest.raises(SettingError, match="is no folder with a model, or could not be downloaded"):
        TextClassifier(teacher=tmp_path / "gone").fit(*TRAIN)
    with pytest.raises(SettingError, match="Set teacher too"):
        TextClassifier().fit(*TRAIN, unlabelled=["a"])


def test_numbers_are_matched_by_trying_the_teacher():
    scores, true = np.eye(2)[[0, 1] * 10], np.array([1, 0] * 10)
    assert matched_outputs("t", ["bad", "good"], [0, 1], lambda: (scores, true)).tolist() == [1, 0]
    assert matched_outputs("t", ["negative", "neutral", "positive"], ["Pos", "neg"], pytest.fail).tolist() == [2, 0]
    with pytest.raises(SettingError, match="at most 50%"):
        matched_outputs("t", ["LABEL_0", "LABEL_1"], ["a", "b"], lambda: (scores, np.sort(true)))


def test_outputs_do_not_depend_on_the_batch(tmp_path):
    transformer = Transformer(str(make_teacher(tmp_path, "sentence encoder")))
    transformer.load(with_head=False)
    texts = [("the good film " * 200,), ("bad\ud83d",), ("",), ("the meal was awful",)]
    np.testing.assert_allclose(
        transformer.outputs(texts), np.vstack([transformer.outputs([row]) for row in texts]), atol=0.03
    )


def test_copies_differ_bring_in_like_words_and_keep_unspaced_text_unspaced():
    made = [
        text
        for (text,) in altered_copies([("The film was wonderful",), ("送餐太慢了",)], 400, ["marvellous", "zebra"], 0)
    ]
    assert len(set(made)) > 150
    assert any("marvellous" in text for text in made)
    assert "送餐太慢" in made
    assert made == [
        text
        for (text,) in altered_copies([("The film was wonderful",), ("送餐太慢了",)], 400, ["marvellous", "zebra"], 0)
    ]


@pytest.mark.skipif(not os.environ.get("CONVLET_DOWNLOADS"), reason="downloads a model: set CONVLET_DOWNLOADS=1")
def test_a_real_sentence_encoder():
    model = TextClassifier(teacher="sentence-transformers/all-MiniLM-L6-v2", random_state=0).fit(*tickets("train"))
    assert model.model_.header["training"]["teaching"]["teacher"]["value"] > 0.8
    assert model.score(*tickets("test")) > 0.85
