import json
import pickle
import random
from collections import Counter
from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from conftest import GOOD, NETWORK_CASES, THINGS
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone, is_regressor
from sklearn.model_selection import cross_val_score

from convlet import DataError, PairClassifier, PairRegressor, SettingError, load
from convlet.text.alphabet import Alphabet
from convlet.text.pieces import Pieces
from convlet.text.reader import Layout, Reader
from convlet.text.vocabulary import Vocabulary
from convlet.vectors.default import default_vectors

pytestmark = pytest.mark.usefixtures("without_folds")

KINDS = {"entailment": 4.5, "contradiction": 3.0, "neutral": 1.25}
ODD = [("good film", "a film"), ("", "film"), ("zxq 12 餐", "zxq 13"), ("film " * 300, "not a meal " * 200)]


def inferences(rows, seed=0):
    """Dropping a word is entailment and adding one is not, so the order of the two texts matters."""
    chance, pairs, labels = random.Random(seed), [], []
    for _ in range(rows):
        thing, quality, label = chance.choice(THINGS), chance.choice(GOOD), chance.choice(list(KINDS))
        full, short = f"we had a {quality} {thing}", f"we had a {thing}"
        pairs.append(
            {"entailment": (full, short), "neutral": (short, full), "contradiction": (full, f"we had no {thing}")}[
                label
            ]
        )
        labels.append(label)
    return pairs, labels


@cache
def regressor():
    pairs, labels = inferences(200)
    return PairRegressor(random_state=0).fit(pairs, [KINDS[label] for label in labels])


@pytest.mark.parametrize("name", NETWORK_CASES)
def test_any_network_compares_pairs(name, tmp_path):
    PairClassifier(name, random_state=0).fit(*inferences(150)).save(tmp_path / "m")
    model = load(tmp_path / "m")
    assert (type(model), model.score(*inferences(100, seed=1))) == (PairClassifier, 1)
    alone = [model.predict_proba([pair])[0].tolist() for pair in ODD]
    assert model.predict_proba(ODD * 99).tolist() == alone * 99
    np.testing.assert_allclose(alone[1], model.model_.class_prior, atol=1e-6)
    module, whole = model.to_torch(), [pair for pair in ODD if all(pair)]
    scores = model.model_.logits(whole)
    np.testing.assert_allclose(module(*module.encode(whole)).detach(), scores, atol=0.02 * abs(scores).max())
    assert model.transform([]).shape == (0, model.transform(ODD).shape[1])


def test_the_regressor_learns_a_scale_and_stays_on_it(tmp_path):
    pairs, labels = inferences(100, seed=1)
    regressor().save(tmp_path / "m")
    model = pickle.loads(pickle.dumps(load(tmp_path / "m")))
    np.testing.assert_allclose(model.predict(pairs), [KINDS[label] for label in labels], atol=0.2)
    assert 1.25 <= model.predict(ODD).min() <= model.predict(ODD).max() <= 4.5
    assert (is_regressor(model), model.held_out_score_ > 0.99) == (True, True)
    assert clone(model).get_params() == regressor().get_params()
    assert cross_val_score(PairRegressor("nbow"), pairs, [KINDS[label] for label in labels], cv=2).min() > 0.9


@pytest.mark.parametrize("form", [np.array, pd.DataFrame, lambda rows: pl.DataFrame(rows, orient="row"), iter])
def test_pairs_may_be_a_table_of_two_columns(form):
    assert regressor().predict(form(ODD[:3])).tolist() == regressor().predict(ODD[:3]).tolist()


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        (("a", "b"), r"position 0 is not two texts. Give a list of pairs, such as \[\("),
        (["ab", "cd"], "position 0 is not two texts"),
        ("ab", "one string"),
        ([("a", "b"), ("a", "b", "c")], "position 1"),
        ([("a", "b"), ("a", None)], "second text of the pair at position 1 is missing"),
        (np.array([["a", "b", "c"]] * 2), r"shape \(2, 3\)"),
    ],
)
def test_bad_pairs_are_named(pairs, message):
    for call in regressor().predict, lambda pairs: PairClassifier().fit(pairs, ["p", "n"]):
        with pytest.raises(DataError, match=message):
            call(pairs)


@pytest.mark.parametrize(
    ("scores", "message"),
    [([1, np.nan], "1 is missing"), ([1, np.inf], "1 is inf"), (["1", "2"], "0 is '1'"), ([2, 2], "Every")],
)
def test_bad_scores_are_named(scores, message):
    with pytest.raises(DataError, match=message):
        PairRegressor().fit(ODD[:2], scores)


def test_the_ngram_term_is_refused_for_pairs():
    with pytest.raises(SettingError, match="for pairs has no setting 'ngrams'"):
        PairClassifier(ngrams=True).fit(ODD[:2], ["p", "n"])


VOCABULARY, PIECES = ["a", "dog", "puppy", "7"], Pieces([default_vectors(["en"]).table(("en",))])
WORDS = Vocabulary(Alphabet.from_unicode(), VOCABULARY, PIECES)
sentences = st.lists(st.sampled_from(VOCABULARY), max_size=7)


def lacking(items, other):
    spare = Counter(other)
    return [item for item in items if spare.subtract([item]) or spare[item] < 0]


@given(st.lists(st.tuples(sentences, sentences), min_size=1, max_size=4))
def test_matching_equals_a_plain_reference(pairs):
    batch = Reader.of(WORDS, Layout(pairs=True), [" ".join(words) for pair in pairs for words in pair]).batch
    texts = [[VOCABULARY[word] for word in batch.ids[start:end]] for start, end in pairwise(batch.offsets)]
    assert texts == [text for a, b in pairs for text in (a, b, lacking(a, b), lacking(b, a))]

    def cosine(first, second):
        first, second = PIECES.vectors_of(first).sum(axis=0), PIECES.vectors_of(second).sum(axis=0)
        return first @ second / max(np.linalg.norm(first) * np.linalg.norm(second), 1e-6)

    for (a, b), features in zip(pairs, batch.row_features, strict=True):
        bigrams = [list(pairwise(["start", *words])) for words in (a, b)]
        gap = sum(1 - max([0, *(cosine([word], [other]) for other in b)]) for word in lacking(a, b))
        probabilities = np.array([len(lacking(a, b)), len(lacking(*bigrams)), gap]) / max(1, len(a))
        np.testing.assert_allclose(features[[0, 1, 4]], 3 * probabilities - 1, atol=0.02)
        assert np.expm1(features[12]) == pytest.approx(lacking(a, b).count("7"), abs=1e-5)
        assert features[-2] == pytest.approx(3 * cosine(a, b) - 1.5, abs=0.02)


def write_pairs(name, header, separator="\t", decimal="."):
    pairs, labels = inferences(150)
    rows = [(str(at), *pairs[at], str(KINDS[label]).replace(".", decimal), label) for at, label in enumerate(labels)]
    Path(name).write_text("".join(separator.join(row) + "\n" for row in [header.split(), *rows]))
    return pairs, labels


def test_pairs_on_the_command_line(convlet):
    pairs, labels = write_pairs("a.tsv", "id left right closeness verdict")
    messages = convlet("train", "a.tsv", "-o", "m", "--text", "left", "--text", "right", "--label", "verdict")[2]
    assert "150 pairs, 3 classes" in messages
    assert json.loads(convlet("evaluate", "m", "a.tsv", "--json")[1])["accuracy"] == 1
    assert [line.split(",")[5] for line in convlet("predict", "m", "a.tsv")[1].splitlines()[1:]] == labels
    convlet("embed", "m", "a.tsv", "-o", "v.npy")
    assert np.load("v.npy").tolist() == load("m").transform(pairs).tolist()
    assert "Give --text twice" in convlet("predict", "m", "a.tsv", "--text", "left")[2]
    Path("b.csv").write_text("text\nonly one\n")
    assert "compares two texts" in convlet("predict", "m", "b.csv")[2]


@pytest.mark.parametrize(("separator", "decimal"), [("\t", "."), (";", ",")])
def test_scores_on_the_command_line(convlet, separator, decimal):
    pairs, _ = write_pairs("a.csv", "id Sentence_A Sentence_B closeness verdict", separator, decimal)
    assert "which column holds the labels" in convlet("train", "a.csv", "-o", "m")[2]
    assert "scores from 1.25 to 4.5" in convlet("train", "a.csv", "-o", "m", "--label", "4", "--dev", "a.csv")[2]
    assert json.loads(convlet("evaluate", "m", "a.csv", "--json")[1])["pearson"] > 0.99
    convlet("predict", "m", "a.csv", "-o", "out.jsonl")
    written = [json.loads(line)["prediction"] for line in Path("out.jsonl").read_text().splitlines()]
    np.testing.assert_allclose(written, load("m").predict(pairs), atol=1e-5)
    assert "from 1.25 to 4.5" in convlet("info", "m")[1]
    assert "3 classes" in convlet("train", "a.csv", "-o", "m", "--label", "4", "--task", "classify")[2]
    assert "line 2: the score" in convlet("train", "a.csv", "-o", "m", "--label", "5", "--task", "regress")[2]


def test_a_word_far_into_a_long_text_is_compared_with_the_others_start():
    features = Reader.of(WORDS, Layout(pairs=True), ["a " * 300 + "puppy", "dog " + "a " * 300]).batch.row_features[0]
    a, puppy, dog = (vector / np.linalg.norm(vector) for vector in PIECES.vectors_of(["a", "puppy", "dog"]))
    distances = (features[[4, 14 + 4]] + 1) / 3 * 301
    np.testing.assert_allclose(distances, [1 - puppy @ dog, 1 - max(0, dog @ a)], atol=0.02)
