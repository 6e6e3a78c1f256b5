import re

import pytest
from conftest import ROOT

from convlet.cli.jobs import parse_setting
from convlet.networks import NETWORKS
from convlet.networks.recipe import SETTINGS, adaptive_recipe, checked_settings


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_python_example_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(re.search(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)[1], names)
    assert names["model"].predict(["My parcel is late"])[0] == "delivery"


@pytest.mark.parametrize(("page", "result"), [("tasks", "similarity"), ("relations", "triple"), ("trust", "reasons")])
def test_the_examples_that_check_themselves_run(page, result):
    names = {}
    exec(re.search(r"```python\n(.*?)```", (ROOT / f"docs/{page}.md").read_text("utf-8"), re.DOTALL)[1], names)
    assert len(names[result])


SETTINGS_PAGE = (ROOT / "docs/settings.md").read_text("utf-8")


def test_every_setting_is_in_the_manual():
    pages = SETTINGS_PAGE + (ROOT / "docs/relations.md").read_text("utf-8")
    assert [name for name in SETTINGS if f"\n| `{name}` |" not in pages] == []


@pytest.mark.parametrize("model", NETWORKS)
def test_the_manual_has_each_models_defaults(model):
    rows = [line for line in SETTINGS_PAGE.splitlines() if re.match(rf"\|[^|]*`{model}`.*(=|random)", line)]
    stated = dict(map(parse_setting, re.findall(r"`(\w+=[^`]+)`", "".join(rows))))
    vectors, dimensions = re.search(r"`(default|random)`, (\d+)", "".join(rows)).groups()
    stated = checked_settings(stated | {"vectors": vectors, "dimensions": int(dimensions)})
    assert adaptive_recipe(10_000, **stated) == NETWORKS[model].defaults(10_000)
