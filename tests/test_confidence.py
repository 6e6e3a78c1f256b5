"""Calibration, abstention and audits."""

import json
import random
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from conftest import SMALL, delimited, quick, reviews, table, tickets
from containers import put
from scipy.stats import binomtest
from sklearn.metrics import log_loss

from convlet import DataError, PairRegressor, SettingError, TextClassifier, load
from convlet.analysis.assessment import Assessment

FIXTURES = Path(__file__).parent / "fixtures"


def doubtful(rows, seed):
    """The label is a coin's toss after "maybe", and after "likely" it is wrong one time in five."""
    chance, (texts, labels) = random.Random(seed), reviews(rows, seed)
    hedges = chance.choices(["surely", "likely", "maybe"], k=rows)
    flips = [chance.random() < {"surely": 0, "likely": 0.2, "maybe": 0.5}[hedge] for hedge in hedges]
    labels = [{"pos": "neg", "neg": "pos"}[label] if flip else label for label, flip in zip(labels, flips, strict=True)]
    return [f"{text} {hedge}" for text, hedge in zip(texts, hedges, strict=True)], labels


@cache
def hedging(name):
    return quick(model=name, maps=32, epochs=12).fit(*doubtful(5000, 0))


@pytest.mark.parametrize("name", ["auto", "kim-rand"])
def test_the_precision_that_is_asked_for_holds_on_new_rows(name):
    (texts, labels), model = doubtful(3000, 1), hedging(name)
    probabilities = []
    for precision in 0.85, 0.95:
        answers = model.predict(texts, precision=precision)
        given = np.not_equal(answers, None)
        assert precision - 0.01 < np.mean(answers[given] == np.array(labels)[given])
        probabilities.append(given.mean())
    assert 0.2 < probabilities[1] < probabilities[0] - 0.1 < 0.9
    assert Assessment(model.model_, texts, [[label] for label in labels], 1).tally.calibration_error() < 0.05


def test_empty_and_nonsensical_texts_never_pass(ticket_model):
    skewed = quick().fit(["good"] * 99 + ["bad"], ["p"] * 99 + ["n"])
    for model in skewed, load(ticket_model), load(FIXTURES / "format-1.convlet"):
        assert model.predict(["", "   ", "zxqv wkjh?", "🙂"], precision=0.5).tolist() == [None] * 4
    assert load(ticket_model).predict(["Who is the king of Spain?", "I was charged twice"], 0.95).tolist() == [
        None,
        "billing",
    ]


def test_a_parent_is_given_where_only_that_is_sure(convlet):
    rows = [("city", "LOC:city"), ("river", "LOC:water:river"), ("lake", "LOC:water:lake"), ("who", "HUM")] * 60
    rows += [
        ("wet", "LOC:water:river"),
        ("wet", "LOC:water:lake"),
        ("place", "LOC:city"),
        ("place", "LOC:water:lake"),
    ] * 30
    model = quick(validation_fraction=0).fit(*zip(*rows, ("what", "HUM"), ("what", "LOC:city"), strict=True))
    texts, expected = ["city", "wet", "place", "what"], ["LOC:city", "LOC:water", "LOC", None]
    assert model.predict(texts, parents=":", threshold=0.9).tolist() == expected
    assert model.predict(texts, threshold=0.9).tolist() == ["LOC:city", None, None, None]
    model.save("m")
    put(
        Path("a.csv"),
        delimited([("text", "label"), *zip(texts, ["LOC:city", "LOC:water:lake", "HUM", "HUM"], strict=True)]),
    )
    written = table(convlet("predict", "m", "a.csv", "--threshold", "0.9", "--parents", ":")[1])[1:]
    assert [(row[2], float(row[3]) >= 0.9) for row in written] == [(label or "", bool(label)) for label in expected]
    figures = json.loads(convlet("evaluate", "m", "a.csv", "--json", "--threshold", "0.9", "--parents", ":")[1])
    assert (figures["automated"], figures["precision"]) == (3 / 4, 2 / 3)


def test_of_several_labels_only_the_sure_ones_are_given():
    texts, labels = zip(*(row for row in zip(*doubtful(3000, 0), strict=True) if "likely" not in row[0]), strict=True)
    model = quick(maps=32).fit(
        texts, [[label, "film"][: 1 + ("film" in text)] for text, label in zip(texts, labels, strict=True)]
    )
    sure, unsure, empty = model.predict(["the film was good surely", "the film was good maybe", ""], precision=0.95)
    assert (sorted(sure), unsure, empty) == (["film", "pos"], ["film"], [])


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("2-auto", "--precision 95", "between 0 and 1"),
        ("2-auto", "--parents :", "needs a precision"),
        ("2-auto", "--precision 0.9 --parents :", "share a start"),
        ("2-pairs", "--precision 0.9", "gives scores"),
    ],
)
def test_a_precision_that_cannot_work_is_refused(convlet, name, options, message):
    status, _, messages = convlet("predict", FIXTURES / f"format-{name}.convlet", *options.split())
    assert (status, message in messages) == (2, True)


def test_the_loss_and_the_interval_equal_their_references():
    (texts, labels), model = doubtful(400, 2), hedging("auto").model_
    actual = model.task.score(model.logits(texts), model.task.targets_of(labels, 400))
    assert actual.loss == pytest.approx(log_loss(labels, model.probabilities(texts)), abs=1e-5)
    expected = binomtest(round(400 * actual.value), 400).proportion_ci(method="wilson")
    assert Assessment(model, texts, [[label] for label in labels], 1).interval() == pytest.approx(expected, abs=1e-4)


def test_an_audit_puts_flipped_labels_first_and_keeps_every_row(convlet):
    texts, labels = reviews(900)
    flipped = set(random.Random(0).sample(range(900), 18))
    given = [{"pos": "neg", "neg": "pos"}[label] if row in flipped else label for row, label in enumerate(labels)]
    rows = [[f"{row:03}", text, label] for row, (text, label) in enumerate(zip(texts, given, strict=True))]
    put(Path("a.csv"), delimited([["id", "text", "label"], ["=1", "no label", ""], *rows]))
    assert "901 rows" in convlet("audit", "a.csv", "-o", "out.csv", "--folds", "3", *SMALL, "--set", "epochs=30")[2]
    header, *written, last = table(Path("out.csv").read_text())
    assert (header[3:], last) == (["suggested", "probability", "wrong"], ["'=1", "no label", "", "", "", "False"])
    assert sorted(row[:3] for row in written) == rows
    assert [float(row[4]) for row in written] == sorted(float(row[4]) for row in written)
    assert len({int(row[0]) for row in written[:18] if row[3] == labels[int(row[0])]} & flipped) >= 16
    marked = {int(row[0]) for row in written if row[5] == "True"}
    assert len(marked & flipped) >= 9 > 2 >= len(marked - flipped)


def test_an_audit_of_several_labels_and_of_scores():
    texts, labels = reviews(500)
    lists = [[label] + ["film"] * ("film" in text) for text, label in zip(texts, labels, strict=True)]
    row = next(row for row, row_labels in enumerate(lists) if len(row_labels) == 2)
    first = quick(epochs=30).audit(
        texts, [row_labels[:1] if at == row else row_labels for at, row_labels in enumerate(lists)], folds=3
    )[0]
    assert (first.row, sorted(first.suggested)) == (row, sorted(lists[row]))
    pairs, scores = (
        [(text, texts[row - row % 2]) for row, text in enumerate(texts)],
        [5 - row % 2 * 4 for row in range(500)],
    )
    first = PairRegressor(vectors="random", dimensions=8, maps=4, random_state=0).audit(pairs, [1, *scores[1:]], 2)[0]
    assert (first.row, first.suggested > 4) == (0, True)


def test_an_audit_that_cannot_work_is_refused():
    with pytest.raises(SettingError, match="folds"):
        TextClassifier().audit(*tickets("test"), folds=1)
    with pytest.raises(DataError, match="at least 5 different"):
        TextClassifier().audit(["a", "b"] * 9, ["p", "n"] * 9)
