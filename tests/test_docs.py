import re

import pytest
from conftest import ROOT

from convlet.networks.recipe import SETTINGS


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_python_example_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(re.search(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)[1], names)
    assert names["model"].predict(["My parcel is late"])[0] == "delivery"


def test_every_setting_is_in_the_manual():
    manual = (ROOT / "docs/models.md").read_text("utf-8")
    assert [name for name in SETTINGS if f"| `{name}` |" not in manual] == []
