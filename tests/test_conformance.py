"""What every network promises."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from conftest import NETWORK_CASES, reviews, skipping_folds, tickets

from convlet import DataError, TextClassifier, load
from convlet.ops.flat import eager
from convlet.text.keys import keys_of, pair_key
from convlet.text.ngram_terms import START_KEY

pytestmark = pytest.mark.usefixtures("without_folds")

TEXTS = ["the film was not good", "", "unheardof wordforms 餐", "ＧＯＯＤ Straße"]
ADDITIVE = "bow", "nbow", "tdnn"  # One word cannot turn another's meaning over.


@pytest.mark.parametrize("name", NETWORK_CASES)
def test_it_overfits_a_tiny_set(name):
    for texts, labels in (["good", "bad"], ["p", "n"]), [column[:24] for column in tickets("train")]:
        model = TextClassifier(name, random_state=0).fit(texts, labels)
        assert model.predict(texts).tolist() == labels
        assert model.held_out_score_ is None


def test_it_learns_negation_if_it_can(any_model):
    texts, labels = reviews(300, seed=1)
    if any_model.model in ADDITIVE:
        texts, labels = zip(*(row for row in zip(texts, labels, strict=True) if "not" not in row[0]), strict=True)
    assert any_model.score(texts, labels) > (0.85 if any_model.model in ADDITIVE else 0.95)


def test_odd_texts_get_one_proper_answer_each(any_model):
    texts = ["a", "", "a\nb", "a\r\nb", "a\x85b", "a\u2028b", "a\x00b", "a\ud83db", "🙂", "送餐太慢了", "ﷺ…" * 99]
    probabilities = any_model.predict_proba(texts)
    assert probabilities.shape == (len(texts), 2)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert (probabilities[2:8] == any_model.predict_proba(["a b"])).all()


def test_no_texts_give_no_answers(any_model):
    assert any_model.predict_proba([]).shape == (0, 2)
    assert any_model.predict([]).shape == (0,)
    assert any_model.transform([]).shape == (0, any_model.transform(["a"]).shape[1])


@pytest.mark.parametrize("text", ["good", "", "好", "an unheardof wordform"])
def test_an_answer_ignores_its_batch_and_the_thread_count(any_model, text, monkeypatch):
    alone = any_model.predict_proba([text])[0].tolist()
    assert any_model.predict_proba(["bad " * 5000, text, ""])[1].tolist() == alone
    crowd = [mate for other in reviews(1500)[0] for mate in (f"{other} zx{len(other)}", text)]
    crowd[1000] = "long " * 40_000
    for threads in 1, 4:
        monkeypatch.setattr(any_model, "n_jobs", threads)
        assert (any_model.predict_proba(crowd)[1::2] == alone).all()


def test_typicality_ignores_the_batch(any_model):
    texts = ["the film was good", "", "zxqv wkjh"]
    scores = any_model.score_samples(texts)
    assert scores.tolist() == pytest.approx([any_model.score_samples([text])[0] for text in texts], abs=1e-5)
    assert (scores[0] > scores[1], any_model.score_samples([]).shape) == (True, (0,))


def test_kernels_match_the_torch_form(any_model):
    texts = ["the film was not good", "ok", "an unheardof 餐 wordform was awful", "not good , bad " * 20]
    module = any_model.to_torch()
    with torch.no_grad():
        expected = module(*module.encode(texts)).numpy()
    arrays = any_model.model_.weights.dense
    scores = any_model.transform(texts) @ arrays["output.weight"].T + arrays["output.bias"]
    np.testing.assert_allclose(scores, expected, atol=0.02, rtol=0.02)


def test_its_phrases_cover_the_text(any_model):
    texts = [f"honestly , my {thing} was {word}" for thing in ("trip", "meal") for word in ("superb", "awful")]
    for text, explanation in zip(texts, any_model.explain(texts), strict=True):
        assert " ".join(text[start:end] for start, end, _ in explanation) == text
        assert all(np.isfinite(weight) and weight for _, _, weight in explanation)


def test_the_deciding_word_outweighs_the_filler(any_model):
    text = "i think that the hotel was dreadful"
    weights = {text[start:end]: weight for start, end, weight in any_model.explain([text], phrases=False)[0]}
    filler = [weights[word] for word in ("i", "think", "that", "the")]
    # With sum pooling, a word that is in many texts serves as a bias.
    assert weights["dreadful"] > (max(0, *filler) if any_model.model == "tdnn" else 2 * max(map(abs, filler)))


def test_a_loaded_model_gives_exactly_the_same_answers_and_bytes(any_model, tmp_path):
    any_model.save(tmp_path / "first")
    loaded = load(tmp_path / "first")
    assert loaded.predict_proba(TEXTS).tolist() == any_model.predict_proba(TEXTS).tolist()
    assert loaded.transform(TEXTS).tolist() == any_model.transform(TEXTS).tolist()
    loaded.save(tmp_path / "second")
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()


def test_a_long_text_gets_an_answer_or_is_refused_but_is_never_cut(any_model, monkeypatch):
    assert np.isfinite(any_model.predict_proba(["good " * 100_000, "a" * 100_000])).all()
    monkeypatch.setattr(eager, "MAX_TOKENS", 1000)
    if not any_model.model_.network.is_fused:
        with pytest.raises(DataError, match="reads up to 1,000"):
            any_model.predict(["good " * 2000])


@pytest.mark.parametrize("name", NETWORK_CASES)
def test_it_trains_on_empty_texts_and_several_labels(name):
    texts, labels = ["good film", "", "bad film", "good", "", "table"], [["p", "f"], [], ["f"], ["p"], ["p"], []]
    model = TextClassifier(name, random_state=0, epochs=150, batch_size=1).fit(texts, labels)
    assert model.predict(["good film", "good", "table"]) == [["f", "p"], ["p"], []]


@pytest.mark.parametrize("n_classes", [13, 77, 130])
def test_many_classes_match_the_torch_form_and_plain_ngram_sums(n_classes):
    texts = reviews(3 * n_classes)[0]
    with skipping_folds():
        estimator = TextClassifier(epochs=3, random_state=0).fit(texts, [row % n_classes for row in range(len(texts))])
    model, module, texts = estimator.model_, estimator.to_torch(), [*texts[:5], "a splendid zxqv filmm"]
    network = replace(model, ngrams=None).logits(texts)
    assert "output" in model.weights.step_sizes
    np.testing.assert_allclose(network, module(*module.encode(texts)).detach(), atol=0.02, rtol=0.02)
    ngrams, word = model.ngrams, model.vocabulary.words.index("honestly")
    rows = [word, *ngrams.n_words + np.flatnonzero(ngrams.keys == pair_key(START_KEY, keys_of(["honestly"])[0]))]
    term = ngrams.scales[rows] @ ngrams.dense_values()[rows] / np.sqrt(ngrams.squared_norms[rows].sum()) + ngrams.biases
    difference = model.logits(["honestly"]) - replace(model, ngrams=None).logits(["honestly"])
    np.testing.assert_allclose(difference[0], term, atol=1e-4)
