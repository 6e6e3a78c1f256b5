"""Awkward texts."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from conftest import quick, tickets, trained
from hypothesis import given
from hypothesis import strategies as st

from convlet import DataError, load
from convlet.text.arrow import as_texts
from convlet.text.strings import MAX_TEXT_LENGTH, EncodedTexts


@given(st.lists(st.text("good bad not é好🙂\n", max_size=30), max_size=12))
def test_any_batch_equals_its_texts_one_by_one(texts):
    model = trained("auto")
    assert model.predict_proba(texts).tolist() == [model.predict_proba([text])[0].tolist() for text in texts]


def test_a_result_is_not_changed_by_later_calls(auto):
    for method in auto.transform, auto.predict_proba, auto.model_.logits:
        first = method(["good"])
        kept = first.copy()
        method(["bad"])
        np.testing.assert_array_equal(first, kept)


def test_texts_without_tokens_get_the_class_prior():
    model = quick().fit(["good", "fine", "great", "bad"], ["p", "p", "p", "n"])
    np.testing.assert_allclose(model.predict_proba(["", "   ", "\u200b\n"]), [[0.25, 0.75]] * 3, atol=1e-6)


def test_nonsense_is_less_confident_than_typical_text(ticket_model):
    model = load(ticket_model)
    typical = np.median(model.predict_proba(tickets("test")[0]).max(axis=1))
    assert model.predict_proba(["zxqv wkjh", "🙂"]).max() < typical - 0.2


def test_very_long_texts_are_read_to_the_end(auto):
    probabilities = auto.predict_proba(["good " * 1_000_000, "a" * 1_000_000])
    assert np.isfinite(probabilities).all()
    short, long = (auto.transform(["the " * count + "meal was awful"])[0, :192] for count in (9, 1_000_000))
    np.testing.assert_array_equal(long, short)


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ("a bare string", r"must be a list.*\['a bare string'\]"),
        (["ok", None], "position 1 is missing"),
        (["ok", float("nan")], "position 1 is missing"),
        (pd.Series(["ok", None], index=[7, 3]), "position 1 is missing"),
        (pd.Series(["ok", None], dtype="string"), "position 1 is missing"),
        (pl.Series(["ok", None]), "position 1 is missing"),
        ([b"ok", "ok"], "position 0 is bytes"),
        (["ok", 5], "position 1 is of type int"),
        (["ok", ["o", "k"]], "position 1 is a list"),
        (["ok"] * 5000 + [None], "position 5000 is missing"),
        (["ok", "a" * (MAX_TEXT_LENGTH + 1)], "position 1 has 10,000,001 characters"),
        (np.array([["x", "y"], ["x", "y"]]), "Pass one column"),
        ({"good", "bad"}, "not set"),
        (None, "not NoneType"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_bad_texts_are_named(auto, texts, message):
    for call in auto.predict, auto.explain, lambda texts: quick().fit(texts, ["p", "n"]):
        with pytest.raises(DataError, match=message) as caught:
            call(texts)
        assert "nan" not in str(caught.value).lower()


def test_a_model_of_one_text_takes_no_frame_of_two_columns(auto):
    for call in auto.predict, auto.explain:
        with pytest.raises(DataError, match="Pass one column"):
            call(pd.DataFrame({"a": ["x", "y"], "b": ["x", "y"]}))


@pytest.mark.parametrize(
    "container",
    [tuple, iter, np.array, pl.Series, pd.DataFrame, pl.DataFrame, lambda texts: pd.Series(texts, index=[7, 3])],
)
def test_any_column_is_read_by_position(auto, container):
    assert auto.predict(container(["the film was good", "the film was bad"])).tolist() == ["pos", "neg"]


ARROW_COLUMNS = {
    "pandas": pd.Series,
    "polars": pl.Series,
    "string": pa.array,
    "view": lambda texts: pa.array(texts, pa.string_view()),
    "slice": lambda texts: pa.array(["before", *texts, "after"], pa.large_string())[1:-1],
    "chunks": lambda texts: pa.chunked_array([texts[:7], [], texts[7:]], pa.string()),
}


@pytest.mark.parametrize("column", ARROW_COLUMNS.values(), ids=ARROW_COLUMNS)
def test_a_column_is_read_from_its_buffers_and_gives_a_lists_answers(column, auto):
    texts = ["not good", "", "très bon 好 🙂", "a\0b", "the film was bad " * 9] * 150 + ["é" * 140_000]
    assert type(as_texts(column(texts))) is EncodedTexts
    for count in len(texts), 3:
        assert auto.predict_proba(column(texts[:count])).tolist() == auto.predict_proba(texts[:count]).tolist()
    with pytest.raises(DataError, match="position 300 is missing"):
        auto.predict(column([*texts[:300], None]))


def test_a_text_that_is_no_string_is_named_wherever_its_chunk_ends(auto):
    for position in 0, 511, 512, 1499:
        texts = ["good " * 30] * 1500
        texts[position] = 7
        with pytest.raises(DataError, match=f"position {position} is of type int"):
            auto.predict(texts)
