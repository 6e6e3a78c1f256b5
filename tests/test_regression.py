"""Numbers for single texts and records, and the numbers that people write."""

import json
import random
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from conftest import SMALL, THINGS, delimited, table
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone, is_regressor

from convlet import DataError, TextRegressor, load
from convlet.text.numbers import has_decimal_commas, parse_number

WORDS = ["awful", "poor", "fine", "good", "superb"]
PRICES = {"pin": 2, "pen": 9, "book": 35, "lamp": 120, "phone": 800, "car": 24_000}


def ratings(rows, seed=0):
    chance = random.Random(seed)
    stars = [chance.randint(1, 5) for _ in range(rows)]
    return [f"the {chance.choice(THINGS)} and {chance.choice(THINGS)} were {WORDS[each - 1]}" for each in stars], stars


@cache
def trained():
    return TextRegressor(random_state=0).fit(*ratings(300))


def test_it_learns_ratings_and_is_saved_as_a_regressor(tmp_path):
    texts, stars = ratings(100, seed=1)
    trained().save(tmp_path / "m")
    model = load(tmp_path / "m")
    assert (type(model), is_regressor(clone(model))) == (TextRegressor, True)
    assert (model.score(texts, stars) > 0.98, model.held_out_score_ > 0.98) == (True, True)
    assert model.predict([""])[0] == pytest.approx(np.mean(ratings(300)[1]), abs=1e-4)


def test_explanations_are_in_the_units_of_the_answer():
    low, high = trained().explain(["the film was awful", "the film was superb"], phrases=False)
    assert (low[-1].weight, high[-1].weight) == (pytest.approx(-2, abs=0.7), pytest.approx(2, abs=0.7))


def test_cheap_things_are_told_apart_beside_dear_ones():
    chance = random.Random(0)
    things = chance.choices(list(PRICES), [30, 30, 20, 12, 6, 2], k=1500)
    records = [
        {"name": f"a {chance.choice(WORDS)} {thing} for {chance.choice(THINGS[:3])}", "shop": "a"} for thing in things
    ]
    model = TextRegressor(random_state=0).fit(records, [PRICES[thing] * chance.uniform(0.9, 1.1) for thing in things])
    predicted = model.predict([{"name": f"a fine {thing} for film", "shop": "a"} for thing in PRICES])
    np.testing.assert_allclose(predicted, list(PRICES.values()), rtol=0.35, atol=6)


def test_a_warm_start_widens_the_scale():
    texts, stars = ratings(200, seed=2)
    model = clone(trained()).set_params(vectors="random").fit(texts, stars).set_params(warm_start=True)
    model.fit([*texts, *(f"the {thing} was heavenly" for thing in THINGS * 4)], [*stars, *[9] * 40])
    np.testing.assert_allclose(model.predict(["the film was heavenly", "the film and meal were poor"]), [9, 2], atol=1)


def test_scores_that_are_no_numbers_are_refused():
    with pytest.raises(DataError, match="position 1 is missing"):
        TextRegressor().fit(["a", "b"], [1, None])


def test_the_command_line_gives_errors_and_correlations(convlet):
    texts, stars = ratings(200)
    rows = zip(range(200), texts, np.add(stars, np.random.default_rng(0).normal(0, 0.3, 200)).round(2), strict=True)
    Path("a.csv").write_text(delimited([("row", "text", "worth"), *rows]))
    assert "--task regress" in convlet("train", "a.csv", "-o", "m", "--label", "worth")[2]
    assert convlet("train", "a.csv", "-o", "m", "--task", "regress", *SMALL)[0] == 0
    true, predicted = np.array([row[2:4] for row in table(convlet("predict", "m", "a.csv")[1])[1:]], float).T
    figures = json.loads(convlet("evaluate", "m", "a.csv", "--json", "--report", "r.html")[1])
    expected = (
        np.mean((true - predicted) ** 2) ** 0.5,
        np.mean(abs(true - predicted)),
        np.corrcoef(true, predicted)[0, 1],
    )
    assert [figures[name] for name in ("rmse", "mae", "pearson")] == pytest.approx(expected, rel=1e-4)
    assert figures["rmse"] < 0.45
    assert f"RMSE <b>{figures['rmse']:.5g}</b>, MAE" in Path("r.html").read_text()
    assert f"MAE       {figures['mae']:.6g}" in convlet("evaluate", "m", "a.csv")[1]


def test_classes_that_are_whole_numbers_get_a_mean_absolute_error(convlet):
    texts, stars = ratings(150)
    Path("a.csv").write_text(delimited([("text", "label"), *zip(texts, stars, strict=True)]))
    convlet("train", "a.csv", "-o", "m", *SMALL)
    rows = [
        ("the film was superb", 2),
        ("the film was awful", 1),
        ("the meal was poor", 7),
        ("it was fine", "?"),
        ("", 3),
    ]
    Path("b.csv").write_text(delimited([("text", "label"), *rows]))
    assert json.loads(convlet("evaluate", "m", "b.csv", "--json", "--report", "r.html")[1])["mae"] == pytest.approx(
        8 / 3
    )
    assert ("MAE <b>2.67" in Path("r.html").read_text(), "MAE       2.667" in convlet("evaluate", "m", "b.csv")[1]) == (
        True,
        True,
    )


def test_other_classes_get_none(convlet, ticket_model):
    Path("a.csv").write_text("text,label\nmy parcel is late,delivery\n")
    assert "mae" not in json.loads(convlet("evaluate", ticket_model, "a.csv", "--json")[1])


@pytest.mark.parametrize(
    ("cells", "scale"),
    [
        (["$999", "$1,299", "$12,000.50"], (999, 12_000.5)),
        (["999", "1,299"], (999, 1299)),
        (["4,5", "1,125"], (1.125, 4.5)),
        (["12,50 €", "1.299 €", "1.000,75 €"], (12.5, 1299)),
        (["1.125", "−3.5"], (-3.5, 1.125)),
        (["1 299,5", "15%"], (15, 1299.5)),
    ],
)
def test_prices_are_read_as_they_are_written(convlet, cells, scale):
    Path("a.csv").write_text(delimited([("text", "price"), *zip(THINGS, cells * 5, strict=False)], ";"))
    assert convlet("train", "a.csv", "-o", "m", "--task", "regress", *SMALL, "--set", "epochs=1")[0] == 0
    assert tuple(load("m").model_.task.classes[[0, -1]]) == scale


def test_commas_that_fit_both_readings_are_refused(convlet):
    Path("a.csv").write_text("text;price\na pen;1,250\na car;24,000\n")
    status, _, messages = convlet("train", "a.csv", "-o", "m", "--task", "regress")
    assert (status, "could part thousands or decimals" in messages) == (2, True)


@given(st.decimals(-(10**9), 10**9, places=2), st.sampled_from([",.", ".,", " ,", "'.", "\u202f,"]))
def test_a_number_is_read_back_from_any_convention(number, marks):
    cell = f"{number:,.2f}".translate(str.maketrans(",.", marks))
    assert (parse_number(cell), has_decimal_commas([cell])) == (float(number), marks[1] == ",")


@pytest.mark.parametrize("cell", ["", "nan", "inf", "1_000", "1,2,3", "1.2.3", "12 34", "2024-01-05", "9" * 400])
def test_other_cells_are_no_numbers(cell):
    assert parse_number(cell) is None
