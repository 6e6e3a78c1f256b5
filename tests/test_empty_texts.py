"""An empty text gets no label from the commands or the server, and is counted."""

import json
from pathlib import Path

import pytest
from conftest import delimited, quick, reviews, table
from containers import put

from convlet import PairRegressor, load
from convlet.deploy.serve.requests import Responder

TEXTS, LABELS = reviews(60)
ROWS = ["", "the film was good", " \t", "zxqv"]


@pytest.mark.parametrize("options", [(), ("--top", 2, "--explain")])
@pytest.mark.parametrize("several", [False, True])
def test_predict_leaves_every_added_cell_empty(convlet, several, options):
    quick().fit(TEXTS, [[label] for label in LABELS] if several else LABELS).save("m")
    _, out, messages = convlet(
        "predict", "m", put(Path("a.csv"), delimited([("id", "text"), *enumerate(ROWS)])), *options
    )
    assert [set(map(bool, row[2:])) for row in table(out)[1:]] == [{False}, {True}, {False}, {True}]
    assert "empty in 2 rows with no text" in messages


def test_a_pair_with_an_empty_side_gets_no_score(convlet):
    pairs = list(zip(TEXTS, TEXTS[::-1], strict=True))
    PairRegressor(vectors="random", dimensions=8, maps=4, epochs=1).fit(pairs, range(60)).save("m")
    _, out, messages = convlet("predict", "m", put(Path("a.csv"), "text1,text2\ngood,\ngood,bad\n"))
    assert ([bool(row[2]) for row in table(out)[1:]], "1 row with an empty text" in messages) == ([False, True], True)


def test_evaluate_gives_no_credit_for_an_empty_text(convlet, ticket_model):
    commonest = load(ticket_model).predict([""])[0]  # Python's `predict` always returns a class.
    put(Path("a.csv"), f"text,label\n,{commonest}\nwhere is my parcel,delivery\n")
    for more in (), ("--report", "a.html"):
        _, out, messages = convlet("evaluate", ticket_model, "a.csv", "--json", *more)
        assert (json.loads(out)["rows"], json.loads(out)["accuracy"], "empty in 1 row" in messages) == (2, 0.5, True)


def test_every_network_knows_its_empty_rows(any_model):
    assert any_model.model_.run(ROWS).empty_rows.tolist() == [0, 2]


@pytest.mark.parametrize("options", [{}, {"top": 2, "explain": True}])
def test_the_server_answers_null(auto, options):
    body, texts, empty = Responder(auto.model_, 1)({"texts": ROWS, **options})
    answers = json.loads(body)["predictions"]
    assert (texts, empty, answers[1]["label"]) == (4, 2, "pos")
    assert (
        answers[0]
        == answers[2]
        == {"label": None, "confidence": None} | {key: [] for key in ("top", "explanation") if options}
    )
