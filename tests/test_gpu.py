"""The GPU's back end, which runs on the CPU too. The tests with `cuda` need a GPU."""

import weakref

import numpy as np
import pytest
import torch
from conftest import dataset_and_config, quick, reviews, slow, tickets
from torch.utils._python_dispatch import TorchDispatchMode

from convlet import PairRegressor, RelationClassifier, SettingError, TextClassifier, TrainingError, load
from convlet.networks import NETWORKS
from convlet.support.collector import collector_paused
from convlet.training import Checkpoint, Monitor, fit
from convlet.training.loop.gpu import trainer
from convlet.training.loop.trainer import Trainer

pytestmark = pytest.mark.usefixtures("without_folds")

NEEDS_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
DEVICES = "torch-cpu", pytest.param("cuda", marks=NEEDS_GPU)
EXACT = {"dropout": 0, "epochs": 3, "batch_size": 16, "validation_fraction": 0, "random_state": 0, "n_jobs": 1}
EXACT |= {"input_dropout": 0}
# Adam would blow up the rounding noise in a gradient that should be 0.
PLAIN = EXACT | {"optimiser": "sgd", "learning_rate": 0.05}
SMALL = {"vectors": "random", "dimensions": 8}
TEXTS, LABELS = [*tickets("train")[0][:39], ""], tickets("train")[1][:40]  # Each has under 32 tokens.
MENTIONS = [f"<e1>{text.split()[0]}</e1> {text} <e2>w{row % 7}</e2>" for row, text in enumerate(reviews(40)[0])]
CASES = {
    **{name: (TextClassifier(name, **SMALL), TEXTS, LABELS) for name in NETWORKS if name not in ("recursive", "rntn")},
    "rare words": (TextClassifier("kim-multichannel", max_words=30, maps=4), TEXTS, LABELS),
    "frozen and moved": (TextClassifier(word_rate=0, maps=4, **SMALL), TEXTS, LABELS),
    "p-norm": (TextClassifier("kim-rand", pooling="p-norm", maps=4, max_norm=0.1, **SMALL), TEXTS, LABELS),
    "several labels": (quick(), TEXTS, [[label, "x"][: row % 3] for row, label in enumerate(LABELS)]),
    "weights": (quick(class_weight={"billing": 5}), TEXTS, LABELS),
    "pairs": (PairRegressor(maps=4, **SMALL), list(zip(TEXTS, TEXTS[::-1], strict=True)), np.arange(40) / 9),
    "relations": (RelationClassifier(maps=4, **SMALL), MENTIONS, LABELS),
    "zeng": (RelationClassifier("zeng", features=["L1", "L3", "WF", "PF"], maps=4, **SMALL), MENTIONS, LABELS),
    **{
        bags: (RelationClassifier("pcnn", bags=bags, maps=4, **SMALL), MENTIONS, reviews(40)[1])
        for bags in ("one", "average", "attention")
    },
}


@pytest.fixture
def weights_after(monkeypatch):
    """Both back ends in float32, on the same batches."""
    monkeypatch.setattr("convlet.ops.torch.autograd.processor_has", lambda feature: False)
    monkeypatch.setattr("convlet.ops.fused.primitives.uses_int8", lambda dimensions: False)
    monkeypatch.setattr(trainer, "has_bfloat16", lambda device: False)
    monkeypatch.setattr(trainer.GpuTrainer, "batches", Trainer.batches)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)

    def train(case, device, **settings):
        model, rows, labels = CASES[case]
        return model.set_params(device=device, **settings).fit(rows, labels).model_.weights.to_floats()

    return train


def assert_alike(actual, expected, tolerance=2e-5):
    for name, array in expected.items():
        rounding = abs(array).max() / 120 if name.endswith("words") else 0  # They are kept in int8.
        np.testing.assert_allclose(actual[name], array, atol=tolerance + rounding, err_msg=name)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("case", CASES)
def test_it_learns_what_the_kernels_do(weights_after, case, device):
    assert_alike(weights_after(case, device, **PLAIN), weights_after(case, "cpu", **PLAIN))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("optimiser", "rate"), [("adam", 0.01), ("adadelta", 1), ("adagrad", 0.02), ("sgd", 0.1)])
def test_each_optimiser_moves_as_on_the_cpu(weights_after, optimiser, rate, device):
    settings = EXACT | {"optimiser": optimiser, "learning_rate": rate, "l2": 0.01, "weight_decay": 0.3}
    settings["random_state"] = 3  # With some seeds a gradient nearly cancels, and Adam blows up its rounding noise.
    assert_alike(weights_after("nbow", device, **settings), weights_after("nbow", "cpu", **settings), 2e-4)
    CASES["nbow"][0].set_params(l2=None, weight_decay=None)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("case", ["auto", "pairs", "attention"])
def test_a_batch_too_large_for_one_pass_learns_the_same(weights_after, monkeypatch, case, device):
    monkeypatch.setattr(trainer, "_MAX_TOKENS", 150)
    assert_alike(weights_after(case, device, **PLAIN), weights_after(case, "cpu", **PLAIN))


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        shown = torch.utils._pytree.tree_map_only(torch.Tensor, lambda tensor: tensor.shape, (args, kwargs))
        self.calls.append(f"{function} {shown}")
        return function(*args, **kwargs or {})


@pytest.mark.parametrize("case", [case for case in CASES if case not in ("one", "average", "attention")])
def test_a_usual_step_is_fit_for_a_cuda_graph(monkeypatch, case):
    """Every step makes the same calls with the same shapes and numbers, and none reads a value or sends one."""
    steps, fixed_step = [], trainer.GpuTrainer._fixed_step

    def recorded(self, width):
        with Recorder() as recorder:
            fixed_step(self, width)
        steps.append([call for call in recorder.calls if "adam" not in call])  # On a GPU its rate stays a tensor.

    monkeypatch.setattr(trainer.GpuTrainer, "_fixed_step", recorded)
    monkeypatch.setattr("convlet.training.loop.gpu.optimiser.adam", lambda *_, **__: None)
    model, rows, labels = CASES[case]
    type(model)(
        **model.get_params() | EXACT | {"device": "torch-cpu", "optimiser": None, "epochs": 1, "dropout": 0.5}
    ).fit(rows, labels)
    assert len(steps) == 3
    assert steps[0] == steps[1] == steps[2]
    assert not [call for call in steps[0] if any(name in call for name in ("local_scalar", "nonzero", "lift_fresh"))]


def test_an_epoch_has_every_row_once_in_batches_of_one_width(monkeypatch):
    seen = []
    monkeypatch.setattr(Trainer, "step", lambda self, rows, rate: seen.append(rows))
    texts = [" ".join(["word"] * (5, 50, 500)[row % 3]) for row in range(96)]
    quick(device="torch-cpu", **EXACT | {"epochs": 1}).fit(texts, [0, 1] * 48)
    assert sorted(np.concatenate(seen)) == list(range(96))
    assert [len(set(rows % 3)) for rows in seen] == [1] * 6


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", ["auto", "dcnn", *map(slow, ["kim-non-static", "rcnn", "lstm"])])
def test_its_model_is_accurate_and_opens_anywhere(tmp_path, name, device):
    state, texts = torch.random.get_rng_state(), reviews(400)
    model = TextClassifier(name, device=device, random_state=0, epochs=8).fit(*texts)
    assert torch.equal(torch.random.get_rng_state(), state)
    model.save(tmp_path / "model")
    assert load(tmp_path / "model").device == "cpu"
    assert load(tmp_path / "model").score(*reviews(300, seed=1)) > 0.9


@pytest.mark.parametrize("device", DEVICES)
def test_it_calibrates_out_of_fold(monkeypatch, device):
    monkeypatch.setattr("convlet.training.cross_validation.MAX_ROWS", 3000)
    model = quick(device=device, epochs=5, learning_rate=0.02).fit(*reviews(300))
    assert model.model_.calibration.points[-1, 2] > 100
    assert np.not_equal(model.predict(reviews(100, seed=1)[0], precision=0.8), None).mean() > 0.5


@pytest.mark.parametrize("device", DEVICES)
def test_it_resumes_from_a_checkpoint(tmp_path, device):
    settings = SMALL | {"maps": 8, "epochs": 6, "dropout": 0.5, "learning_rate": 0.05, "batch_size": 32}
    dataset, config = dataset_and_config(*reviews(160), settings=settings, validation_fraction=0.2, device=device)
    first, said = Checkpoint(tmp_path, print), []
    whole = fit(dataset, config, Monitor(lambda done: 0.3 < done < 0.4 and first._save(), print, first))
    resumed = fit(dataset, config, Monitor(checkpoint=Checkpoint(tmp_path, said.append)))
    assert "Resuming" in said[0]
    tolerance = 0.1 if device == "cuda" else 0  # A GPU adds in no fixed order.
    np.testing.assert_allclose(
        resumed.weights.dense["output.weight"], whole.weights.dense["output.weight"], atol=tolerance
    )


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("with_checkpoints", [False, True])
def test_a_finished_run_frees_its_trainers_without_the_collector(tmp_path, monkeypatch, device, with_checkpoints):
    trainers, start = weakref.WeakSet(), trainer.GpuTrainer.__init__
    monkeypatch.setattr(trainer.GpuTrainer, "__init__", lambda self, *how: (trainers.add(self), start(self, *how))[1])
    quick(device=device, epochs=1).fit(*reviews(50))  # Whatever is imported on first use may keep its caller's frame.
    trainers.clear()
    with collector_paused():
        quick(device=device, epochs=4).fit(*reviews(200), checkpoints=tmp_path if with_checkpoints else None)
        assert not trainers


@pytest.mark.parametrize("device", DEVICES)
def test_a_lack_of_memory_gets_a_message(monkeypatch, device):
    def exhaust(*_):
        if device == "cuda":
            torch.empty(2**40, device=device)
        raise torch.OutOfMemoryError

    monkeypatch.setattr(trainer.GpuTrainer, "_step_on", exhaust)
    with pytest.raises(TrainingError, match=r"ran out of memory.*batch_size"):
        quick(device=device).fit(*reviews(50))


@pytest.mark.parametrize("device", DEVICES)
def test_a_diverged_run_returns_no_model(monkeypatch, device):
    monkeypatch.setattr(trainer, "ADVERSARIAL_WEIGHT", np.nan)
    with pytest.raises(TrainingError, match="diverged"):
        quick(device=device, epochs=1).fit(*reviews(50))


def test_an_absent_gpu_and_a_tree_network_are_refused(convlet, tmp_path):
    with pytest.raises(SettingError, match=r"'cuda:99', but .*(without CUDA|no GPU).*train on 'cpu'"):
        quick(device="cuda:99").fit(*reviews(10))
    with pytest.raises(SettingError, match="trains only on 'cpu'"):
        TextClassifier("rntn", device="cuda").fit(*reviews(10))
    (tmp_path / "a.csv").write_text("text,label\ngood,p\nbad,n\n")
    status, _, messages = convlet("train", "a.csv", "-o", "model", "--device", "cuda:99")
    assert (status, "Error: The device is 'cuda:99'" in messages) == (2, True)
