"""These helpers format and print messages for the user."""

import re
import sys
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def counted(number: int, noun: str) -> str:
    """Return a number with its noun, as in "1 row" or "1,200 classes"."""
    return f"{number:,} {noun}{'' if number == 1 else 'es' if noun.endswith('s') else 's'}"


def first_few(items: Iterable[Any], limit: int = 5, show: Callable[[Any], str] = repr) -> str:
    """Return the first items, joined by commas, with an ellipsis if there are more."""
    shown = list(islice(items, limit + 1))
    return ", ".join(map(show, shown[:limit])) + ", ..." * (len(shown) > limit)


def duration(seconds: float) -> str:
    if seconds < 90:
        return counted(max(1, round(seconds)), "second")
    return counted(round(seconds / 60), "minute") if seconds < 5400 else f"{seconds / 3600:.1f} hours"


def as_typed(value: object) -> str:
    """Format a setting's value as `--set` takes it."""
    if isinstance(value, list | tuple):
        return ",".join(map(str, value))
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)


def printable(text: str) -> str:
    """Escape control characters, so that a user's text cannot drive the terminal."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def say(message: str) -> None:
    """Print a message on standard error."""
    print(printable(message), file=sys.stderr)


def warn(findings: Iterable[str]) -> None:
    for finding in findings:
        say(f"Warning: {finding}")
