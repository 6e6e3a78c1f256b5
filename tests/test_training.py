import random
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import torch
from conftest import dataset_and_config, quick, reviews, tickets

from convlet import ConvletError, DataError, SettingError, TextClassifier, TrainingError
from convlet.kernels.quantisation import quantise
from convlet.networks import NETWORKS
from convlet.ops import Parameter
from convlet.support.arrays import first_occurrences
from convlet.tasks import Targets, encode_labels
from convlet.tasks.thresholds import best_thresholds
from convlet.text.alphabet import Alphabet
from convlet.text.corpus import Corpus
from convlet.training.loop import cpu, trainer
from convlet.training.loop.optimisers import RowOptimiser
from convlet.training.loop.shards import Sharder
from convlet.training.prepare import prepare
from convlet.training.splits import validation_mask
from convlet.training.validation import Outputs, validate

KIM = NETWORKS["kim-rand"].paper_recipe(10_000)


@pytest.mark.parametrize(
    ("method", "rate", "share_of_rows"),
    [("adam", 0.01, 1), ("adadelta", 1.0, 0.4), ("adagrad", 0.1, 1), ("sgd", 0.1, 1)],
)
def test_optimisers_match_torch(method, rate, share_of_rows):
    chance = np.random.default_rng(0)
    weights = chance.normal(size=(9, 5)).astype(np.float32)
    theirs = torch.tensor(weights, requires_grad=True)
    peer, settings = {
        "adam": (torch.optim.AdamW([theirs], rate, weight_decay=0.5), {"weight_decay": 0.5}),
        "adadelta": (torch.optim.Adadelta([theirs], rate, rho=0.95), {"weight_decay": 0.5}),
        "adagrad": (torch.optim.Adagrad([theirs], rate, weight_decay=0.2, eps=1e-6), {"l2": 0.2}),
        "sgd": (torch.optim.SGD([theirs], rate, weight_decay=0.2), {"l2": 0.2}),
    }[method]
    recipe = replace(KIM, optimiser=method, **settings)
    ours = RowOptimiser(recipe, weights, Parameter(weights.shape, per_word=share_of_rows < 1), batch_size=4)
    for step in range(1, 30):
        rows = np.flatnonzero(chance.random(9) < share_of_rows)
        shards = chance.normal(size=(2, len(rows), 5)).astype(np.float32)
        indices = np.repeat(np.arange(len(rows))[:, None], 2, axis=1)
        indices[:1, 1], shards[1, :1] = -1, 0
        ours.update(rows, indices, list(shards), step, rate)
        theirs.grad = torch.zeros(9, 5).index_add(0, torch.from_numpy(rows), torch.from_numpy(shards.sum(axis=0) / 4))
        peer.step()
    np.testing.assert_allclose(weights, theirs.detach(), atol=1e-4)


@pytest.mark.parametrize("kind", ["one", "several", "soft"])
def test_a_tasks_loss_and_its_gradient_match_torch(kind):
    chance = np.random.default_rng(0)
    dense = {"one": np.eye(4)[[0, 3, 3, 1, 2]], "several": 1.0 * (chance.random((5, 4)) < 0.4)}
    dense = dense.get(kind, chance.random((5, 4)) / 3)
    targets = Targets.from_mask(dense)._replace(probabilities=dense[dense > 0] if kind == "soft" else None)
    task = encode_labels([[0, 1], [2, 3]] * 2 if kind == "several" else range(4), 4)[0]
    logits, dense = torch.tensor(30 * chance.normal(size=(5, 4))).requires_grad_(), torch.tensor(dense)
    if kind == "several":
        expected = torch.nn.functional.binary_cross_entropy_with_logits(logits, dense, reduction="none").sum(dim=1)
    else:
        expected = torch.nn.functional.cross_entropy(logits, dense, reduction="none")
    losses, gradient = task.loss(logits.detach().numpy(), targets)
    np.testing.assert_allclose(losses, expected.detach(), atol=1e-9)
    np.testing.assert_allclose(task.tensor_loss(logits, dense).detach(), expected.detach(), atol=1e-9)
    np.testing.assert_allclose(gradient, torch.autograd.grad(expected.sum(), logits)[0], atol=1e-9)


def test_max_norm_is_a_cap_and_leaves_short_rows_alone():
    weights = np.array([[3, 4], [0.3, 0.4]], np.float32)
    optimiser = RowOptimiser(KIM, weights, Parameter((2, 2), max_norm=3), batch_size=1)
    optimiser.update(np.arange(2), np.arange(2)[:, None].copy(), [np.zeros_like(weights)], 1, 1.0)
    np.testing.assert_allclose(weights, [[1.8, 2.4], [0.3, 0.4]], rtol=1e-6)


def test_the_adversarial_step_moves_each_word_a_fixed_distance():
    vectors, directions = np.ones((3, 2), np.float32), np.array([[3, 4], [0, -1e-9], [0, 0]], np.float32)
    cpu._step_along(vectors, directions, 0.5)
    np.testing.assert_allclose(vectors, [[1.3, 1.4], [1, 0.5], [1, 1]], rtol=1e-5)


def test_shards_hold_every_row_once_with_its_own_words():
    corpus = Corpus.from_texts([*tickets("train")[0], ""], Alphabet.from_unicode())
    sharder, chance = Sharder(corpus), np.random.default_rng(0)
    for size, count in (40, 3), (2, 3), (129, 1):
        rows = chance.permutation(129)[:size]
        batch = sharder.cut(rows, count)
        assert sorted(np.concatenate([shard.rows for shard in batch.shards])) == sorted(rows)
        assert len(set(batch.words)) == len(batch.words)
        for shard, indices in zip(batch.shards, batch.indices.T, strict=True):
            assert shard.words[indices[indices >= 0]].tolist() == batch.words[indices >= 0].tolist()
            assert (indices >= 0).sum() == len(shard.words)
            for row, (start, end) in zip(shard.rows, pairwise(shard.offsets), strict=True):
                original = corpus.ids[corpus.offsets[row] : corpus.offsets[row + 1]]
                assert shard.words[shard.ids[start:end]].tolist() == original.tolist()


def test_sharding_does_not_change_what_is_learnt(monkeypatch):
    monkeypatch.setattr(cpu, "_SHARD_TOKENS", 1)
    monkeypatch.setattr("convlet.training.config.thread_count", int)
    # 101 rows leave a last batch of one, and so some empty shards.
    settings = {"model": "kim-rand", "preset": "paper", "dropout": 0, "epochs": 2, "validation_fraction": 0}
    models = [quick(**settings, n_jobs=threads) for threads in (1, 3)]
    one, three = (model.fit(*reviews(101)).model_.weights.dense["output.weight"] for model in models)
    np.testing.assert_allclose(one, three, atol=1e-5)


def validation_rows(texts, labels, fraction=None):
    return validation_mask(
        first_occurrences(texts), encode_labels(labels, len(labels))[1], fraction, np.random.default_rng(0)
    )


def test_held_out_rows_come_from_every_class_of_a_sorted_file():
    is_validation = validation_rows(list(map(str, range(2000))), [1] * 1000 + [0] * 1000)
    assert (is_validation[:1000].sum(), is_validation[1000:].sum()) == (100, 100)


def test_every_class_stays_in_training():
    labels = np.array([*range(300), *[0] * 100])
    is_validation = validation_rows(list(map(str, range(400))), labels, 0.5)
    assert is_validation.sum() == 100
    assert set(labels[~is_validation]) == set(labels)


def test_equal_texts_are_never_on_both_sides():
    texts = np.array(list(map(str, range(200))) * 3)
    is_validation = validation_rows(texts.tolist(), [0, 1] * 300)
    assert is_validation.sum() == 60
    assert not set(texts[is_validation]) & set(texts[~is_validation])


def test_labels_with_few_examples_share_the_threshold_with_the_best_f1():
    assert best_thresholds(np.array([[3.0, -1.0], [-2.0, -6.0]]), np.array([[1, 1], [0, 0]])).tolist() == [-1.5, -1.5]


def test_a_label_with_many_examples_gets_a_threshold_of_its_own():
    truth = np.repeat([[True, True], [False, False]], 20, axis=0)
    scores = np.where(truth, [2.0, -1.0], [0.0, -3.0])
    assert ((scores > best_thresholds(scores, truth)) == truth).all()


def test_auto_learns_from_twenty_rows():
    texts, labels = tickets("train")
    assert TextClassifier(random_state=0).fit(texts[:20], labels[:20]).score(*tickets("test")) > 0.6


def test_auto_takes_a_thousand_classes():
    chance = random.Random(0)
    names = ["".join(chance.choices("abcdefghijklmnop", k=6)) for _ in range(1000)]
    texts = [f"{verb} {name}" for verb in ("buy", "sell", "find") for name in names]
    model = TextClassifier(random_state=0, epochs=3).fit(texts, names * 3)
    assert model.score([f"show me {name}" for name in names], names) > 0.95


def test_a_sorted_file_trains_as_well_as_a_shuffled_one():
    rows = sorted(zip(*reviews(1000), strict=True), key=lambda row: row[1])
    model = TextClassifier(random_state=0, ngrams=False, epochs=5).fit(*zip(*rows, strict=True))
    assert model.score(*reviews(300, seed=1)) > 0.97


def test_the_variants_train_the_channels_that_the_paper_does():
    def has_moved(name, table):
        model = TextClassifier(name, epochs=5, validation_fraction=0, random_state=0).fit(*reviews(200)).model_
        vectors = model.weights.embeddings[table].dequantised()
        values, scales = quantise(model.vocabulary.pieces.vectors_of(model.vocabulary.words))
        return not np.array_equal(vectors, values * scales[:, None])

    assert not has_moved("kim-static", "words")
    assert has_moved("kim-non-static", "words")
    assert has_moved("kim-multichannel", "words")
    assert not has_moved("kim-multichannel", "frozen_words")


@pytest.mark.parametrize(("name", "preset"), [("auto", None), ("kim-rand", "paper")])
def test_epochs_is_a_bound_with_held_out_rows_and_exact_without(name, preset, monkeypatch):
    seen = []
    step = trainer.Trainer.step
    monkeypatch.setattr(trainer.Trainer, "step", lambda self, rows, rate: (seen.extend(rows), step(self, rows, rate)))
    assert quick(model=name, preset=preset, epochs=4, validation_fraction=0).fit(*reviews(300)).n_iter_ == 4
    assert np.bincount(seen).tolist() == [4] * 300
    seen.clear()
    assert (
        1 <= quick(model=name, preset=preset, epochs=4).fit(*reviews(3000)).n_iter_ <= 4
    )  # Too many for out-of-fold models.
    assert max(np.bincount(seen)) <= 4
    assert (len(set(seen)) == 3000) == (name == "auto")


def test_held_out_rows_stop_training_on_noisy_labels():
    chance = random.Random(0)
    texts, labels = reviews(3000)
    texts = [f"{text} id{row}" for row, text in enumerate(texts)]
    labels = [chance.choice(["pos", "neg"]) if chance.random() < 0.6 else label for label in labels]
    assert quick(epochs=40, learning_rate=0.02, adversarial=0, ngrams=False).fit(texts, labels).n_iter_ < 20


def test_dev_rows_are_scored_but_never_trained_on():
    texts, labels = reviews(400)
    flipped = ["pos" if label == "neg" else "neg" for label in labels[:100]]
    model = TextClassifier(random_state=0).fit(texts, labels, dev=(["zork"] * 50 + texts[:100], ["pos"] * 50 + flipped))
    assert model.model_.record.validation_score.rows == 150
    assert model.model_.record.rows == 400
    assert model.held_out_score_ < 0.6
    with pytest.raises(DataError, match=r"position 1 has the label 'odd'"):
        quick().fit(texts, labels, dev=(["a", "b"], ["pos", "odd"]))


@pytest.mark.parametrize("vectors", ["default", "random"])
def test_words_past_max_words_count_as_unseen(vectors):
    model = TextClassifier(vectors=vectors, max_words=20, random_state=0).fit(*reviews(600))
    assert len(model.model_.vocabulary.words) == 20
    assert vectors == "random" or model.score(*reviews(300, seed=1)) > 0.9


def test_one_seed_gives_one_model_and_another_seed_another():
    first, again, other = (quick(random_state=seed).fit(*reviews(200)).predict_proba(["ok"]) for seed in (1, 1, 2))
    assert first.tolist() == again.tolist() != other.tolist()


def test_fit_leaves_torchs_settings_alone_and_works_without_grad_mode():
    threads, state = torch.get_num_threads(), torch.random.get_rng_state()
    with torch.no_grad():
        quick(n_jobs=1).fit(*reviews(200))
    assert torch.get_num_threads() == threads
    assert torch.equal(torch.random.get_rng_state(), state)


def test_a_diverged_run_returns_no_model(monkeypatch):
    monkeypatch.setattr(cpu, "_step_along", lambda vectors, *_: vectors.fill(np.nan))
    model = quick()
    with pytest.raises(TrainingError, match=r"diverged.*learning_rate"):
        model.fit(*reviews(50))
    with pytest.raises(ConvletError, match="not fitted"):
        model.predict(["ok"])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"learning_rate": 1e6}, "learning_rate is 1000000.0, but it must be a number above 0 and at most 10"),
        ({"learning_rate": float("nan")}, "learning_rate"),
        ({"model": "bert"}, "The models are: auto, kim-rand"),
        ({"epochs": 0}, "epochs"),
        ({"epochs": 2.5}, "epochs"),
        ({"widths": ()}, "widths"),
        ({"widths": "345"}, "widths"),
        ({"dropout": 1}, "dropout"),
        ({"optimiser": "newton"}, "'adam' or 'adadelta' or 'adagrad' or 'sgd'"),
        ({"pooling": "min"}, "'max' or 'average'"),
        ({"maps": (6, 14)}, "takes one number"),
        ({"model": "dcnn", "dimensions": 50}, "multiple of 4, such as 52"),
        ({"model": "dcnn", "projection": 50}, "projection is 50.* multiple of 4"),
        ({"model": "dcnn", "widths": (3, 3, 3)}, "Set maps to one number, or to 3"),
        ({"model": "lstm", "widths": 3}, "no setting 'widths'. It has: vectors.* hidden"),
        ({"model": "rntn", "dimensions": 300}, "from 1 to 128"),
        ({"model": "ngrams", "vectors": "default"}, "Leave out vectors"),
        ({"vectors": "glove.txt"}, "no vectors 'glove.txt'"),
        ({"vectors": "default+random"}, "no vectors 'random'"),
        ({"validation_fraction": 1}, "from 0 to 0.9"),
        ({"dimensions": 300}, "the pretrained vectors have 128"),
        ({"n_jobs": 0}, "threads"),
        ({"random_state": -1}, "seed"),
        ({"device": "tpu"}, "'cpu'"),
        ({"class_weight": {"x": 2}}, "'x', which is not a label"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, message):
    with pytest.raises(SettingError, match=message):
        TextClassifier(**settings).fit(["good", "bad"], ["p", "n"])


def test_the_blend_takes_off_a_class_prior_that_both_terms_have_learnt():
    labels = np.random.default_rng(0).choice(3, 2000, p=[0.8, 0.15, 0.05])
    dataset, config = dataset_and_config([f"text {row}" for row in range(2000)], labels, settings={"vectors": "random"})
    prepared = prepare(dataset, config, None, random := np.random.default_rng(0), print)
    # Each term has half of the evidence, and all of the prior.
    terms = np.eye(3)[labels] + random.normal(size=(2, 2000, 3)) + prepared.log_prior
    blend = validate(prepared, Outputs(np.arange(2000), *terms)).blend
    assert (blend.network, blend.ngrams, blend.prior) == pytest.approx((1, 1, 1), abs=0.2)
