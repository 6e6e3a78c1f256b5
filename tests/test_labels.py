import numpy as np
import pandas as pd
import polars as pl
import pytest
from conftest import quick, reviews
from scipy import sparse

from convlet import DataError, TextClassifier, load

pytestmark = pytest.mark.usefixtures("without_folds")

TEXTS = ["good", "bad", "dull", "loud"]


@pytest.mark.parametrize(
    "labels",
    [
        ["very good", "a,b", "好评", "__label__x"],
        ["a\0", "a", "", "\ud83d\n"],
        [3, -1],
        [True, False],
        [1.0, 2.0],
        [2**70, 1],
        [2**63 + 1, -1],
        np.array([7, 5], np.int64),
        np.array([7, 5], np.uint8),
        np.array(["p", "n"]),
        pd.Series(["p", "n"], dtype="category"),
        pl.Series([4, 2]),
    ],
    ids=lambda labels: ascii(list(labels)),
)
def test_labels_keep_their_values_and_types(labels, tmp_path):
    texts, expected = TEXTS[: len(labels)], labels.tolist() if isinstance(labels, np.ndarray) else list(labels)
    model = quick().fit(texts, labels)
    model.save(tmp_path / "m")
    for predictions in model.predict(texts), load(tmp_path / "m").predict(texts):
        assert [(type(label), label) for label in predictions.tolist()] == [(type(label), label) for label in expected]
        if isinstance(labels, np.ndarray) and labels.dtype.kind != "U":
            assert predictions.dtype == labels.dtype


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([1, "1"], "mixed types: 1 at position 0 is a number and '1' at position 1 is text"),
        ([True, 2], "mixed types"),
        (["a", None], "position 1 is missing"),
        ([1.0, float("nan")], "position 1 is missing"),
        (["a", ["b"]], "position 1 is a list"),
        ([["a"], "b"], "position 1 is 'b' where the first is a list"),
        ([["a"], [None]], "position 1 is missing"),
        ([[], []], "Every list of labels is empty"),
        (np.array([[0, 1], [2, 0]]), "row 1, column 0"),
        (["a", "b", "c"], "2 texts but 3 labels"),
        (["a", "a"], "only one class"),
        ([0.5, 1.5], "continuous"),
        ([b"a", b"b"], "bytes"),
        ("ab", "not one string"),
        (["a", {"a": "b", "c": 2}], "position 1 is an object that names no labels"),
    ],
)
def test_bad_labels_are_refused(labels, message):
    with pytest.raises(DataError, match=message):
        quick().fit(["good", "bad"], labels)


@pytest.mark.parametrize(
    ("weights", "message"),
    [([0, 0], "all zero"), ([1, np.nan], "position 1"), ([1, -1], "position 1"), ([1], "shape"), ([1, 0], "one class")],
)
def test_bad_weights_are_refused(weights, message):
    with pytest.raises(DataError, match=message):
        quick().fit(["good", "bad"], ["p", "n"], sample_weight=weights)


def test_nothing_to_learn_from_is_an_error():
    with pytest.raises(DataError, match="Every text is empty"):
        quick().fit(["", " "], ["p", "n"])
    with pytest.raises(DataError, match="no texts"):
        quick().fit([], [])


def test_a_class_with_one_row_is_kept_and_learnt():
    texts = [f"{word} {row}" for word in ("apple", "boat") for row in range(100)]
    model = TextClassifier(random_state=0).fit([*texts, "curious zebra"], ["a"] * 100 + ["b"] * 100 + ["c"])
    assert model.classes_.tolist() == ["a", "b", "c"]
    assert model.predict(["curious zebra"]).tolist() == ["c"]


def test_a_label_unseen_in_training_counts_as_wrong(auto):
    assert auto.score(["the film was good"] * 2, ["pos", "new"]) == 0.5
    with pytest.raises(DataError, match="Convert them"):
        auto.score(["good"], [1])


def test_lists_mean_multi_label_and_repeats_count_once(tmp_path):
    texts = ["so happy", "a table", "very happy"]
    model = TextClassifier(random_state=0).fit(texts, [["joy"], [], ["joy", "joy"]])
    model.save(tmp_path / "m")
    assert load(tmp_path / "m").predict(texts) == [["joy"], [], ["joy"]]
    np.testing.assert_allclose(model.predict_proba([""]), [[2 / 3]], atol=1e-6)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array, pd.DataFrame, np.ndarray.tolist, list])
def test_a_matrix_of_labels_gives_a_matrix_of_predictions(form):
    texts, labels = reviews(400)
    matrix = np.array([[label == "pos", "film" in text] for text, label in zip(texts, labels, strict=True)], int)
    model = TextClassifier(random_state=0).fit(texts, form(matrix))
    assert model.predict(["the film was good", "our meal was awful"]).tolist() == [[1, 1], [0, 0]]
    assert model.score(texts, form(matrix)) > 0.95


def test_lists_of_0_and_1_are_classes_by_position():
    labels = [[0, 1, 0], [1, 0, 0], [0, 0, 1], [1, 0, 1]]
    model = TextClassifier(random_state=0).fit(TEXTS, labels)
    assert (model.classes_.tolist(), model.predict(TEXTS).tolist()) == ([0, 1, 2], labels)
    assert model.score(TEXTS, labels[::-1]) == 0
    assert model.set_params(warm_start=True).fit(TEXTS, labels).classes_.tolist() == [0, 1, 2]
    with pytest.raises(DataError, match="position 2 is not a 0 or a 1 for each of 3 classes"):
        quick().fit(TEXTS, [*labels[:2], [0, 1], labels[3]])


def test_lists_of_the_classes_0_and_1_stay_lists():
    assert TextClassifier(random_state=0).fit(TEXTS, [[0], [1], [0, 1], []]).predict(TEXTS) == [[0], [1], [0, 1], []]


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["a", {"choices": ["a", "b"]}, "b", "b"], [["a"], ["a", "b"], ["b"], ["b"]]),
        ([{"a": a, "b": b} for a, b in [(1, 0), (1, 1), (0, 1), (0, 0)]], [["a"], ["a", "b"], ["b"], []]),
        ([{"a": a, "b": not a} for a in (True, False, False, True)], ["a", "b", "b", "a"]),
    ],
)
def test_objects_give_the_labels_that_they_name(labels, expected):
    model = TextClassifier(random_state=0).fit(TEXTS, labels)
    assert (list(model.predict(TEXTS)), model.score(TEXTS, labels)) == (expected, 1)
