"""Tuning runs on a clock that each batch moves on, so that no test depends on this machine's speed."""

import json
from pathlib import Path
from types import SimpleNamespace

import optuna
import pytest
from conftest import SMALL, delimited, quick, reviews
from containers import put

from convlet import DataError, SettingError, TextClassifier, TrainingError, load
from convlet.analysis import tuning
from convlet.analysis.search_space import Space
from convlet.analysis.studies import open_study
from convlet.networks import NETWORKS, RELATION_NETWORKS
from convlet.training import TrainingConfig, fit
from convlet.training.loop.trainer import Trainer

TEXTS, LABELS = reviews(400)


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """A second passes for each thousand rows that are learnt."""
    now, step = [tuning.time.monotonic()], Trainer.step
    start = now[0]

    def timed_step(trainer, rows, rate):
        now[0] += len(rows) / 1000
        step(trainer, rows, rate)

    monkeypatch.setattr(Trainer, "step", timed_step)
    fake = SimpleNamespace(monotonic=lambda: now[0])
    for module in "convlet.analysis.tuning", "convlet.cli.tune", "convlet.estimators.base":
        monkeypatch.setattr(f"{module}.time", fake)
    return lambda: now[0] - start


def test_it_keeps_its_budget_beats_poor_settings_and_never_sees_the_rows_that_it_reports(clock, monkeypatch):
    datasets = []
    monkeypatch.setattr(tuning, "fit", lambda dataset, *rest: datasets.append(dataset) or fit(dataset, *rest))
    model = quick(epochs=4, ngrams=False).tune(TEXTS, LABELS, minutes=0.4)
    assert 15 < clock() <= 24
    *trials, final = datasets
    unseen = {final.rows[row] for row in final.split(None, 0)[1]}
    assert (len(trials) > 5, all(unseen.isdisjoint(trial.rows) for trial in trials)) == (True, True)
    assert model.model_.record.validation_score.rows == len(final.split(None, 0)[1])
    assert model.best_params_.keys().isdisjoint({"epochs", "maps"})
    plain = quick(epochs=4, ngrams=False).fit(TEXTS, LABELS)
    assert model.score(*reviews(500, 1)) > plain.score(*reviews(500, 1)) + 0.03


def test_the_command_resumes_and_keeps_the_usual_settings_on_noise(convlet):
    put(Path("a.csv"), delimited([("text", "label"), *zip(TEXTS, sorted(LABELS), strict=True)]))
    command = "tune", "a.csv", "-o", "m", "--minutes", "0.15", *SMALL, "--set", "epochs=4"
    first, second = convlet(*command)[2], convlet(*command)[2]
    assert ("Resuming" in first, "Resuming" in second, "Trial 1:" in second) == (False, True, False)
    assert "none is clearly better" in first
    assert json.loads(convlet("info", "m", "--json")[1])["training"]["tuning"]["trials"] > first.count("Trial ")


def test_a_bound_on_size_is_kept_or_is_an_error(tmp_path):
    TextClassifier(random_state=0, epochs=3).tune(TEXTS, LABELS, minutes=0.2, max_size=200_000).save(tmp_path / "m")
    assert (tmp_path / "m").stat().st_size <= 200_000
    assert load(tmp_path / "m").classes_.tolist() == ["neg", "pos"]
    with pytest.raises(TrainingError, match="No trial kept the bounds"):
        quick(epochs=2).tune(TEXTS, LABELS, minutes=0.05, max_latency=0.001)


def test_too_little_time_gives_the_usual_model():
    model = quick().tune(TEXTS, LABELS, minutes=0.01)
    assert (model.best_params_, model.predict_proba(TEXTS).tolist()) == (
        {},
        quick().fit(TEXTS, LABELS).predict_proba(TEXTS).tolist(),
    )


def test_what_cannot_be_tuned_is_refused():
    with pytest.raises(DataError, match="needs rows to hold out"):
        quick().tune(TEXTS[:20], LABELS[:20], minutes=1)
    with pytest.raises(SettingError, match="minutes"):
        quick().tune(TEXTS, LABELS, minutes=0)


def test_a_bound_on_size_works_with_a_small_fixed_vocabulary():
    model = TextClassifier(random_state=0, epochs=3, max_words=200).tune(TEXTS, LABELS, minutes=0.2, max_size=200_000)
    assert model.model_.file_size() <= 200_000
    assert model.model_.network.recipe.max_words == 200


@pytest.mark.parametrize(
    ("model", "kind"), [*((name, "text") for name in NETWORKS), *((name, "relation") for name in RELATION_NETWORKS)]
)
@pytest.mark.parametrize("fixed", [{}, {"max_words": 1}, {"learning_rate": 10}, {"learning_rate": 1e-9, "epochs": 1}])
def test_every_first_guess_is_in_the_search_space_whatever_is_fixed(model, kind, fixed):
    space = Space(TrainingConfig(model, kind, fixed, None, 0, 1), 1000, is_bound=True)
    assert fixed.keys().isdisjoint(space.ranges)
    for guess in space.first_guesses():
        optuna.trial.create_trial(params=guess, distributions=space.ranges, value=0)  # Refuses one that is outside.


@pytest.mark.parametrize("is_dangling_link", [False, True])
def test_the_lock_of_a_killed_worker_is_taken_over(tmp_path, monkeypatch, is_dangling_link):
    monkeypatch.chdir(tmp_path)
    Path("runs").mkdir()
    study = open_study(optuna, "study", "runs/trials.log", None)
    study.ask()
    if is_dangling_link:  # As Optuna's default lock is, for a relative path.
        Path("runs/trials.log.lock").symlink_to("runs/trials.log")
    else:
        with monkeypatch.context() as killed:  # The worker writes once more, and never lets go of its lock.
            killed.setattr("os.rename", lambda *_: None)
            killed.setattr("os.unlink", lambda *_: None)
            study.set_user_attr("last", "words")
        assert len(list(Path("runs").iterdir())) == 2
    # Each look at the clock is five seconds later. It runs out, so that waiting for ever is an error.
    hurried = SimpleNamespace(monotonic=iter(range(0, 10_000, 5)).__next__, sleep=lambda _: None)
    monkeypatch.setattr("optuna.storages.journal._file.time", hurried)
    assert open_study(optuna, "study", "runs/trials.log", None).ask().number == 1
    assert [path.name for path in Path("runs").iterdir()] == ["trials.log"]
