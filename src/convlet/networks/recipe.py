"""The settings of a network and of its training, and the values that each may take."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from numbers import Integral, Real
from os import PathLike, fspath
from typing import Any

from convlet.errors import SettingError
from convlet.ops.interface import ACTIVATIONS, BORDERS

MAX_WIDTH = 100  # A window's sum of int8 responses has to fit in int16.
FEATURES = "L1", "L2", "L3", "L4", "L5", "WF", "PF"
OPTIMISERS = "adam", "adadelta", "adagrad", "sgd"

# What is allowed in words, the test of it, and the conversion to plain Python for the model file.
Rule = tuple[str, Callable[[Any], bool], Callable[[Any], Any]]


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """See `TextClassifier` for what each setting means."""

    vectors: str = "default"
    dimensions: int = 300
    vector_length: float = 5.0
    max_words: int = 100_000
    unknown: str = "random"
    tokens: str = "words"
    phrases: str = "equal"
    widths: tuple[int, ...] = (1,)
    maps: int | tuple[int, ...] = 1
    convolution: str = "wide"
    activation: str = "tanh"
    pooling: str = "max"
    k: int = 3
    pool_size: int = 3
    power: float = 2.0
    hidden: int | tuple[int, ...] = 100
    context: int = 50
    features: tuple[str, ...] = FEATURES
    piecewise: bool = True
    markers: bool = False
    position_dimensions: int = 5
    max_distance: int = 50
    bags: str | None = None
    input_dropout: float = 0.0
    dropout: float
    max_norm: float = 0.0
    l2: float = 0.0
    weight_decay: float = 0.0
    optimiser: str
    learning_rate: float
    word_rate: float = 1.0
    decay: bool = False
    batch_size: int
    epochs: int
    stopping: str = "best"
    adversarial: float = 0.0
    ngrams: bool = False


def adaptive_recipe(rows: int, **settings: Any) -> Recipe:
    """The way of training that suits most networks on most data, with `settings` over it."""
    usual = Recipe(
        dropout=0.5,
        optimiser="adam",
        learning_rate=2e-3,
        decay=True,
        # From 16 rows and 40 epochs on tiny sets, through 80 and 10 at 10,000 rows, to 512 and 3 at a million.
        batch_size=min(max(round(0.8 * rows**0.5), 16), 512),
        epochs=min(max(round(100 / rows**0.25), 2), 40),
        stopping="adaptive",
    )
    return replace(usual, **settings)


def _is_number(value: Any, kind: type = Real) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def _whole(value: Any, highest: int) -> bool:
    return _is_number(value, Integral) and 1 <= value <= highest


def _whole_rule(highest: int) -> Rule:
    return f"a whole number from 1 to {highest:,}", lambda value: _whole(value, highest), int


def _choice_rule(*choices: str) -> Rule:
    return " or ".join(map(repr, choices)), lambda value: isinstance(value, str) and value in choices, str


def _optional_choice_rule(*choices: str) -> Rule:
    """For a setting that is None when it is off, which `info` prints as "none"."""
    allowed, test, _ = _choice_rule(*choices, "none")
    return allowed, test, lambda value: None if value == "none" else str(value)


def as_sizes(value: Any) -> tuple[Any, ...]:
    """A setting that may be one number or several, as several."""
    return tuple(value) if hasattr(value, "__iter__") else (value,)


def _sizes_rule(highest: int, example: str, always_several: bool = False) -> Rule:
    def convert(value: Any) -> int | tuple[int, ...]:
        sizes = tuple(map(int, as_sizes(value)))
        return sizes if always_several or len(sizes) > 1 else sizes[0]

    def test(value: Any) -> bool:
        return 1 <= len(as_sizes(value)) <= 16 and all(_whole(size, highest) for size in as_sizes(value))

    return f"1 to 16 whole numbers from 1 to {highest:,}, such as {example}", test, convert


def _as_features(value: Any) -> set[str]:
    return {str(name).strip().upper() for name in (value.split(",") if isinstance(value, str) else as_sizes(value))}


def _are_sources(value: Any) -> bool:
    sources = value if isinstance(value, list | tuple) else [value]
    return bool(sources) and all(isinstance(source, str | PathLike) and fspath(source) for source in sources)


_SWITCH = "true or false", lambda value: value in (True, False), bool
_SIZE = "a number from 0 (off) to 1000", lambda value: _is_number(value) and 0 <= value <= 1000, float
_RATE = "a number from 0 to below 1", lambda value: _is_number(value) and 0 <= value < 1, float

_RULES: dict[str, Rule] = {
    "vectors": (
        "'default', 'random', a file, the name of a spaCy or Hugging Face model, or several joined by +",
        _are_sources,
        lambda value: "+".join(map(fspath, value)) if isinstance(value, list | tuple) else fspath(value),
    ),
    "dimensions": _whole_rule(4096),
    "vector_length": ("a number from 0.01 to 100", lambda value: _is_number(value) and 0.01 <= value <= 100, float),
    "max_words": _whole_rule(10_000_000),
    "unknown": _choice_rule("random", "zero"),
    "tokens": _choice_rule("words", "characters", "spaces"),
    "phrases": _choice_rule("equal", "by-length", "none"),
    "widths": _sizes_rule(MAX_WIDTH, "3,4,5", always_several=True),
    "maps": _sizes_rule(4096, "100 or 6,14"),
    "convolution": _choice_rule(*BORDERS),
    "activation": _choice_rule(*ACTIVATIONS),
    "pooling": _choice_rule("max", "average", "sum", "k-max", "local", "local-average", "p-norm"),
    "k": _whole_rule(100),
    "pool_size": _whole_rule(1000),
    "power": ("a number from 1 to 100", lambda value: _is_number(value) and 1 <= value <= 100, float),
    "hidden": _sizes_rule(4096, "100 or 120,84"),
    "context": _whole_rule(4096),
    "features": (
        f"one or more of {','.join(FEATURES)}",
        lambda value: bool(_as_features(value)) and _as_features(value) <= set(FEATURES),
        lambda value: tuple(feature for feature in FEATURES if feature in _as_features(value)),
    ),
    "piecewise": _SWITCH,
    "markers": _SWITCH,
    "position_dimensions": _whole_rule(4096),
    "max_distance": _whole_rule(1000),
    "bags": _optional_choice_rule("one", "average", "attention"),
    "input_dropout": _RATE,
    "dropout": _RATE,
    "max_norm": _SIZE,
    "l2": _SIZE,
    "weight_decay": _SIZE,
    "optimiser": _choice_rule(*OPTIMISERS),
    "learning_rate": ("a number above 0 and at most 10", lambda value: _is_number(value) and 0 < value <= 10, float),
    "word_rate": ("a number from 0 (frozen) to 100", lambda value: _is_number(value) and 0 <= value <= 100, float),
    "decay": _SWITCH,
    "batch_size": _whole_rule(100_000),
    "epochs": _whole_rule(100_000),
    "stopping": _choice_rule("best", "adaptive"),
    "adversarial": _SIZE,
    "ngrams": _SWITCH,
}
SETTINGS = tuple(field.name for field in fields(Recipe))
# Those that leave the meaning and the shapes of the weights alone.
TRAINING_SETTINGS = "max_words", "unknown", "phrases", *SETTINGS[SETTINGS.index("input_dropout") :]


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
