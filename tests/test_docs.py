import re

from conftest import ROOT

from convlet.networks.recipe import SETTINGS


def test_the_python_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text("utf-8"), re.DOTALL)[1], {})
    assert (tmp_path / "tickets.convlet").exists()


def test_every_setting_is_in_the_manual():
    manual = (ROOT / "docs/models.md").read_text("utf-8")
    assert [name for name in SETTINGS if f"| `{name}` |" not in manual] == []
