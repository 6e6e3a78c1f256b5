"""Small convolutional text models that train in seconds and predict in microseconds."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from convlet.errors import ConvletError, ConvletWarning, DataError, ModelFileError, SettingError, TrainingError

if TYPE_CHECKING:
    from convlet.estimators import (
        Mention,
        PairClassifier,
        PairRegressor,
        RelationClassifier,
        TextClassifier,
        TextRegressor,
        label_by_facts,
        load,
    )

__version__ = "0.3.0"
__all__ = [
    "ConvletError",
    "ConvletWarning",
    "DataError",
    "Mention",
    "ModelFileError",
    "PairClassifier",
    "PairRegressor",
    "RelationClassifier",
    "SettingError",
    "TextClassifier",
    "TextRegressor",
    "TrainingError",
    "label_by_facts",
    "load",
]


def __getattr__(name: str) -> Any:
    # The estimators bring in scikit-learn, which takes longer than a whole `convlet predict`.
    if name in __all__:
        return getattr(import_module("convlet.estimators"), name)
    raise AttributeError(f"module 'convlet' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
