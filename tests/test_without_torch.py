"""The main job needs no PyTorch, and any other names the extra that brings it."""

import subprocess
import sys

import pytest
from conftest import ROOT, reviews

from convlet import PairClassifier, RelationClassifier, SettingError, TextClassifier, TrainingError

SCRIPT = """
import sys
from convlet import TextClassifier
from convlet.cli import main

data, quick = sys.argv[1], ["--set", "epochs=2"]
for command in (
    ["train", data, "-o", "first", "--set", "activation=tanh", "--set", "input_dropout=0.1", *quick],
    ["train", data, "-o", "second", "--from", "first", *quick],
    ["audit", data, "-o", "audit.csv", "--folds", "2", *quick],
    ["compress", "second", "-o", "small", "--size", "8MB"],
):
    assert main(command) == 0
TextClassifier(epochs=2).fit(["good", "bad", "fine"], [["a"], ["b"], []]).explain(["good"])
assert "torch" not in sys.modules
"""


def test_training_auditing_and_a_warm_start_never_import_torch(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    command = sys.executable, "-c", SCRIPT, ROOT / "examples/tickets-train.csv"
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("estimator", "rows", "reason"),
    [
        (TextClassifier("dcnn"), ["a", "b"], "the model 'dcnn'"),
        (TextClassifier(pooling="average"), ["a", "b"], "with another convolution or pooling"),
        (TextClassifier(device="cuda"), ["a", "b"], "on 'cuda'"),
        (PairClassifier(), [("a", "b")] * 2, "on pairs"),
        (RelationClassifier(), ["<e1>a</e1> <e2>b</e2>"] * 2, "on relations"),
    ],
)
def test_what_needs_torch_names_the_extra(monkeypatch, estimator, rows, reason):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(TrainingError, match=rf"Training {reason} needs PyTorch.*\.\[train\]"):
        estimator.fit(rows, ["x", "y"])


def test_a_teacher_and_a_torch_module_name_their_extras(monkeypatch, auto):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(SettingError, match=r"\.\[teacher\]"):
        TextClassifier(teacher="some/model").fit(*reviews(20))
    with pytest.raises(SettingError, match=r"\.\[train\]"):
        auto.to_torch()
