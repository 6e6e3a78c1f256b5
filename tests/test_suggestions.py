import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from conftest import delimited, quick, reviews, table, tickets
from containers import put

from convlet import SettingError, load
from convlet.analysis.suggestions import _SHARPNESS, _by_coverage, _weights
from convlet.support.arrays import unit_rows

TEXTS = tickets("train")[0] + tickets("test")[0]


@pytest.mark.parametrize("seed", range(3))
def test_lazy_choices_are_the_greedy_ones(seed):
    random = np.random.default_rng(seed)
    vectors, weights = random.normal(size=(40, 5)), random.random(40)
    likeness, chosen = np.inner(*[unit_rows(vectors - vectors.mean(axis=0))] * 2).clip(0) ** _SHARPNESS, []
    for _ in range(10):
        chosen.append(max(range(40), key=lambda row: likeness[[*chosen, row]].max(axis=0) @ weights))
    order = list(_by_coverage(vectors, weights))
    assert (order[:10], sorted(order)) == (chosen, list(range(40)))


def test_the_uncertain_come_first_and_copies_and_blanks_never(ticket_model):
    model, unsure = load(ticket_model), "Can someone ring me about the thing from Tuesday"
    texts = ["", " ", *tickets("train")[0], *(f"{unsure} (ref {number})" for number in range(7000, 7050))]
    chosen = model.suggest(texts, 1000)
    assert (len(set(chosen)), chosen.min(), np.sum(chosen >= 130)) == (len(chosen), 2, 1)
    assert chosen[0] >= 130
    assert model.suggest([], 5).tolist() == model.suggest([""], 5).tolist() == []


def test_a_rare_class_weighs_more(ticket_model):
    model = load(ticket_model).model_
    rare = replace(model, class_prior=np.array([0.01, 0.33, 0.33, 0.33]))
    gains, is_rare = _weights(rare, TEXTS, 1) / _weights(model, TEXTS, 1), model.predict(TEXTS) == "account"
    assert np.median(gains[is_rare]) > 3 * np.median(gains[~is_rare])


def test_many_rows_are_chosen_in_parts(ticket_model, monkeypatch):
    monkeypatch.setattr("convlet.analysis.suggestions._MAX_COMPARED", 30)
    assert len(set(load(ticket_model).suggest(TEXTS, 77))) == 77


def test_several_labels():
    texts, labels = reviews(100)
    model = quick(epochs=2, validation_fraction=0).fit(texts, [[label, "all"] for label in labels])
    assert len(set(model.suggest(TEXTS, 5))) == 5


@pytest.mark.parametrize("count", [0, 2.5, True, "3"])
def test_a_wrong_count(ticket_model, count):
    with pytest.raises(SettingError, match="whole number from 1"):
        load(ticket_model).suggest(TEXTS, count)


def test_the_file_trains_as_it_is_and_is_never_overwritten(convlet, ticket_model):
    rows = [(row, f"={text}", "billing" * (row < 100)) for row, text in enumerate(TEXTS)]
    put(Path("inbox.csv"), delimited([("id", "text", "label"), *rows]))
    assert convlet("suggest", ticket_model, "inbox.csv", "-o", "next.csv", "--rows", 30)[0] == 0
    header, *chosen = table(written := Path("next.csv").read_text())
    assert (header, len(chosen)) == (["id", "text", "label", "confidence"], 30)
    assert all(int(row) >= 100 and text == f"'={TEXTS[int(row)]}" for row, text, _, _ in chosen)
    assert [row[2] for row in chosen] == load(ticket_model).predict([row[1][1:] for row in chosen]).tolist()
    status, _, messages = convlet("suggest", ticket_model, "inbox.csv", "-o", "next.csv")
    assert (status, "next.csv exists" in messages, Path("next.csv").read_text()) == (2, True, written)
    assert convlet("train", "next.csv", "-o", "m", "--from", ticket_model)[0] == 0
    assert convlet("train", "next.csv", "-o", "m")[0] == 0
    with Path("next.csv").open() as file:
        assert set(load("m").classes_) == {row["label"] for row in csv.DictReader(file)}
    assert load("m").model_.inputs.schema is None
