"""Renaming, merging and dropping labels in a warm start."""

from pathlib import Path

import pytest
from conftest import delimited, forbid_training, quick, reviews, tickets
from containers import put

from convlet import DataError, SettingError, load

ROWS = list(zip(*tickets("train"), strict=True))
pytestmark = pytest.mark.usefixtures("without_folds")


@pytest.fixture
def retrain(convlet, ticket_model):
    def run(labels, *options):
        put(Path("new.csv"), delimited([("text", "label"), *[row for row in ROWS if row[1] in labels][::4]]))
        return convlet("train", "new.csv", "-o", "m", "--from", ticket_model, *options)

    return run


def accuracy(model, renamed):
    texts, labels = tickets("test")
    return model.score(texts, [renamed.get(label, label) for label in labels])


def test_labels_without_new_rows_are_renamed_and_merged_and_named(retrain, ticket_model):
    renamed = {"delivery": "logistics", "returns": "logistics", "billing": "money"}
    status, _, messages = retrain(["account", "billing"], *(f"--rename={old}={new}" for old, new in renamed.items()))
    assert (status, load("m").classes_.tolist()) == (0, ["account", "logistics", "money"])
    assert "no new rows: 'logistics'" in messages
    assert accuracy(load("m"), renamed) >= accuracy(load(ticket_model), {}) - 0.05


def test_a_dropped_label_goes_with_its_rows(retrain):
    status, _, messages = retrain(["account", "billing", "returns"], "--drop", "returns")
    dropped = Path("new.csv").read_text().count(",returns\n")
    assert (status, f"Left out {dropped} rows" in messages, "a model with 3 classes" in messages) == (0, True, True)
    assert load("m").classes_.tolist() == ["account", "billing", "delivery"]
    assert load("m").predict(["My parcel is late"])[0] == "delivery"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--rename billing", "OLD=NEW"),
        ("--rename biling=money", "has no label 'biling'"),
        ("--rename billing=a --rename billing=b", "renamed twice"),
        ("--rename billing=a --drop billing", "both renamed and dropped"),
        ("--drop billing", "Every row of new.csv"),
    ],
)
def test_what_cannot_work_is_refused(retrain, monkeypatch, options, message):
    forbid_training(monkeypatch)
    status, _, messages = retrain(["billing"], *options.split())
    assert (status, message in messages) == (2, True)


@pytest.mark.parametrize("form", [str, lambda label: [label, "review"]])
def test_two_labels_swap_names_in_python(form):
    (texts, labels), swap = reviews(400), {"pos": "neg", "neg": "pos"}
    model = quick(warm_start=True).fit(texts, list(map(form, labels)))
    swapped = [form(swap[label]) for label in labels]
    assert model.fit(texts[:20], swapped[:20], rename=swap).score(texts, swapped) > 0.9


def test_python_refuses_rows_with_the_old_name(ticket_model):
    with pytest.raises(SettingError, match="Set warm_start"):
        load(ticket_model).fit(*tickets("test"), drop=["billing"])
    with pytest.raises(DataError, match="still have the label 'billing'"):
        load(ticket_model).set_params(warm_start=True).fit(*tickets("test"), rename={"billing": "money"})
