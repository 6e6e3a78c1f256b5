"""Optional dependencies are imported only when they are used."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

from convlet.errors import SettingError


def import_extra(module: str, extra: str, purpose: str) -> Any:
    """Import a module, or raise an error that names the extra which installs it."""
    if find_spec(module) is None:
        raise SettingError(f"{purpose} needs {module}. Install convlet with its extra: pip install '.[{extra}]'")
    return import_module(module)
