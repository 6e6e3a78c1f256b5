"""Several processes on loopback: training under torchrun, and tuning through one database."""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from conftest import CONVLET, SMALL, delimited, reviews, slow

from convlet import SettingError, TextClassifier, load
from convlet.training.loop.distributed import process_group

TORCHRUN = sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"
TWO = *TORCHRUN, "--nproc-per-node", "2"
LOOPBACK = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's loopback and /proc")


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", LOOPBACK.setdefault("XDG_CACHE_HOME", str(tmp_path)))
    Path("a.csv").write_text(delimited([("text", "label"), *zip(*reviews(401), strict=True)]))
    return "a.csv", *SMALL, "--threads", "1"


def run(*words):
    done = subprocess.run(words, capture_output=True, text=True, env=LOOPBACK, timeout=240)
    assert done.returncode == 0, done.stderr
    return done.stderr


@linux_only
@pytest.mark.parametrize(
    "device",
    [
        "cpu",
        slow("torch-cpu"),
        pytest.param("cuda", marks=pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")),
    ],
)
def test_two_processes_learn_what_one_does(convlet, data, device):
    # Without chance or int8 products, they differ only in the order of their sums. 321 rows leave a last batch of one.
    settings = "dropout=0", "adversarial=0", "dimensions=8", "max_words=25", "batch_size=40", "validation_fraction=0"
    settings += "optimiser=sgd", "learning_rate=0.3", "epochs=4"
    words = "train", *data, "--device", device, *(word for setting in settings for word in ("--set", setting))
    convlet(*words, "-o", "one")
    messages = run(*TWO, "-m", "convlet", *words, "-o", "two")
    assert messages.count("Saved two") == messages.count("401 rows") == 1
    one, two = (load(name).model_.weights.dense["output.weight"] for name in ("one", "two"))
    np.testing.assert_allclose(two, one, atol=(1e-4 if device == "cpu" else 0.03) * abs(one).max())


def worker(agent, rank):
    for child in Path(f"/proc/{agent}/task/{agent}/children").read_text().split():
        if f"\0RANK={rank}\0".encode() in b"\0" + Path(f"/proc/{child}/environ").read_bytes():
            return int(child)
    raise LookupError


@linux_only
@pytest.mark.slow
def test_training_resumes_after_a_worker_dies(data):
    words = "-m", "convlet", "train", *data, "-o", "two", "--set", "epochs=100", "--set", "stopping=best"
    words += "--dev", "a.csv"  # Otherwise the folds would take most of the time.
    command, messages = [*TWO, "--max-restarts", "1", *words, "--checkpoints", "kept"], ""
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=LOOPBACK) as agent:
        try:
            while "25%" not in messages:
                messages += agent.stderr.readline() or pytest.fail(messages)
            os.kill(worker(agent.pid, rank=1), signal.SIGKILL)
            messages += agent.communicate(timeout=240)[1]
        finally:
            agent.terminate()
    assert agent.returncode == 0, messages
    assert (resumed := re.search(r"Resuming from the checkpoint at (\d+)%", messages)), messages
    assert int(resumed[1]) >= 25
    assert load("two").score(*reviews(300, seed=1)) > 0.95
    assert not list(Path("kept").iterdir())


@linux_only
@pytest.mark.slow
def test_processes_with_different_rows_are_refused(data):
    Path("1.csv").write_text(Path("a.csv").read_text().replace("good", "nice"))
    Path("a.csv").rename("0.csv")
    command = *TWO, "--no-python", "sh", "-c", 'exec "$0" -m convlet train $RANK.csv -o m --vectors random'
    done = subprocess.run([*command, sys.executable], capture_output=True, text=True, env=LOOPBACK, timeout=240)
    assert done.returncode
    assert "Process 1 has other rows or settings" in done.stderr
    assert not Path("m").exists()


@pytest.mark.slow
def test_two_workers_share_one_study(data):
    optuna = pytest.importorskip("optuna")
    TextClassifier(vectors="random", dimensions=16, maps=8).fit(*reviews(200))  # Compiles the kernels.
    command = *CONVLET, "tune", *data, "--minutes", "0.35", "--storage", "sqlite:///trials.db"
    started = time.monotonic()
    workers = [subprocess.Popen([*command, "-o", name], stderr=subprocess.PIPE, text=True) for name in "ab"]
    messages = [process.communicate(timeout=240)[1] for process in workers]
    assert [process.returncode for process in workers] == [0, 0], messages
    first, second = (set(re.findall(r"^Trial (\d+):", process, re.MULTILINE)) for process in messages)
    assert first, time.monotonic() - started
    assert second
    assert first.isdisjoint(second)
    (name,) = optuna.get_all_study_names("sqlite:///trials.db")
    trials = optuna.load_study(study_name=name, storage="sqlite:///trials.db").trials
    assert {str(trial.number + 1) for trial in trials if trial.state.name == "COMPLETE"} == first | second
    assert load("a").model_.record.tuning["trials"] > len(first)


def test_a_storage_that_cannot_work_is_refused_and_its_password_is_not_shown(convlet, data):
    pytest.importorskip("optuna")
    before = Path("a.csv").read_bytes()
    status, _, messages = convlet("tune", *data, "-o", "m", "--minutes", 1, "--storage", "nosuch://me:hunter2@/x")
    assert (status, "Cannot keep the trials" in messages, "hunter2" in messages) == (2, True, False)
    status, _, messages = convlet("tune", *data, "-o", "m", "--minutes", 1, "--storage", "a.csv")
    assert (status, "other than trials" in messages, Path("a.csv").read_bytes()) == (2, True, before)
    with pytest.raises(SettingError, match="Set random_state"):
        TextClassifier().tune(*reviews(200), minutes=1, storage="trials.log")


@pytest.fixture
def two_gpus(monkeypatch):
    """Stand in for rank 1 of two under torchrun, on a machine with two GPUs. It gives the calls that were made."""
    calls = []
    for name, value in {
        "TORCHELASTIC_RUN_ID": "x",
        "WORLD_SIZE": "2",
        "LOCAL_RANK": "1",
        "LOCAL_WORLD_SIZE": "2",
    }.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "set_device", calls.append)
    monkeypatch.setattr(torch.distributed, "rendezvous", lambda *_, **__: iter([(torch.distributed.HashStore(), 1, 2)]))
    monkeypatch.setattr(torch.distributed, "init_process_group", lambda backend, *_: calls.append(backend))
    monkeypatch.setattr(torch.distributed, "destroy_process_group", lambda: None)
    return calls


def test_each_rank_takes_its_own_gpu_before_it_joins(two_gpus):
    with process_group("cuda") as group:
        assert (two_gpus, group.rank) == (["cuda:1", "cpu:gloo,cuda:nccl"], 1)


@pytest.mark.parametrize(
    ("device", "gpus", "message"), [("cuda:1", 2, "all 2 processes on one"), ("cuda", 1, "no GPU 1")]
)
def test_a_device_that_cannot_work_is_refused_before_joining(two_gpus, monkeypatch, device, gpus, message):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    with pytest.raises(SettingError, match=message), process_group(device):
        pass
    assert two_gpus == []


def test_no_gpu_work_is_queued_behind_an_unfinished_collective(two_gpus, monkeypatch):
    """NCCL's `wait` returns at once and blocks the stream, on which a checkpoint's copy would then hang."""
    polls = iter([False, False, True])
    work = SimpleNamespace(
        is_completed=lambda: two_gpus.append("poll") or next(polls), wait=lambda: two_gpus.append("wait")
    )
    monkeypatch.setattr(torch, "as_tensor", lambda values: values)
    monkeypatch.setattr(torch.distributed, "all_reduce", lambda tensor, async_op: async_op and work)
    with process_group("cuda") as group:
        group.all_reduce(SimpleNamespace(is_cuda=True))
    assert two_gpus[2:] == ["poll", "poll", "poll", "wait"]
