"""A value for every setting."""

from dataclasses import FrozenInstanceError, dataclass, replace
from typing import Any, Never

from convlet.networks.settings import SETTINGS, RelationSettings, Settings

ONE_PASS_ROWS = 3_000_000  # From so many rows on, one epoch is the default.


@dataclass(init=False, kw_only=True)
class Recipe(RelationSettings[Never], Settings[Never]):
    """An immutable value for every setting, in the form that the setting's rule converts to."""

    vectors: str
    languages: tuple[str, ...]
    widths: tuple[int, ...]

    def __init__(self, **settings: Any) -> None:
        for name, setting in SETTINGS.items():
            value = settings.pop(name, setting.default)
            vars(self)[name] = None if value is None else setting.rule.convert(value)
        if settings:
            raise TypeError(f"There is no setting {next(iter(settings))!r}.")

    def __setattr__(self, name: str, value: Any) -> Never:
        raise FrozenInstanceError(name)


def adaptive_recipe(rows: int, **settings: Any) -> Recipe:
    """Return the way of training that suits most networks on so many rows, with `settings` over it."""
    epochs = min(max(round(100 / rows**0.25), 2), 40)
    recipe = Recipe(
        decay=True,
        # From 16 rows and 40 epochs on tiny sets, through 80 and 10 at 10,000 rows, to 512 and 3 at a million.
        batch_size=min(max(round(0.8 * rows**0.5), 16), 512),
        epochs=1 if rows >= ONE_PASS_ROWS else epochs,
        stopping="adaptive",
    )
    return replace(recipe, **settings)
