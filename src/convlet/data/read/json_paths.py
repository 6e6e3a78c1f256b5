"""Dotted paths into nested JSON, such as `data.text` and `messages.0.body`."""

from collections.abc import Iterator
from typing import Any

from convlet.data.read.names import normalise_name
from convlet.data.table import ABSENT

_SEARCHED_DEPTH, _SEARCHED_KEYS = 4, 100


def value_at(value: Any, path: str) -> Any:
    """Follow the path, in any letter case. A key that is applied to a list is applied to each of its items."""
    if type(value) is dict and path in value:  # A key may have dots of its own.
        return value[path]
    key, dot, rest = path.partition(".")
    if type(value) is list and not (key.isdecimal() and len(key) < 10):
        found = (value_at(item, path) for item in value)
        return [each for item in found if item is not ABSENT for each in (item if type(item) is list else [item])]
    if type(value) is list:
        inner = value[int(key)] if int(key) < len(value) else ABSENT
    elif type(value) is dict:
        alike = (inner for name, inner in value.items() if normalise_name(name) == normalise_name(key))
        inner = value[key] if key in value else next(alike, ABSENT)
    else:
        return ABSENT
    return value_at(inner, rest) if dot else inner


def strings_in(value: Any, path: str, depth: int = _SEARCHED_DEPTH) -> Iterator[tuple[str, str]]:
    """Yield the strings in a cell with their paths, to show a user what could be named."""
    if type(value) is str:
        yield path, value
    elif depth and type(value) in (dict, list):
        for key, inner in list(value.items() if type(value) is dict else enumerate(value))[:_SEARCHED_KEYS]:
            yield from strings_in(inner, f"{path}.{key}", depth - 1)


def lists_of_objects(document: dict[str, Any], depth: int = _SEARCHED_DEPTH) -> dict[str, list[Any]]:
    """Return, by their paths, the lists of objects that are nearest to the top of a document."""
    level = {"": document}
    for _ in range(depth):
        values = {prefix + key: value for prefix, each in level.items() for key, value in each.items()}
        if lists := {path: v for path, v in values.items() if type(v) is list and set(map(type, v)) == {dict}}:
            return lists
        level = {f"{path}.": value for path, value in values.items() if type(value) is dict}
        if len(level) > _SEARCHED_KEYS:  # They are rows by their ids.
            break
    return {}
