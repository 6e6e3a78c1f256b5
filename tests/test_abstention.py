"""The bound behind a precision, a user's own threshold, and texts that are off topic."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from conftest import delimited, quick, reviews, table, tickets
from containers import put
from scipy.stats import binomtest
from test_confidence import doubtful, hedging

from convlet import ConvletWarning, DataError, PairClassifier, RelationClassifier, SettingError, TextClassifier, load
from convlet.deploy.serve.requests import Responder
from convlet.model.runner import Runner, Workspace
from convlet.model.typicality import pretrained_mean
from convlet.networks import NETWORKS
from convlet.support.arrays import unit_rows
from convlet.tasks import SingleLabel
from convlet.tasks.abstention import Calibration
from convlet.text.mentions import from_tags
from convlet.text.reader import Layout
from convlet.text.tokeniser import tokenise
from convlet.training.abstention import precision_bounds

TWO_CLASSES = SingleLabel(np.array(["a", "b"]))
OFF_TOPIC = [
    "Who is the king of Spain?",
    "What is the weather like in Oslo today?",
    "Tell me a joke about my cat",
    "I want to learn to play the violin",
    "How do I cook rice?",
    "My favourite team lost the match",
    "Is Mars larger than the moon?",
    "Please play some jazz",
]


def test_the_bounds_are_clopper_and_pearsons():
    confidences, correct = np.array([0.9, 0.9, 0.8, 0.7, 0.6]), np.array([False, True, True, False, True])
    points = precision_bounds(confidences, correct)
    assert points[:, [0, 2, 3]] == pytest.approx(np.array([[0.9, 2, 1], [0.8, 3, 2], [0.7, 4, 2], [0.6, 5, 3]]))
    for _, bound, answered, right in points:
        expected = binomtest(int(right), int(answered), alternative="greater").proportion_ci(0.9).low
        assert bound == pytest.approx(expected, abs=1e-6)
    doubled = precision_bounds(confidences.repeat(2), correct.repeat(2), design_effect=2)
    assert doubled == pytest.approx(points)


@pytest.mark.parametrize(("rows", "usual_threshold"), [(300, 0.85), (3000, 0.75)])
def test_the_chosen_threshold_keeps_its_precision_in_simulation(rows, usual_threshold):
    """Confidences are uniform from 0.5 to 1 and true, so the precision above t is (t + 1) / 2."""
    chance, thresholds = np.random.default_rng(0), []
    for _ in range(300):
        confidences = chance.uniform(0.5, 1, rows)
        calibration = Calibration(precision_bounds(confidences, chance.random(rows) < confidences))
        thresholds.append(calibration.threshold_for(0.85, TWO_CLASSES.chance))
    assert np.mean((np.array(thresholds) + 1) / 2 < 0.84) <= 0.05
    assert np.median(thresholds) < usual_threshold


def test_the_rows_that_are_asked_for_are_enough():
    def calibration(rows):
        return Calibration(precision_bounds(np.linspace(1, 0.9, rows), np.arange(rows) % 40 != 3), rows)

    assert calibration(40).threshold_for(0.95, TWO_CLASSES.chance) == np.inf
    more = int(re.search(r"about (\d+) more labelled rows", calibration(40).shortfall(0.95))[1])
    assert calibration(40 + more).threshold_for(0.95, TWO_CLASSES.chance) < 1
    assert calibration(40 + more // 4).threshold_for(0.95, TWO_CLASSES.chance) == np.inf


def test_too_few_rows_answer_nothing_and_say_how_many_more(convlet, ticket_model):
    texts = tickets("test")[0]
    with pytest.warns(ConvletWarning, match="at least 41 more labelled rows"):
        assert set(TextClassifier().fit(texts[:4], list("abab")).predict(texts, precision=0.95)) == {None}
    path = put(Path("a.csv"), delimited([("text", "label"), *zip(*tickets("test"), strict=True)]))
    status, out, messages = convlet("predict", ticket_model, path, "--precision", 0.999)
    assert (status, {row[2] for row in table(out)[1:]}) == (0, {""})
    assert re.search(r"[\d,]+ more labelled rows.*Abstained on 24 of 24 rows", messages, re.DOTALL)
    figures = json.loads(
        convlet("evaluate", ticket_model, path, "--json", "--precision", 0.999, "--report", "a.html")[1]
    )
    assert (figures["threshold"], figures["automated"], "No label can" in Path("a.html").read_text()) == (None, 0, True)
    reply = json.loads(Responder(load(ticket_model).model_, 1)({"texts": texts[:1], "precision": 0.999})[0])
    assert (reply["predictions"][0]["label"], "more labelled rows" in reply["warning"]) == (None, True)


def test_on_a_small_set_all_rows_count(ticket_model):
    assert load(ticket_model).model_.calibration.points[-1, 2] > 0.8 * 128


def test_a_threshold_is_a_plain_cut_on_confidence(convlet, ticket_model):
    model, texts = load(ticket_model), [*tickets("test")[0], *OFF_TOPIC]
    is_sure = model.predict_proba(texts).max(axis=1) >= 0.8
    expected = np.where(is_sure, model.predict(texts), None).tolist()
    assert 0 < is_sure.sum() < len(texts)
    assert model.predict(texts, threshold=0.8).tolist() == expected
    _, out, messages = convlet(
        "predict", ticket_model, put(Path("a.txt"), "\n".join([*texts, "", ""])), "--threshold", 0.8
    )
    assert [row[1] or None for row in table(out)[1:]] == [*expected, None]
    assert f"Abstained on {expected.count(None)} of {len(texts) + 1} rows" in messages
    reply = json.loads(Responder(model.model_, 1, precision=0.5)({"texts": texts, "threshold": 0.8})[0])
    assert [answer["label"] for answer in reply["predictions"]] == expected
    for options in {"threshold": 80}, {"threshold": 0.8, "precision": 0.9}:
        with pytest.raises(SettingError, match="threshold"):
            model.predict(texts, **options)


def test_a_threshold_replaces_each_labels_own():
    texts, labels = doubtful(1000, 0)
    model = quick(maps=32).fit(texts, [[label] for label in labels])
    expected = [set(model.classes_[row >= 0.05]) for row in model.predict_proba(texts)]
    assert list(map(set, model.predict(texts, threshold=0.05))) == expected != list(map(set, model.predict(texts)))


def test_off_topic_texts_are_declined_though_the_classes_are_easy():
    (texts, labels), (new, new_labels) = (
        zip(*(row for row in zip(*tickets(part), strict=True) if row[1] in ("delivery", "account")), strict=True)
        for part in ("train", "test")
    )
    model = TextClassifier(random_state=0).fit(texts, labels)
    assert np.not_equal(model.predict(OFF_TOPIC, precision=0.7), None).sum() <= 2
    assert np.not_equal(model.predict(OFF_TOPIC, threshold=0.625), None).sum() >= 5
    assert np.mean(model.predict(new, precision=0.7) == np.array(new_labels)) >= 0.9
    assert np.median(model.score_samples(new)) > model.score_samples([*OFF_TOPIC, ""]).max()


def test_mean_vectors_equal_their_reference(ticket_model):
    model, texts = load(ticket_model).model_, [*tickets("test")[0], "my zxqv déçu 送餐"]
    vocabulary = model.vocabulary
    means = Runner(vocabulary, Layout(), pretrained_mean(vocabulary)).run(texts, Workspace.copy_outputs, 1)
    words = ([word for word, _, _ in tokens] for tokens in tokenise(texts, vocabulary.alphabet))
    sums = np.array([vocabulary.pieces.vectors_of(text).sum(axis=0) for text in words])
    np.testing.assert_allclose(unit_rows(means), sums / np.linalg.norm(sums, axis=1)[:, None], atol=0.005)


def test_a_new_label_that_looks_like_an_old_one_stops_a_warm_start(ticket_model):
    for spelling in "Billing", "billing.":
        with pytest.raises(DataError, match=r"'billing' look alike"):
            load(ticket_model).set_params(warm_start=True).fit(["my bill", "late"], [spelling, "delivery"])


def test_a_warm_start_on_some_classes_claims_no_precision_for_all(convlet, ticket_model):
    rows = [
        (f"{text} {word}", label) for text, label in zip(*tickets("train"), strict=True) for word in ("now", "then")
    ]
    put(Path("some.csv"), delimited([("text", "label"), *(row for row in rows if row[1] in ("billing", "delivery"))]))
    put(Path("dev.csv"), delimited([("text", "label"), *zip(*tickets("test"), strict=True)]))
    words = "train", "some.csv", "--from", ticket_model, "-o", "m", "--set", "epochs=2"
    assert "only some of the model's classes" in convlet(*words, "--set", "validation_fraction=0.2")[2]
    assert "only some of its classes" in convlet("predict", "m", "dev.csv", "--precision", 0.6)[2]
    convlet(*words, "--dev", "dev.csv")
    assert "No label can" not in convlet("predict", "m", "dev.csv", "--precision", 0.6)[2]


def test_a_compressed_model_claims_only_what_was_measured_on_it(convlet):
    (texts, labels), whole = doubtful(1500, 3), hedging("auto")
    size = whole.model_.file_size() // 3
    ruined = whole.compress(size * 3 // 4, dev=(texts, labels))
    assert ruined.held_out_score_ < 0.6 < whole.held_out_score_
    assert set(ruined.predict(texts, precision=0.85)) == {None}
    blind, measured = whole.compress(size), whole.compress(size, dev=(texts, labels))
    with pytest.warns(ConvletWarning, match="was compressed"):
        assert set(blind.predict(texts, precision=0.85)) == {None}
    blind.save("m")
    assert (blind.held_out_score_, "none, because it was compressed" in convlet("info", "m")[1]) == (None, True)
    assert (measured.held_out_score_, measured.model_.file_size() <= size) == (measured.score(texts, labels), True)
    texts, labels = doubtful(3000, 4)
    answers = measured.predict(texts, precision=0.85)
    given = np.not_equal(answers, None)
    assert (given.mean() > 0.3, np.mean(answers[given] == np.array(labels)[given]) > 0.84) == (True, True)


MENTIONS = [f"<e1>guest{row}</e1> said {text} in <e2>Oslo</e2>" for row, text in enumerate(reviews(80)[0])]
SMALL_FITS = {
    **{name: (TextClassifier(name), reviews(80)[0]) for name in NETWORKS},
    "pairs": (PairClassifier(), list(zip(reviews(80)[0], reviews(80, seed=1)[0], strict=True))),
    "relations": (RelationClassifier("pcnn"), MENTIONS),
    "bags": (RelationClassifier(bags="attention"), [from_tags(row)._replace(bag=row) for row in MENTIONS]),
}


@pytest.mark.parametrize("name", SMALL_FITS)
def test_most_rows_of_a_small_set_count_for_the_precision_of_any_network(name):
    model, rows = SMALL_FITS[name]
    model.set_params(vectors="random", dimensions=8, epochs=1, random_state=0).fit(rows, reviews(80)[1])
    assert model.model_.calibration.points[-1, 2] > 30  # A tenth would be 8.
