"""The settings of a network and of its training, and the values that each may take."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any

from convlet.errors import SettingError

MAX_WIDTH = 100  # A window's sum of int8 responses has to fit in int16.


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """See `TextClassifier` for what each setting means."""

    vectors: str = "default"
    dimensions: int = 300
    max_words: int = 100_000
    widths: tuple[int, ...]
    maps: int
    dropout: float
    max_norm: float = 0.0
    weight_decay: float = 0.0
    optimiser: str
    learning_rate: float
    decay: bool = False
    batch_size: int
    epochs: int
    stopping: str = "best"
    adversarial: float = 0.0
    ngrams: bool = False


def _is_number(value: Any, kind: type = Real) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def _whole(value: Any, highest: int) -> bool:
    return _is_number(value, Integral) and 1 <= value <= highest


def _whole_rule(highest: int) -> tuple[str, Callable[[Any], bool], Callable[[Any], Any]]:
    return f"a whole number from 1 to {highest:,}", lambda value: _whole(value, highest), int


def _choice_rule(*choices: str) -> tuple[str, Callable[[Any], bool], Callable[[Any], Any]]:
    return " or ".join(map(repr, choices)), lambda value: isinstance(value, str) and value in choices, str


def _as_widths(value: Any) -> tuple[Any, ...]:
    return tuple(value) if hasattr(value, "__iter__") else (value,)


_SWITCH = "true or false", lambda value: value in (True, False), bool
_SIZE = "a number from 0 (off) to 1000", lambda value: _is_number(value) and 0 <= value <= 1000, float

# What is allowed in words, the test of it, and the conversion to plain Python for the model file.
_RULES: dict[str, tuple[str, Callable[[Any], bool], Callable[[Any], Any]]] = {
    "vectors": _choice_rule("default", "random"),
    "dimensions": _whole_rule(4096),
    "max_words": _whole_rule(10_000_000),
    "widths": (
        f"1 to 16 whole numbers from 1 to {MAX_WIDTH}, such as 3,4,5",
        lambda value: 1 <= len(_as_widths(value)) <= 16 and all(_whole(w, MAX_WIDTH) for w in _as_widths(value)),
        lambda value: tuple(map(int, _as_widths(value))),
    ),
    "maps": _whole_rule(4096),
    "dropout": ("a number from 0 to below 1", lambda value: _is_number(value) and 0 <= value < 1, float),
    "max_norm": _SIZE,
    "weight_decay": _SIZE,
    "optimiser": _choice_rule("adam", "adadelta"),
    "learning_rate": ("a number above 0 and at most 10", lambda value: _is_number(value) and 0 < value <= 10, float),
    "decay": _SWITCH,
    "batch_size": _whole_rule(100_000),
    "epochs": _whole_rule(100_000),
    "stopping": _choice_rule("best", "adaptive"),
    "adversarial": _SIZE,
    "ngrams": _SWITCH,
}
SETTINGS = tuple(field.name for field in fields(Recipe))


def checked_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that are not None, as plain Python values."""
    plain = {}
    for name, value in settings.items():
        if name not in _RULES:
            raise SettingError(f"There is no setting {name!r}. The settings are: {', '.join(SETTINGS)}.")
        allowed, test, convert = _RULES[name]
        if value is not None:
            if not test(value):
                raise SettingError(f"{name} is {value!r}, but it must be {allowed}.")
            plain[name] = convert(value)
    return plain
