"""Matching the labels in a file, which are spelled out, to a model's classes, which have a type."""

import unicodedata
from collections.abc import Sequence
from typing import Any

from convlet.data.table import to_text


def spellings(classes: Sequence[Any]) -> dict[str, Any]:
    """Return each way in which a file may spell a class, with that class."""
    ways: dict[str, Any] = {}
    for label in classes:
        if isinstance(label, str):
            ways |= {unicodedata.normalize(form, label.strip()): label for form in ("NFC", "NFD")}
        else:  # Such as 1 and 1.0, or True, true and TRUE.
            forms = str(label), str(label).lower(), str(label).upper(), str(int(label)), f"{int(label)}.0"
            ways |= dict.fromkeys(forms, label)
    return ways | {to_text(label): label for label in classes}


def as_classes(classes: list[Any], labels: list[Any]) -> list[Any]:
    """Convert a file's labels to the classes that they spell, and others to the classes' type where possible."""
    ways = spellings(classes)

    def convert(label: Any) -> Any:
        if label is None:
            return None
        if isinstance(label, list):
            return list(map(convert, label))
        if (text := to_text(label)) in ways or isinstance(classes[0], str):
            return ways.get(text, text)
        return int(text) if text.removeprefix("-").isdecimal() else label

    return list(map(convert, labels))
