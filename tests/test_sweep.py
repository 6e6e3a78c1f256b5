"""What a sweep calls better or worse, and which sweeps it refuses."""

import re
from pathlib import Path

import numpy as np
import pytest
from conftest import SMALL, dataset_and_config, delimited, forbid_training, reviews

from convlet import TrainingError
from convlet.analysis.significance import FALSE_ALARM_RATE, Scores, blocks_of, gaps, jackknife
from convlet.analysis.sweep import FACTORS, Sweep
from convlet.networks import NETWORKS
from convlet.training import fit

PAGES = 400


def simulated(random, seeds, rows, seed_noise, row_noise, run_noise, gain=0.0, repeats=1):
    """A function that gives the scores of one more choice of settings, on rows that all choices share.

    A row is right if a normal number is above 0. That has a part that all runs share, and parts for the run as a whole,
    for the choice and the row, and for the run and the row. Its variance is 1, so all choices are equally good.
    """
    ease, blocks = random.normal(size=rows), blocks_of(np.arange(rows).repeat(repeats), random)
    kept = np.array(jackknife(lambda kept: np.bincount(kept, minlength=len(blocks)) / len(kept), blocks))

    def choice(seed_noise=seed_noise, gain=gain):
        noise = seed_noise * random.normal(size=(seeds, 1)) + row_noise * random.normal(size=rows)
        noise = noise + run_noise * random.normal(size=(seeds, rows))
        shared = np.sqrt(1 - seed_noise**2 - row_noise**2 - run_noise**2)
        right = 100.0 * (0.85 + gain + shared * ease + noise > 0).repeat(repeats, axis=1)
        return Scores(right.mean(axis=1), right @ kept.T)

    return choice


@pytest.mark.parametrize(
    ("seeds", "charts", "values", "rows", "seed_noise", "row_noise", "run_noise", "repeats"),
    [
        pytest.param(2, 1, 6, 1000, 0.2, 0.0, 0.0, 1, id="seeds alone"),
        pytest.param(2, 1, 1, 1000, 0.2, 0.0, 0.0, 1, id="one comparison"),
        pytest.param(5, 1, 6, 400, 0.0, 0.4, 0.0, 1, id="rows alone"),
        pytest.param(2, 1, 6, 40, 0.0, 0.4, 0.0, 1, id="few rows"),
        pytest.param(2, 1, 6, 100, 0.0, 0.4, 0.0, 5, id="repeated rows"),
        pytest.param(2, 1, 6, 400, 0.05, 0.2, 0.3, 1, id="all kinds"),
        pytest.param(3, 8, 4, 400, 0.1, 0.1, 0.1, 1, id="a whole page"),
    ],
)
def test_on_pure_noise_at_most_one_page_in_twenty_flags_a_value(
    seeds, charts, values, rows, seed_noise, row_noise, run_noise, repeats
):
    random, alarms = np.random.default_rng(0), 0
    for _ in range(PAGES):
        choice = simulated(random, seeds, rows, seed_noise, row_noise, run_noise, repeats=repeats)
        baseline = choice()
        actual = [gaps(baseline, [choice() for _ in range(values)], charts * values) for _ in range(charts)]
        alarms += any(gap.is_significant for chart in actual for gap in chart)
    assert alarms / PAGES <= FALSE_ALARM_RATE


@pytest.mark.slow
@pytest.mark.parametrize("is_baseline", [False, True])
@pytest.mark.parametrize(
    ("seeds", "times", "stated_rate"), [(2, 1, 1 / 20), (2, 4, 1 / 8), (3, 4, 1 / 12), (5, 4, 1 / 20)]
)
def test_the_manuals_rates_hold_when_one_choice_varies_more_between_seeds(seeds, times, stated_rate, is_baseline):
    random, pages, alarms = np.random.default_rng(0), 2000, 0
    spreads = np.roll([times, 1, 1, 1, 1, 1, 1], 0 if is_baseline else 1)
    for _ in range(pages):
        # With no noise from the rows to widen the margins, this is the worst case.
        baseline, *variants = (
            Scores(random.normal(80, deviation, seeds), np.zeros((seeds, 50))) for deviation in spreads
        )
        alarms += any(gap.is_significant for gap in gaps(baseline, variants, len(variants)))
    assert alarms / pages <= stated_rate


def test_a_real_loss_of_six_points_is_found_with_two_seeds():
    random, actual = np.random.default_rng(0), []
    for _ in range(100):
        choice = simulated(random, 2, 1000, 0.01, 0.15, 0.2)
        actual.append(gaps(choice(), [choice(gain=-0.2), *(choice() for _ in range(5))], 6)[0])
    assert np.mean([gap.size for gap in actual]) == pytest.approx(-6, abs=0.5)
    assert np.mean([gap.is_significant for gap in actual]) > 0.9


@pytest.fixture
def sweep(convlet):
    """Run the command with two seeds, and return its exit status, its messages and the page's text."""
    Path("a.csv").write_text(delimited([("text", "label"), *zip(*reviews(600), strict=True)]))

    def run(*options):
        status, _, messages = convlet("sweep", "a.csv", "--report", "s.html", "--seeds", 2, *options)
        page = Path("s.html").read_text("utf-8") if Path("s.html").exists() else ""
        return status, messages, " ".join(re.sub("<[^>]*>", " ", page).split())

    return run


def test_one_word_windows_are_called_worse_where_word_order_matters(sweep):
    _, _, page = sweep("--model", "kim-rand", "--only", "width", *SMALL, "--set", "epochs=30", "--set", "preset=paper")
    assert re.search(r"The baseline has widths=3,4,5\. Worse: 1 \(-\d+\.\d\)", page)
    assert "Better:" not in page
    assert "all 6 comparisons" in page


def test_a_model_is_swept_over_the_settings_that_it_has(sweep):
    status, messages, page = sweep("--model", "ngrams", "--only", "vectors", "width", "norm", "--set", "epochs=1")
    assert status == 0
    assert "cannot vary vectors, width" in messages
    assert ("Norm cap" in page, "Word vectors" in page) == (True, False)


@pytest.mark.parametrize("only", ["vectors", "width", "pooling"])
def test_a_sweep_with_nothing_to_vary_is_refused_before_training(sweep, monkeypatch, only):
    forbid_training(monkeypatch)
    status, messages, page = sweep("--model", "ngrams", "--only", only)
    assert (status, page) == (2, "")
    assert f"cannot vary {only}. Give --only some of dropout, norm" in messages


def test_values_that_fail_to_train_are_named(sweep, monkeypatch):
    def diverging(dataset, config, monitor):
        if config.settings.get("vectors") == "random":
            raise TrainingError("Training diverged.")
        return fit(dataset, config, monitor)

    # The default vectors have fewer dimensions than these.
    _, messages, page = sweep("--model", "bow", "--only", "vectors", "--set", "dimensions=512", "--set", "epochs=1")
    assert "dimensions is 512" in messages
    assert "Training failed for default (2 of 2 runs)" in page
    monkeypatch.setattr("convlet.analysis.sweep.fit", diverging)
    _, _, page = sweep("--model", "deep-bow", "--only", "vectors", "--set", "epochs=1")
    assert "Training failed for random (2 of 2 runs)" in page


@pytest.mark.parametrize("model", NETWORKS)
def test_every_model_has_something_to_sweep(model):
    dataset, config = dataset_and_config(*reviews(100), model)
    assert {"dropout", "norm"}.isdisjoint(Sweep(dataset, config, list(FACTORS), 2).skipped)
