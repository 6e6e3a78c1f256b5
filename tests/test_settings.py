"""Every setting that `info` prints can be given back to `--set`."""

from dataclasses import asdict
from pathlib import Path

import pytest

from convlet import SettingError
from convlet.cli.training_options import parse_setting
from convlet.model import Model
from convlet.networks import NETWORKS, RELATION_NETWORKS, recipe_for, settings_of
from convlet.networks.settings import checked_settings
from convlet.support.messages import as_typed
from convlet.training import TrainingConfig

FIXTURES = Path(__file__).parent / "fixtures"
MODELS = [
    *((name, kind) for name in NETWORKS for kind in ("text", "pair")),
    *((name, "relation") for name in RELATION_NETWORKS),
]


@pytest.mark.parametrize(("model", "kind"), MODELS)
def test_a_models_defaults_are_accepted_as_they_are_printed(model, kind):
    recipe = recipe_for(model, kind, 1000, {})
    printed = [f"{name}={as_typed(asdict(recipe)[name])}" for name in settings_of(model, kind)]
    assert recipe_for(model, kind, 1000, checked_settings(dict(map(parse_setting, printed)))) == recipe


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*.convlet")), ids=lambda path: path.stem)
def test_what_info_prints_is_accepted_for_a_warm_start_from_that_model(convlet, path):
    line = next(line for line in convlet("info", path)[1].splitlines() if line.startswith("settings"))
    settings, initial = dict(map(parse_setting, line.split()[1:])), Model.load(path)
    config = TrainingConfig.checked(initial.architecture, initial.inputs.kind, settings, initial_model=initial)
    recipe, kept = asdict(config.recipe(1000)), asdict(initial.network.recipe)
    assert {name: as_typed(recipe[name]) for name in settings} == {name: as_typed(kept[name]) for name in settings}


def test_bags_none_trains_the_model_that_has_no_bags(convlet):
    rows = [
        f"the <e1>fire {row}</e1> {verb} the <e2>smoke</e2>,{verb}" for row in range(20) for verb in ("made", "hid")
    ]
    Path("a.csv").write_text("\n".join(["text,label", *rows]))
    train = "train", "a.csv", "--vectors", "random", "--set", "dimensions=8", "--set", "epochs=1"
    assert convlet(*train, "-o", "plain")[0] == convlet(*train, "-o", "none", "--set", "bags=none")[0] == 0
    assert Model.load(Path("none")).network.recipe == Model.load(Path("plain")).network.recipe
    assert convlet(*train, "-o", "bagged", "--set", "bags=one")[0] == 0
    with pytest.raises(SettingError, match="bags='one', and that cannot change"):
        TrainingConfig.checked("auto", "relation", {"bags": "none"}, initial_model=Model.load(Path("bagged")))


def test_millions_of_rows_get_one_plain_epoch():
    small, large = (recipe_for("auto", "text", rows, {}) for rows in (1_000_000, 5_000_000))
    assert (small.epochs, small.adversarial, large.epochs, large.adversarial) == (3, 0.2, 1, 0)


@pytest.mark.parametrize(
    ("model", "kind", "optimiser"),
    [
        ("kim-rand", "text", "adadelta"),
        ("kim-multichannel", "text", "adadelta"),
        ("dcnn", "text", "adagrad"),
        ("rcnn", "text", "sgd"),
        ("zeng", "relation", "sgd"),
        ("pcnn", "relation", "adadelta"),
    ],
)
def test_the_papers_recipe_is_one_setting_away_and_has_the_same_architecture(model, kind, optimiser):
    tuned, paper = (recipe_for(model, kind, 1000, settings) for settings in ({}, {"preset": "paper"}))
    assert (tuned.preset, tuned.optimiser, paper.optimiser, paper.adversarial) == ("tuned", "adam", optimiser, 0)
    architecture = "widths", "maps", "k", "hidden", "context", "activation", "pooling", "convolution", "features"
    assert [getattr(tuned, name) for name in architecture] == [getattr(paper, name) for name in architecture]
    assert recipe_for(model, kind, 1000, {"preset": "paper", "epochs": 3}).epochs == 3


def test_only_published_networks_have_a_preset():
    assert "preset" not in settings_of("auto", "text") + settings_of("auto", "relation")
