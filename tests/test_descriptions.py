"""Training from the labels' descriptions and from unlabelled texts."""

import json
from pathlib import Path

import numpy as np
import pytest
from conftest import SMALL, delimited, forbid_training, quick, reviews, tickets
from containers import put

from convlet import DataError, SettingError, TextClassifier, TextRegressor, load
from convlet.data.read.listings import read_descriptions
from convlet.distillation.pseudo_labels import pseudo_logits

DESCRIBED = {
    "account": "logging in, passwords and my profile",
    "billing": "charges, invoices and payments",
    "delivery": "shipping and late parcels",
    "returns": "sending an item back",
}
LINES = "".join(f"{label}: {sentence}\n" for label, sentence in DESCRIBED.items())
TEXTS, LABELS = tickets("train")
pytestmark = pytest.mark.usefixtures("without_folds")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", LINES),
        ("a.txt", ("\n" + LINES.replace("\n", "\r\n\r\n")).encode("utf-16")),
        ("a.md", "# Labels\n" + "".join(f"- {label} - {text}\n" for label, text in DESCRIBED.items())),
        ("a.yaml", "---\n" + "".join(f'{label}: "{text}"\n' for label, text in DESCRIBED.items())),
        ("a.yml", "labels:\n" + "".join(f"- {label}: >\n    {text}\n" for label, text in DESCRIBED.items())),
        ("a.csv", f"```\n{delimited((label, text.replace(' ', chr(10))) for label, text in DESCRIBED.items())}```"),
        ("a.csv", delimited([("Label", "Description"), *DESCRIBED.items()])),
        ("a.csv", "".join(f"{label},{text}\n" for label, text in DESCRIBED.items())),
        ("a.CSV", delimited([("Our labels",), ("meaning", "name"), *(row[::-1] for row in DESCRIBED.items())], ";")),
        ("a.tsv", delimited(DESCRIBED.items(), "\t")),
        ("a.json", json.dumps(DESCRIBED)),
        ("a.jsonl", "\n".join(json.dumps({"label": label, "description": text}) for label, text in DESCRIBED.items())),
    ],
)
def test_descriptions_as_people_write_them(tmp_path, name, content):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    assert read_descriptions(tmp_path / name) == DESCRIBED


def test_names_alone_keep_their_colons(tmp_path):
    put(tmp_path / "a.txt", "LOC:city\nrefund\n退款：把钱退回\n")
    assert read_descriptions(tmp_path / "a.txt") == {"LOC:city": "", "refund": "", "退款": "把钱退回"}


def test_a_model_from_no_labelled_row_claims_nothing(convlet):
    put(Path("inbox.csv"), delimited([("text",), *zip(TEXTS)]))
    put(Path("labels.txt"), LINES)
    status, _, messages = convlet("train", "inbox.csv", "-o", "m", "--descriptions", "labels.txt")
    assert (status, "0 labelled rows, 128 unlabelled, and 4 descriptions" in messages) == (0, True)
    model = load("m")
    assert (model.classes_.tolist(), model.held_out_score_) == (list(DESCRIBED), None)
    assert model.score(*tickets("test")) > 0.75
    assert "Held-out score: none" in messages
    assert "Abstained on 128 of 128 rows" in convlet("predict", "m", "inbox.csv", "--precision", "0.9")[2]
    assert json.loads(convlet("drift", "m", "inbox.csv", "--json")[1])["verdict"] == "too few rows"


@pytest.mark.parametrize("name", ["ID", "ticket_id", "orderId"])
def test_an_inbox_of_ids_and_texts_is_not_taken_for_labelled(convlet, name):
    put(Path("inbox.csv"), delimited([(name, "text"), *enumerate(TEXTS)]))
    status, _, messages = convlet("train", "inbox.csv", "-o", "m")
    assert (status, "holds ids" in messages, "--descriptions" in messages) == (2, True, True)


def test_weights_are_for_every_row_labelled_or_not():
    with pytest.raises(DataError, match="weight"):
        quick().fit(TEXTS, LABELS, [1] * 200, descriptions=DESCRIBED)


def test_a_few_labelled_rows_join_the_descriptions_and_may_add_a_class():
    greetings = ["hello there", "good morning to you", "hi, hello"]
    labels = [label if row % 16 == 0 else None for row, label in enumerate(LABELS)] + ["greeting"] * 3
    model = TextClassifier(random_state=0).fit(TEXTS + greetings, labels, descriptions=DESCRIBED)
    assert (model.predict(["hello"])[0], model.held_out_score_) == ("greeting", None)
    assert model.score(*tickets("test")) > 0.75


def test_no_description_is_a_validation_row():
    described = DESCRIBED | {"weather": "rain, sun and snow"}
    model = TextClassifier(random_state=0, validation_fraction=0.25).fit(TEXTS, LABELS, descriptions=described)
    assert model.model_.record.validation_score.rows == 32
    assert "weather" in model.classes_


def test_pseudo_labels_follow_the_clusters_past_the_examples_words():
    shuffled = np.random.default_rng(0).permutation(len(TEXTS))
    logits = pseudo_logits([TEXTS[row] for row in shuffled], list(DESCRIBED), np.eye(4), ())
    assert np.mean(np.array(list(DESCRIBED))[logits.argmax(axis=1)] == np.array(LABELS)[shuffled]) > 0.7


@pytest.mark.parametrize("texts", [["a"], ["", "?"], ["好"] * 3])
def test_pseudo_labels_of_next_to_nothing_are_finite(texts):
    assert np.isfinite(pseudo_logits(texts, ["good", "bad"], np.eye(2), ())).all()


def test_unlabelled_texts_that_do_harm_are_left_out(convlet, monkeypatch):
    def always_the_first(texts, *_):
        return np.tile([999.0, 0.0], (len(texts), 1))

    monkeypatch.setattr("convlet.distillation.self_training.pseudo_logits", always_the_first)
    put(Path("a.csv"), delimited([("text", "label"), *zip(*reviews(300), strict=True)]))
    put(Path("more.txt"), "\n".join(f"{text} !" for text in reviews(3000, seed=1)[0]))
    status, _, messages = convlet("train", "a.csv", "-o", "m", "--unlabelled", "more.txt", *SMALL)
    assert (status, "They did not help, and are not used" in messages) == (0, True)
    assert load("m").score(*reviews(200, seed=2)) > 0.9


@pytest.mark.parametrize("labels", [None, [label if row % 9 == 0 else None for row, label in enumerate(LABELS)]])
def test_records_take_descriptions(labels):
    rows = [{"subject": text.split()[0], "body": text} for text in TEXTS]
    model = TextClassifier(random_state=0).fit(rows, labels, descriptions=DESCRIBED)
    assert model.score(rows, LABELS) > 0.7


@pytest.mark.parametrize(
    ("model", "labels", "descriptions", "error", "message"),
    [
        (quick(), None, [1, 2], DataError, "has no words in its name"),
        (quick(), None, {"a b": 3}, DataError, "Make it a string"),
        (quick(), ["a"], DESCRIBED, DataError, "128 texts but 1 labels"),
        (quick(), None, {}, DataError, "No row has a label"),
        (TextRegressor(), None, DESCRIBED, SettingError, "for a classifier"),
    ],
)
def test_what_cannot_work_is_refused(monkeypatch, model, labels, descriptions, error, message):
    forbid_training(monkeypatch)
    with pytest.raises(error, match=message):
        model.fit(TEXTS, labels, descriptions=descriptions)
