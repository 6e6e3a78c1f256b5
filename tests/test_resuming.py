"""Checkpoints, and going on from an older model."""

import copy
import json
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from conftest import dataset_and_config, delimited, forbid_training, quick, reviews, slow, tickets, trained
from containers import put

from convlet import DataError, PairClassifier, PairRegressor, SettingError, TextClassifier, load
from convlet.training import Checkpoint, Monitor, fit
from convlet.training.loop.checkpoint import _write
from convlet.training.loop.trainer import Trainer

FIXTURES = Path(__file__).parent / "fixtures"


def run(progress=lambda done: None, checkpoint=None, model="auto", labels=None, cross_validate=True, **settings):
    """Train, and return the header and the arrays of the model."""
    texts, clean = reviews(160)
    noisy = [label if row % 7 else "odd" for row, label in enumerate(clean)]  # It makes the validation rows matter.
    small = {"vectors": "random", "dimensions": 16, "maps": 8, "epochs": 7, "batch_size": 64, "learning_rate": 0.05}
    dataset, config = dataset_and_config(
        texts, labels(noisy) if labels else noisy, model, settings=small | settings, validation_fraction=0.2, n_jobs=2
    )
    return fit(
        dataset, replace(config, cross_validate=cross_validate), Monitor(progress, print, checkpoint)
    ).to_stored()


def kept_after(steps, folder, **settings):
    """Leave the checkpoint that a run would have kept then."""
    checkpoint, count = Checkpoint(folder, print), iter(range(10**6))

    def progress(_):
        if next(count) == steps:
            checkpoint._save()

    return run(progress, checkpoint, **settings)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        slow({"labels": lambda labels: [[label] for label in labels]}),
        slow({"model": "kim-rand", "preset": "paper"}),
        slow({"optimiser": "sgd"}),
    ],
    ids=["auto", "several labels", "kim", "sgd"],
)
def test_a_run_resumed_at_any_step_ends_as_the_whole_one(tmp_path, monkeypatch, settings):
    monkeypatch.setattr("convlet.training.loop.cpu._SHARD_TOKENS", 10)
    steps, step = [], Trainer.step
    monkeypatch.setattr(Trainer, "step", lambda *arguments: steps.append(step(*arguments)))
    run(cross_validate=False, **settings)
    main_steps = len(steps)
    (whole_header, whole_arrays), total = run(**settings), len(steps) - main_steps
    for stop in *range(1, main_steps + 2), total:  # The models of the folds come last, and start again.
        kept_after(stop, tmp_path, **settings)
        steps.clear()
        header, arrays = run(checkpoint=Checkpoint(tmp_path, print), **settings)
        assert (len(steps), header) == (total - min(stop, main_steps), whole_header)
        assert all(np.array_equal(array, whole_arrays[name]) for name, array in arrays.items())
        next(tmp_path.iterdir()).unlink()


def test_a_signal_during_the_save_after_a_lost_peer_still_leaves_a_checkpoint(tmp_path, monkeypatch):
    def progress(done):
        if done > 0.3:
            raise ConnectionError

    def interrupted_once(*arguments):
        monkeypatch.setattr("convlet.training.loop.checkpoint._write", _write)
        raise KeyboardInterrupt

    monkeypatch.setattr("convlet.training.loop.checkpoint._write", interrupted_once)
    checkpoint = Checkpoint(tmp_path, print)
    with pytest.raises(KeyboardInterrupt, match="resume from the checkpoint"):
        run(progress, checkpoint)
    assert len(list(tmp_path.iterdir())) == 1


def test_another_job_or_a_damaged_file_starts_again(tmp_path):
    kept_after(3, tmp_path)
    (path,), said = tmp_path.iterdir(), []
    run(dropout=0.1, checkpoint=Checkpoint(tmp_path, said.append))
    run(labels=lambda labels: labels[::-1], checkpoint=Checkpoint(tmp_path, said.append))
    assert said == []
    path.write_bytes(path.read_bytes()[:-3] + b"xyz")
    assert run(checkpoint=Checkpoint(tmp_path, said.append))[0] == run()[0]
    assert "damaged" in said[0]


def test_a_long_run_keeps_checkpoints_by_itself_and_old_ones_are_cleared(tmp_path, monkeypatch):
    monkeypatch.setattr("convlet.training.loop.checkpoint._SECONDS_BETWEEN", 0)
    checkpoint = Checkpoint(tmp_path, print)

    def wait_for_one(done):
        while 0.5 < done < 1 and not list(tmp_path.glob("*.convlet-checkpoint")):
            pass

    run(wait_for_one, checkpoint)
    for name in "stale.convlet-checkpoint", "notes.txt":
        os.utime(put(tmp_path / name, "x"), (0, 0))
    checkpoint.discard()
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_a_new_label_is_learnt_from_its_rows_alone_and_the_old_ones_are_kept(convlet):
    rows, (texts, labels) = list(zip(*tickets("train"), strict=True)), map(np.array, tickets("test"))
    for name, is_new in ("old.csv", False), ("new.csv", True):
        put(Path(name), delimited([("text", "label"), *(row for row in rows if (row[1] == "billing") == is_new)]))
    convlet("train", "old.csv", "-o", "old")
    assert "New labels: 'billing'" in convlet("train", "new.csv", "--from", "old", "-o", "new")[2]
    model, is_new = load("new"), labels == "billing"
    assert (model.classes_.tolist(), model.model_.record.rows) == (sorted(set(labels)), 128)
    assert set(load("old").model_.vocabulary.words) < set(model.model_.vocabulary.words)
    assert model.score(texts[is_new], labels[is_new]) > 0.8
    assert model.score(texts[~is_new], labels[~is_new]) > 0.8
    np.testing.assert_allclose(model.predict_proba([""]), [[0.25] * 4], atol=1e-6)


def test_any_network_starts_from_its_initial_weights(any_model):
    still = {"warm_start": True, "learning_rate": 1e-9, "epochs": 1, "validation_fraction": 0}
    texts, labels = reviews(200, seed=1)
    model = copy.copy(any_model).set_params(**still).fit([*texts, "a novel word"], [*labels, "new"])
    assert model.classes_.tolist() == ["neg", "new", "pos"]
    before = any_model.transform(texts)
    np.testing.assert_allclose(model.transform(texts), before, atol=0.03 * abs(before).max())


@pytest.mark.parametrize("classes", [4, 150])
def test_the_initial_ngram_term_is_carried_over(classes):
    endings, labels = ("one", "two", "three", "four"), [row % classes for row in range(600)]
    texts = [f"w{label}a w{label}b {endings[row // classes % 4]}" for row, label in enumerate(labels)]
    model = quick(warm_start=True, learning_rate=1e-9, epochs=1, validation_fraction=0).fit(texts, labels)
    before = model.model_.logits(texts)
    weightless = np.append(1.0, np.zeros(599))
    model.fit(["other words", *texts[1:]], labels, weightless)
    assert model.score(texts, labels) == 1
    assert np.corrcoef(model.model_.logits(texts).ravel(), before.ravel())[0, 1] > 0.95


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*.convlet")), ids=lambda path: path.stem)
def test_every_kept_model_can_go_on(path):
    model, texts = (
        load(path).set_params(warm_start=True, epochs=1),
        json.loads(path.with_suffix(".json").read_bytes())["texts"],
    )
    classes = model.model_.task.classes.tolist()
    labels = [[label] for label in classes] if model.model_.task.name == "multi-label" else classes
    model.fit([text for text in texts for _ in classes], labels * len(texts))
    assert model.model_.task.classes.tolist() == classes


def test_a_files_labels_take_the_initial_models_type(convlet):
    quick().fit(["good", "bad"], [10, 2]).save("old")
    convlet("train", put(Path("a.csv"), "text,label\nslow,3\nwrong,2\n"), "--from", "old", "-o", "new")
    assert load("new").predict(["good", "slow", "wrong"]).tolist() == [10, 3, 2]


def test_pairs_need_rows_of_every_initial_label_and_a_scale_can_grow():
    small, pairs = {"vectors": "random", "dimensions": 8, "maps": 4, "warm_start": True}, [("a", "a"), ("a", "b")]
    with pytest.raises(DataError, match="No row has 'other'"):
        PairClassifier(**small).fit(pairs, ["same", "other"]).fit(pairs, ["same", "new"])
    grown = PairRegressor(**small).fit(pairs, [1, 3]).fit(pairs, [2, 5])
    assert grown.model_.task.classes.tolist() == [1, 1.5, 2, 2.5, 5]  # The inner marks keep what they have learnt.


@pytest.mark.parametrize(
    ("parameters", "labels", "error", "message"),
    [
        ({"maps": 9}, ["pos", "neg"], SettingError, "maps=64, and that cannot change"),
        ({"vectors": "random"}, ["pos", "neg"], SettingError, "cannot change"),
        ({"model": "dcnn"}, ["pos", "neg"], SettingError, "cannot continue as 'dcnn'"),
        ({}, [1, 0], DataError, "Convert them"),
        ({}, [["pos"], []], DataError, "one label for each text"),
    ],
)
def test_what_cannot_go_on_is_refused_and_the_model_is_kept(parameters, labels, error, message):
    model = copy.copy(trained("auto")).set_params(warm_start=True, **parameters)
    with pytest.raises(error, match=message):
        model.fit(["good", "bad"], labels)
    assert model.model_ is trained("auto").model_


def test_without_warm_start_a_fit_begins_afresh():
    assert copy.copy(trained("auto")).fit(["a", "b"], ["x", "y"]).classes_.tolist() == ["x", "y"]
    assert TextClassifier(warm_start=True).fit(["a", "b"], ["x", "y"]).classes_.tolist() == ["x", "y"]


def test_checkpoints_without_a_seed_are_refused_since_they_could_never_resume(tmp_path, monkeypatch):
    forbid_training(monkeypatch)
    with pytest.raises(SettingError, match="Set random_state"):
        quick(random_state=None).fit(*reviews(40), checkpoints=tmp_path)
