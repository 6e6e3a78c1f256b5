from collections import Counter
from functools import reduce
from itertools import pairwise

import numpy as np
import pytest
from conftest import tickets
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.svm import LinearSVC

from convlet import ModelFileError
from convlet.ngrams import svm
from convlet.ngrams.linear import features_for, fit_linear_term
from convlet.ngrams.scorer import NgramScorer, NgramWorkspace
from convlet.ngrams.weights import NgramWeights
from convlet.text import ngram_terms
from convlet.text.alphabet import Alphabet
from convlet.text.corpus import Corpus
from convlet.text.keys import key_table, keys_of
from convlet.text.tokeniser import Tokens, tokenise

ALPHABET = Alphabet.from_unicode()
TEXTS, LABELS = tickets("train")
TEXTS[0] = "very very very late , very late"
CORPUS = Corpus.from_texts(TEXTS, ALPHABET)
FEATURES = features_for(CORPUS, len(CORPUS.words), 4, np.empty(0, np.uint64))
TARGETS = sparse.csr_array(np.array(LABELS)[:, None] == np.unique(LABELS))


def char_ngrams_of(word):
    edged = f" {word} " if len(word) > 1 else ""
    sizes = (2, 3, 4, 5) if "\u0900" <= word < "\u1800" else (3, 4, 5)
    characters = list(word) if word >= "\u2e80" else []
    return characters + [edged[at : at + size] for size in sizes for at in range(len(edged) - size + 1)]


@given(st.text("abየእጥनम好餐", min_size=1, max_size=8))
def test_a_words_character_ngrams_depend_on_its_script(word):
    def key(ngram):
        return reduce(lambda key, letter: (key ^ ord(letter)) * 0x9E3779B97F4A7C15 % 2**64, ngram, 0x13198A2E03707344)

    assert sorted(ngram_terms.char_ngrams_of([word])[0].tolist()) == sorted(map(key, char_ngrams_of(word)))


def test_features_match_plain_counting():
    rows = [[word for word, _, _ in tokens] for tokens in tokenise(TEXTS, ALPHABET)]
    all_pairs = Counter(pair for row in rows for pair in set(pairwise([None, *row])))
    vectors = []
    for row in rows:
        vector = Counter()
        for term, count in Counter(row + [pair for pair in pairwise([None, *row]) if all_pairs[pair] > 2]).items():
            for feature in [("term", term), *(char_ngrams_of(term) if isinstance(term, str) else [])]:
                vector[feature] += 1 + np.log(count)
        vectors.append(vector)
    # Columns are numbered differently, so compare the products of rows.
    expected = [[sum(value * other[key] for key, value in one.items()) for other in vectors] for one in vectors]
    matrix = FEATURES.texts @ FEATURES.terms
    np.testing.assert_allclose((matrix @ matrix.T).toarray(), expected, rtol=1e-5)


def test_the_svm_reaches_scikit_learns_optimum(monkeypatch):
    monkeypatch.setattr(svm, "_TOLERANCE", 1e-5)
    monkeypatch.setattr(svm, "_MAX_PASSES", 1000)
    monkeypatch.setattr(svm, "_BLOCK_CLASSES", 3)
    random = np.random.default_rng(0)
    texts, costs = FEATURES.texts / np.float32(10), random.choice([0, 0.5, 2.0], len(TEXTS))
    blocks = svm.fit_svm(texts, FEATURES.terms, TARGETS.tocsc(), costs, lambda *block: block[:2], 2, random)
    weights, biases = map(np.hstack, zip(*blocks, strict=True))
    peer = LinearSVC(intercept_scaling=0.3, tol=1e-6).fit((texts @ FEATURES.terms).toarray(), LABELS, costs)
    np.testing.assert_allclose(weights, peer.coef_.T, atol=1e-3)
    np.testing.assert_allclose(biases, peer.intercept_, atol=1e-3)


@pytest.fixture(params=["dense", "sparse", "spread out"])
def linear(request, monkeypatch):
    if request.param == "sparse":
        monkeypatch.setattr("convlet.ngrams.scorer.MAX_DENSE_BYTES", 0)
    if request.param != "dense":
        monkeypatch.setattr("convlet.ngrams.linear._MAX_DENSE_CLASSES", 2)
        monkeypatch.setattr("convlet.ngrams.linear._SPARSE_WEIGHTS", 6000)
    return fit_linear_term(FEATURES, TARGETS, np.ones(len(TEXTS)), 1, np.random.default_rng(0))


def kernel_margins(linear, texts, words):
    tokens = Tokens(ALPHABET, key_table(keys_of(words)), len(texts), sum(map(len, texts)))
    tokens.scan(tokens.load(texts))
    margins = np.zeros((len(texts), 4), np.float32)
    for step in NgramWorkspace(NgramScorer(linear.quantised(1.0)), tokens, margins).steps:
        step(len(texts))
    return margins


def test_the_prediction_kernel_matches_the_sparse_product(linear):
    np.testing.assert_allclose(kernel_margins(linear, TEXTS, CORPUS.words), linear.margins(np.arange(128)), atol=0.01)


def test_an_unseen_word_is_scored_by_its_character_ngrams(linear):
    margins = kernel_margins(linear, ["pasword", "invoicing", "deliverd", "refunded"], CORPUS.words)
    assert np.unique(LABELS)[margins.argmax(axis=1)].tolist() == ["account", "billing", "delivery", "returns"]


@pytest.mark.parametrize("linear", ["sparse"], indirect=True)
@pytest.mark.parametrize(("name", "value"), [("classes", 4), ("classes", -1), ("offsets", 6001), ("offsets", -1)])
def test_an_index_outside_its_table_is_refused(linear, name, value):
    arrays = linear.quantised(1.0).to_arrays()
    assert len(arrays["ngrams/weights"]) <= 6000
    arrays[f"ngrams/{name}"][5] = value
    with pytest.raises(ModelFileError):
        NgramWeights.from_arrays(arrays, 4)


def test_a_listed_words_row_is_the_sum_of_its_character_ngrams(linear):
    listed, texts = ["invoicing", "refunded", "zq"], ["invoicing refunded invoicing", "zq", "my refunded pasword"]
    scorer = NgramScorer(linear.quantised(1.0), len(CORPUS.words), listed)
    tokens = Tokens(ALPHABET, key_table(keys_of([*CORPUS.words, *listed * (not scorer.is_sparse)])), 3, 99)
    tokens.scan(tokens.load(texts))
    for step in NgramWorkspace(scorer, tokens, margins := np.zeros((3, 4), np.float32)).steps:
        step(3)
    np.testing.assert_allclose(margins, kernel_margins(linear, texts, CORPUS.words), atol=0.005)
