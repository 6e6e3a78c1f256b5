"""Importing a package that only an extra brings."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

from convlet.errors import SettingError


def needed(module: str, extra: str, purpose: str) -> Any:
    if find_spec(module) is None:
        raise SettingError(f"{purpose} needs {module}. Install convlet with its extra: pip install '.[{extra}]'")
    return import_module(module)
