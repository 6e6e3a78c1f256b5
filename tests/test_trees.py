import json
import random
from pathlib import Path

import numpy as np
import pytest
from conftest import BAD, GOOD, THINGS, dataset_and_config, training_set
from hypothesis import given
from hypothesis import strategies as st

from convlet import DataError, TextClassifier, load
from convlet.ops.tree_order import composition_rounds
from convlet.text.alphabet import Alphabet
from convlet.text.reader import Layout, Reader
from convlet.text.trees import MAX_DEPTH, parse
from convlet.text.vocabulary import Vocabulary

pytestmark = pytest.mark.usefixtures("without_folds")

VOCABULARY = Vocabulary(Alphabet.from_unicode(), ["a"])


def treebank(rows):
    """Only the first clause decides a sentence's label, so the second's words can be learnt only from the phrases."""
    chance, trees = random.Random(0), []

    def clause(good, bad):
        label = chance.choice("01")
        return f"({label} (_ {chance.choice(THINGS)}) ({label} {chance.choice(good if label == '1' else bad)}))"

    for _ in range(rows):
        first = clause(GOOD, BAD)
        trees.append(f"({first[1]} {first} (_ (_ though) {clause(['zing'], ['ugh'])}))")
    return trees, [int(tree[1]) for tree in trees]


def test_a_tree_keeps_its_words_where_they_were():
    text = "( (3 (2 R  ock) (4 (2 -LRB-) (3 a\\/b))) )"
    tree = parse(text)
    assert (tree.text.split(), tree.text.index("ock")) == (["R", "ock", "(", "a", "/b"], text.index("ock"))
    assert [(label, tree.text[start:end].split()[0]) for label, start, end in tree.nodes[:4]] == [
        ("2", "R"),
        ("2", "("),
        ("3", "a"),
        ("4", "("),
    ]


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("(3 (2 a) (2 b)", "never closed"),
        ("(3 (2 a) (2 b)))", "goes on"),
        ("(3 (2 a) b)", r"\(label word\)"),
        ("(3 (2 a) (2))", r"\(label word\)"),
        ("(3 (2 a) (2 b)) c", "outside"),
        ("(1 " * (MAX_DEPTH + 1) + "a", "deep"),
    ],
    ids=lambda value: value[:20],
)
def test_a_broken_tree_is_named_in_training_and_prediction(text, fault):
    trees, labels = treebank(9)
    model = TextClassifier("nbow", epochs=1)
    for call in (
        lambda: model.fit([*trees, text], [*labels, 1]),
        lambda: model.fit(trees, labels).predict([*trees, text]),
    ):
        with pytest.raises(DataError, match=f"position 9.*{fault}"):
            call()


@given(st.recursive(st.just("a"), lambda node: st.tuples(node, node)))
def test_any_binary_tree_is_composed_in_its_own_shape(shape):
    def to_text(node):
        return "(1 a)" if node == "a" else f"(0 {to_text(node[0])} {to_text(node[1])})"

    texts = Reader.of(VOCABULARY, Layout(trees=True), ["one text before", parse(to_text(shape)).text]).batch
    rounds, roots = composition_rounds(texts.depths, texts.offsets)
    nodes = dict.fromkeys(range(len(texts.ids)), "a")
    for parents, children in rounds:
        nodes |= {parent: (nodes[left], nodes[right]) for parent, (left, right) in zip(parents, children, strict=True)}
    assert nodes[roots[1]] == shape


@pytest.mark.parametrize("name", ["recursive", "rntn"])
def test_recursive_networks_follow_the_brackets_and_balance_plain_text(name):
    model = TextClassifier(name, random_state=0).fit(*treebank(60))
    texts = ["(1 (1 (_ film) (1 good)) (0 ugh))", "film good ugh", "(1 (_ film) (1 (1 good) (0 ugh)))"]
    left, plain, right = model.transform(texts).tolist()
    assert left == plain != right
    module = model.to_torch()
    np.testing.assert_allclose(module(*module.encode(texts)).detach(), model.model_.logits(texts), atol=1e-4)
    assert [texts[2][start:end] for start, end, _ in model.explain(texts)[2]] == ["film", "good", "ugh"]


@pytest.mark.parametrize("name", ["recursive", "rntn", "dcnn", "auto"])
def test_any_network_learns_from_every_labelled_node(name, tmp_path):
    TextClassifier(name, random_state=0, epochs=40).fit(*treebank(60)).save(tmp_path / "m")
    model = load(tmp_path / "m")
    assert model.classes_.tolist() == [0, 1]
    assert (model.predict_proba(["zing", "(0 zing)", "ugh"])[:, 1].round(0) == [1, 1, 0]).all()
    assert not {"0", "1", "_", "("} & set(model.model_.vocabulary.words)


def rows_of(trees, labels, **settings):
    return training_set(*dataset_and_config(trees, labels, "nbow", settings=settings, validation_fraction=0.5))


def phrase_count(rows):
    return len(rows.weights) - len(rows.groups)


def test_the_phrases_of_a_held_out_sentence_are_held_back_with_it():
    rows = rows_of(
        [f"({row % 2} (0 x{letter}) (1 y{letter}))" for row, letter in enumerate("abcdefghijklmnopqrst")], [0, 1] * 10
    )
    trained_on = {word for row in np.flatnonzero(rows.is_train) for word in rows.texts[row].split()}
    assert (phrase_count(rows), len(rows.validation_rows), len(trained_on)) == (40, 10, 20)
    assert not trained_on & {word for row in rows.validation_rows for word in rows.texts[row].split()}


def test_phrases_are_not_used_when_turned_off_or_labelled_on_another_scale():
    trees, labels = treebank(20)
    assert phrase_count(rows_of(trees, labels))
    assert not phrase_count(rows_of(trees, labels, phrases="none"))
    assert not phrase_count(rows_of(trees, [1 - label for label in labels]))


def test_phrases_can_count_by_the_root_of_their_length():
    rows = rows_of(["(1 (0 a) (1 (1 b) (1 c d)))", "(0 (0 e) (0 f))"], [1, 0], phrases="by-length")
    weights = {"".join(text.split()): weight for text, weight in zip(rows.texts, rows.weights, strict=True)}
    assert weights["abcd"] == pytest.approx(2 * weights["a"])


def test_ordinary_brackets_lose_no_words():
    texts = ["(not good)", "(so (very good) really", "fine"]
    assert {"not", "so", "very"} <= set(
        TextClassifier("recursive", epochs=1).fit(texts, ["n", "p", "p"]).model_.vocabulary.words
    )


def test_a_file_of_trees_on_the_command_line(convlet):
    trees, labels = treebank(60)
    Path("a.txt").write_text("\n".join(trees) + "\n\n")
    messages = convlet("train", "a.txt", "-o", "m", "--model", "rntn", "--dev", "a.txt")[2]
    assert "bracketed trees" in messages
    assert "labelled phrases" in messages
    assert json.loads(convlet("evaluate", "m", "a.txt", "--json")[1])["accuracy"] == load("m").score(
        trees, map(str, labels)
    )

    plain = TextClassifier("bow", random_state=0).fit(["1", "0", "good", "bad"], [1, 0, 1, 0])
    plain.save("plain")
    convlet("embed", "plain", "a.txt", "-o", "v.npy")
    assert np.load("v.npy")[:60].tolist() == plain.transform([parse(tree).text for tree in trees]).tolist()

    Path("a.txt").write_text("\n".join([*trees, "(1 (1 a)"]))
    assert "line 61: this is not a tree" in convlet("train", "a.txt", "-o", "m")[2]
