import csv
import io
import os
import pickle
import random
import shutil
import sys
import tempfile
from functools import cache, partial
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import settings

from convlet import TextClassifier
from convlet.cli import main
from convlet.networks import NETWORKS
from convlet.support.files import atomic_write
from convlet.training import Dataset, TrainingConfig
from convlet.training.prepare import prepare

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=150, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parent.parent
_MODELS = "CONVLET_TEST_MODELS"
CONVLET = sys.executable, "-m", "convlet"
SMALL = "--vectors", "random", "--set", "dimensions=16", "--set", "maps=8"
GOOD = ["good", "great", "lovely", "superb", "fine", "wonderful"]
BAD = ["bad", "awful", "dreadful", "poor", "boring", "terrible"]
THINGS = ["film", "meal", "hotel", "book", "phone", "trip", "show", "room", "service", "song"]


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests that are marked slow")


def pytest_configure(config):
    if not hasattr(config, "workerinput"):  # The workers inherit the variable.
        os.environ[_MODELS] = folder = tempfile.mkdtemp()
        config.add_cleanup(partial(shutil.rmtree, folder))


def trained_once(train):
    """Like `cache`, but for all the workers of a run, which would otherwise each train the same models."""

    @cache
    def model(*arguments, **options):
        path = Path(os.environ[_MODELS], f"{train.__module__} {arguments} {options}")
        if path.exists():
            return pickle.loads(path.read_bytes())
        result = train(*arguments, **options)
        with atomic_write(path) as file:
            pickle.dump(result, file)
        return result

    return model


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not item.config.getoption("--slow"):
        pytest.skip("slow: add --slow")


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


# For a test that trains each network anew: the others are like one of these, and run with --slow.
NETWORK_CASES = [name if name in ("auto", "dcnn", "rcnn", "bow", "recursive") else slow(name) for name in NETWORKS]


def reviews(rows, seed=0):
    """Balanced rows in which "not" turns the label over, so that word order matters."""
    chance, texts, labels = random.Random(seed), [], []
    for row in range(rows):
        positive, negated = row % 2 == 0, chance.random() < 0.3
        quality = chance.choice(GOOD if positive != negated else BAD)
        opening = chance.choice(["the", "this", "our", "i think that the", "honestly , my"])
        texts.append(f"{opening} {chance.choice(THINGS)} was {'not ' * negated}{quality}")
        labels.append("pos" if positive else "neg")
    return texts, labels


def tickets(part):
    with (ROOT / f"examples/tickets-{part}.csv").open(newline="") as file:
        return tuple(map(list, zip(*list(csv.reader(file))[1:], strict=True)))


def quick(**parameters):
    """A small classifier, for tests that are not about accuracy."""
    small = {"vectors": "random", "dimensions": 16, "maps": 8, "random_state": 0}
    return TextClassifier(**small | parameters)


def dataset_and_config(rows, labels, model="auto", kind="text", settings=None, **options):
    config = TrainingConfig.checked(model, kind, settings or {}, **{"n_jobs": 1} | options)
    return Dataset.checked(config, rows, labels), config


def training_set(dataset, config):
    return prepare(dataset, config, None, np.random.default_rng(0), print).training_set


def forbid_training(monkeypatch):
    monkeypatch.setattr("convlet.training.loop.trainer.Trainer.step", lambda *_: pytest.fail("It trained."))


def delimited(rows, separator=",", ending="\n", **options):
    out = io.StringIO()
    csv.writer(out, delimiter=separator, lineterminator=ending, **options).writerows(rows)
    return out.getvalue()


def table(text, separator=","):
    return list(csv.reader(io.StringIO(text, newline=""), delimiter=separator))


def skipping_folds():
    """The models of the folds only calibrate, and take two thirds of a small fit."""
    return mock.patch("convlet.training.cross_validation.MAX_ROWS", 0)


@pytest.fixture(scope="module")
def without_folds():
    with skipping_folds():
        yield


@trained_once
def trained(name, seed=0):
    with skipping_folds():
        return TextClassifier(name, random_state=seed).fit(*reviews(600))


@pytest.fixture(autouse=True)
def _own_cache(monkeypatch, tmp_path_factory):
    monkeypatch.setattr("platformdirs.user_cache_path", cache(lambda *_, **__: tmp_path_factory.mktemp("cache")))


@pytest.fixture(params=list(NETWORKS))
def any_model(request):
    return trained(request.param)


@pytest.fixture
def auto():
    return trained("auto")


@pytest.fixture(scope="session")
def ticket_model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "tickets.convlet"
    TextClassifier(random_state=0).fit(*tickets("train")).save(path)
    return path


@pytest.fixture
def convlet(capsys, monkeypatch, tmp_path):
    """Run the command line in `tmp_path`, and return its exit status, output and messages."""
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: (main(list(map(str, arguments))), *capsys.readouterr())


@pytest.fixture(scope="module")
def spark():
    sql = pytest.importorskip("pyspark.sql")
    if not shutil.which("java"):
        pytest.skip("needs Java")
    settings = {"spark.ui.enabled": False, "spark.sql.execution.arrow.maxRecordsPerBatch": 7}
    settings |= {"spark.driver.host": "127.0.0.1", "spark.driver.bindAddress": "127.0.0.1"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        with sql.SparkSession.builder.master("local[1]").config(map=settings).getOrCreate() as session:
            yield session


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium")
    quiet = "--disable-gpu --disable-quic --disable-background-networking --disable-component-update --disable-sync"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=quiet.split())


@pytest.fixture
def public_data():
    folder = Path(os.environ.get("CONVLET_DATA", ROOT.parent / "shared/data"))
    if not folder.is_dir():
        pytest.skip("needs the public data sets: set CONVLET_DATA to their folder")
    return folder
