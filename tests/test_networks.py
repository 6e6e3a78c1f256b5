"""The networks are the papers', and each option reaches them."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from conftest import quick, reviews

from convlet import TextClassifier
from convlet.networks import NETWORKS
from convlet.networks.settings import OPTIMISERS
from convlet.ops.interface import ACTIVATIONS
from convlet.ops.torch.padded import Padded, PaddedOps

pytestmark = pytest.mark.usefixtures("without_folds")


def built(name, **settings):
    return NETWORKS[name](replace(NETWORKS[name].defaults(10_000), **settings), words=20, outputs=2)


def traced(network, ids):
    """Each sequence that the operations return for one text, as (operation, values)."""
    random, steps = np.random.default_rng(0), []
    weights = {name: torch.tensor(random.normal(0, 0.1, kind.shape)) for name, kind in network.parameters().items()}
    ops = PaddedOps(weights, torch.tensor([ids]), torch.tensor([len(ids)]))

    class Spy:
        def __getattr__(self, name):
            def call(*arguments, **options):
                if isinstance(result := getattr(ops, name)(*arguments, **options), Padded):
                    steps.append((name, result.values[0, : result.lengths.item()]))
                return result

            return call

    return network.encode(Spy()), steps


def test_kims_network_has_the_published_number_of_weights():
    parameters = built("kim-rand").parameters().values()
    assert sum(np.prod(parameter.shape) for parameter in parameters if not parameter.per_word) == 360_902


def test_dcnn_has_the_papers_shapes_in_the_papers_order():
    sentence, steps = traced(built("dcnn"), list(range(18)))
    assert [(name, *values.shape) for name, values in steps if name in ("row_conv", "fold", "kmax")] == [
        ("row_conv", 24, 6 * 48),
        ("fold", 24, 6 * 24),
        ("kmax", 9, 6 * 24),
        ("row_conv", 13, 14 * 24),
        ("fold", 13, 14 * 12),
        ("kmax", 4, 14 * 12),
    ]
    assert sentence.shape == (1, 672)


def test_three_dcnn_layers_keep_12_6_and_3_of_18():
    _, steps = traced(built("dcnn", widths=(3, 3, 3), maps=2, k=3), list(range(18)))
    assert [len(values) for name, values in steps if name == "kmax"] == [12, 6, 3]


def test_neither_of_rcnns_contexts_holds_the_word_itself():
    def contexts(ids):
        return [values for name, values in traced(built("rcnn"), ids)[1] if name == "scan"]

    left, right = (
        (one != other).any(dim=1).tolist() for one, other in zip(contexts([1, 2, 3]), contexts([1, 9, 3]), strict=True)
    )
    assert (left, right) == ([False, False, True], [True, False, False])


def test_rcnn_learns_its_first_contexts_and_an_rnn_does_not():
    def start(model, name):
        return TextClassifier(model, vectors="random", epochs=1).fit(*reviews(40)).model_.weights.dense[f"{name}.start"]

    assert start("rcnn", "left").any()
    assert start("rcnn", "right").any()
    assert not start("rnn", "rnn1").any()


def test_bow_is_linear_in_the_counts_and_only_ngrams_sees_order():
    bow, ngrams = (TextClassifier(name, random_state=0).fit(*reviews(100)) for name in ("bow", "ngrams"))
    np.testing.assert_allclose(bow.transform(["good not good"])[0], [2, 1] @ bow.transform(["good", "not"]), atol=1e-6)
    assert np.allclose(*bow.transform(["was not good", "good not was"]), atol=1e-6)
    assert not np.allclose(*ngrams.transform(["was not good", "good not was"]), atol=1e-3)


OPTIONS = [
    *({"convolution": border} for border in ("narrow", "same")),
    *({"pooling": kind} for kind in ("average", "sum", "k-max", "local", "local-average", "p-norm")),
    *({"activation": kind} for kind in ACTIVATIONS[1:]),
    *(
        {"optimiser": name, "learning_rate": {"adadelta": 1, "adagrad": 0.1, "sgd": 0.5}[name]}
        for name in OPTIMISERS[1:]
    ),
    {"pooling": "k-max", "activation": "tanh-cube", "convolution": "same"},
    {"input_dropout": 0.2},
    {"l2": 1e-3},
    {"max_norm": 1},
    {"word_rate": 0},
    {"tokens": "characters", "widths": (6, 8)},
]


def small_cnn(**options):
    default = {
        "ngrams": False,
        "weight_decay": 0,
        "adversarial": 0,
        "maps": 16,
        "learning_rate": 0.01,
        "epochs": 25,
        "n_jobs": 1,
    }
    return quick(**default | options).fit(*reviews(300))


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_each_option_changes_the_model_which_learns_and_matches_its_torch_form(options):
    model, (texts, labels) = small_cnn(**options), reviews(100, seed=1)
    assert model.score(texts, labels) > 0.85
    logits, module = model.model_.logits([*texts, "a"]), model.to_torch()
    assert not np.allclose(logits, small_cnn().model_.logits([*texts, "a"]), atol=0.01)
    np.testing.assert_allclose(logits, module(*module.encode([*texts, "a"])).detach(), atol=0.03 * abs(logits).max())


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("dcnn", {"widths": 8, "maps": 5, "dimensions": 32}),
        (
            "dcnn",
            {"widths": (3, 2, 2), "maps": (4, 5, 6), "vectors": "default", "dimensions": 24, "convolution": "same"},
        ),
        ("lstm", {"hidden": (24, 20), "adversarial": 0.3, "ngrams": True}),
        ("tdnn", {"widths": (2, 2), "pooling": "k-max"}),
        ("rntn", {"vectors": "default"}),
        ("ngrams", {"widths": (1, 3), "max_words": 50}),
    ],
    ids=str,
)
def test_other_depths_and_sizes_learn(name, options):
    assert TextClassifier(name, random_state=0, **options).fit(*reviews(600)).score(*reviews(100, seed=1)) > 0.85


@pytest.mark.parametrize(
    ("tokens", "words"),
    [
        ("words", ["e", "-", "mail", "北", "京"]),
        ("characters", [*"e-mail北京"]),
        ("spaces", ["e-mail", "北京"]),
    ],
)
def test_tokens_are_words_characters_or_what_spaces_part(tokens, words):
    texts = [
        f"{text} {mark}" for mark in "!?." for text in ("E-mail", "北京")
    ]  # A word is kept if several texts have it.
    assert set(quick(tokens=tokens).fit(texts, ["a", "b"] * 3).model_.vocabulary.words) == {*words, *"!?."}


def test_own_tokens_may_be_lists():
    rows = [[*words, mark] for mark in "!?." for words in (["new york"], ["北京", "欢迎"])]
    model = quick(tokens="spaces").fit(rows, ["en", "zh"] * 3)
    assert "new_york" in model.model_.vocabulary.words
    assert model.predict([["new york"], "北京 欢迎"]).tolist() == ["en", "zh"]
