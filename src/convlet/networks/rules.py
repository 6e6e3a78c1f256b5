"""The values that a setting may take."""

import re
from collections.abc import Callable
from numbers import Integral, Real
from os import PathLike, fspath
from typing import Any, NamedTuple

from convlet.text.languages import NAMES, language_code


class Rule(NamedTuple):
    """A constraint: its wording for an error, its test, and the conversion to plain Python for the model file."""

    description: str
    test: Callable[[Any], bool]
    convert: Callable[[Any], Any]


def as_sizes(value: Any) -> tuple[Any, ...]:
    """Return a setting that may be one number or several as a tuple."""
    return tuple(value) if hasattr(value, "__iter__") else (value,)


def number(description: str, test: Callable[[Any], bool]) -> Rule:
    return Rule(description, lambda value: isinstance(value, Real) and type(value) is not bool and test(value), float)


def integer(highest: int, lowest: int = 1) -> Rule:
    def test(value: Any) -> bool:
        return isinstance(value, Integral) and type(value) is not bool and lowest <= int(value) <= highest

    return Rule(f"an integer from {lowest} to {highest:,}", test, int)


def integers(highest: int, example: str, always_tuple: bool = False) -> Rule:
    def test(value: Any) -> bool:
        return 1 <= len(as_sizes(value)) <= 16 and all(map(integer(highest).test, as_sizes(value)))

    def convert(value: Any) -> int | tuple[int, ...]:
        sizes = tuple(map(int, as_sizes(value)))
        return sizes if always_tuple or len(sizes) > 1 else sizes[0]

    return Rule(f"1 to 16 integers from 1 to {highest:,}, such as {example}", test, convert)


def one_of(*choices: str) -> Rule:
    return Rule(" or ".join(map(repr, choices)), lambda value: isinstance(value, str) and value in choices, str)


def one_of_or_none(*choices: str) -> Rule:
    """Return the rule of a setting that is None when it is off, which `info` prints as "none"."""
    return one_of(*choices, "none")._replace(convert=lambda value: None if value == "none" else str(value))


def some_of(*choices: str) -> Rule:
    def names(value: Any) -> set[str]:
        return {str(name).strip().upper() for name in (value.split(",") if isinstance(value, str) else as_sizes(value))}

    return Rule(
        f"one or more of {','.join(choices)}",
        lambda value: bool(names(value)) and names(value) <= set(choices),
        lambda value: tuple(choice for choice in choices if choice in names(value)),
    )


def _sources(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _language_codes(value: Any) -> list[str | None]:
    names = (
        part for name in as_sizes([value] if isinstance(value, str) else value) for part in re.split("[,; ]", str(name))
    )
    return [language_code(name) for name in names if name]


LANGUAGES = Rule(
    f"some of these codes, or their English names: {', '.join(NAMES)}",
    lambda value: all(_language_codes(value)),
    lambda value: tuple(sorted(set(map(str, _language_codes(value))))),
)
VECTORS = Rule(
    "'default', 'random', a file, the name of a spaCy or Hugging Face model, or several joined by +",
    lambda value: all(isinstance(source, str | PathLike) and fspath(source) for source in _sources(value) or [None]),
    lambda value: "+".join(map(fspath, _sources(value))),
)
BOOLEAN = Rule("true or false", lambda value: value in (True, False), bool)
STRENGTH = number("a number from 0 (off) to 1000", lambda value: 0 <= value <= 1000)
DROPOUT_RATE = number("a number from 0 to below 1", lambda value: 0 <= value < 1)
