"""`compare` and `drift`."""

import json
import random
from pathlib import Path

import numpy as np
import pytest
from conftest import delimited, quick, reviews, table, tickets
from containers import put

from convlet import TextRegressor, load
from convlet.analysis.comparison import paired_difference
from convlet.metrics import evaluate


def lists(values):
    return [[value] for value in values.tolist()]


def label_sets(mask):
    return [np.flatnonzero(row).tolist() for row in mask]


@pytest.mark.parametrize("metric", ["accuracy", "micro-F1", "RMSE"])
def test_the_interval_is_that_of_a_paired_bootstrap(metric):
    chance = np.random.default_rng(0)
    true = chance.random((400, 3))
    old = true + chance.normal(0, 0.2, true.shape)
    columns = true, old, old + chance.normal(0, 0.1, true.shape)
    form = {"accuracy": lambda x: lists(x.argmax(1)), "micro-F1": lambda x: label_sets(x > 0.5)}
    form = form.get(metric, lambda x: lists(x[:, 0]))

    def difference(rows):
        truth, *answers = (form(column[rows]) for column in columns)
        if metric == "RMSE":
            return np.diff([np.mean(np.subtract(each, truth) ** 2) ** 0.5 for each in answers])[0]
        return np.diff([getattr(evaluate(truth, each), metric.lower().replace("-", "_")) for each in answers])[0]

    figures = paired_difference(metric, *map(form, columns))
    assert figures["difference"] == pytest.approx(difference(np.arange(400)))
    spread = np.std([difference(chance.integers(400, size=400)) for _ in range(200)])
    assert np.ptp(figures["interval"]) == pytest.approx(2 * 1.96 * spread, rel=0.2)


def test_one_fixed_row_is_a_tie():
    assert paired_difference("accuracy", [[0]] * 3, [[1], [0], [0]], [[0]] * 3)["verdict"] == "tie"


@pytest.fixture
def two_models(convlet, ticket_model):
    """The old one takes returns for deliveries."""
    texts, labels = tickets("train")
    quick(validation_fraction=0).fit(texts, [label.replace("returns", "delivery") for label in labels]).save("old")
    return "old", ticket_model


def test_compare_with_labels(convlet, two_models):
    texts, labels = tickets("train")
    put(Path("a.csv"), delimited([("text", "label"), *zip(texts, labels, strict=True)]))
    figures = json.loads(convlet("compare", *two_models, "a.csv", "--json", "-o", "changed.csv")[1])
    old, new = (load(path).predict(texts) for path in two_models)
    assert [figures["old"], figures["new"]] == pytest.approx([np.mean(old == labels), np.mean(new == labels)])
    assert (figures["verdict"], figures["classes"][0]["label"]) == ("better", "returns")
    header, *rows = table(Path("changed.csv").read_text())
    assert header == ["text", "label", "old", "new", "effect"]
    assert [row[:4] for row in rows] == [
        list(row) for row in zip(texts, labels, old, new, strict=True) if row[2] != row[3]
    ]
    assert [row[4] for row in rows].count("fixed") == figures["fixed"] >= 30
    assert "NEW is worse" in convlet("compare", *two_models[::-1], "a.csv")[1]


def test_compare_without_labels(convlet, two_models):
    put(Path("a.txt"), "\n".join(tickets("train")[0]))
    status, output, _ = convlet("compare", *two_models, "a.txt")
    assert (status, "delivery -> returns" in output, "verdict" in output) == (0, True, False)


def test_compare_regressors(convlet, ticket_model):
    texts, labels = reviews(200)
    scores = np.equal(labels, "pos") * 4.0
    for name, shift in ("old", 1), ("new", 0):
        TextRegressor(vectors="random", dimensions=16, validation_fraction=0).fit(texts, scores + shift).save(name)
    put(Path("a.csv"), delimited([("text", "label"), *zip(texts, scores, strict=True)]))
    figures = json.loads(convlet("compare", "old", "new", "a.csv", "--json")[1])
    assert (figures["metric"], figures["verdict"], figures["changed"]) == ("RMSE", "better", 200)
    assert "different tasks" in convlet("compare", "old", ticket_model, "a.csv")[2]


@pytest.fixture(scope="module")
def review_model(tmp_path_factory, without_folds):
    quick().fit(*reviews(3000)).save(path := tmp_path_factory.mktemp("model") / "m")
    return path


@pytest.fixture
def drift_of(convlet, review_model):
    def run(texts, *options):
        put(Path("a.csv"), delimited([("text",), *zip(texts)]))
        return convlet("drift", review_model, "a.csv", *options)[:2]

    return run


@pytest.mark.parametrize("seed", range(1, 4))
def test_unchanged_traffic_is_stable(drift_of, seed):
    status, output = drift_of(reviews(1000, seed)[0], "--json", "--check")
    assert (status, json.loads(output)["verdict"]) == (0, "stable")


def test_a_new_topic_is_drift_and_shows_its_phrases(drift_of):
    words = sorted({word for text in tickets("train")[0] for word in text.split()})
    texts = reviews(900, 1)[0] + [f"voucher {' '.join(random.Random(row).sample(words, 4))}" for row in range(100)]
    status, output = drift_of(texts, "--json")
    figures = json.loads(output)
    assert (status, figures["verdict"], "off_topic" in figures["reasons"]) == (0, "drift", True)
    assert figures["new_phrases"]["phrases"][0] == {"text": "voucher", "rows": 100, "is_significant": True}
    status, output = drift_of(texts, "--check")
    assert (status, "100  voucher *" in output) == (3, True)


def test_one_class_taking_over_is_drift(drift_of):
    figures = json.loads(drift_of(reviews(2000, 1)[0][::2], "--json")[1])
    assert "class_mix" in figures["reasons"]
    assert figures["class_mix"]["distance"] == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("texts", [["voucher"] * 50, [" "] * 200])
def test_too_few_rows_give_no_verdict(drift_of, texts):
    status, output = drift_of(texts, "--check")
    assert (status, "too few rows" in output) == (0, True)
