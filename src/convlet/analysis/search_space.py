"""The settings that tuning tries: the ranges of Zhang and Wallace (2015), and those of the training."""

from typing import Any

from convlet.networks import settings_of
from convlet.training import TrainingConfig

# The guide advises widths near the best single one.
_WIDTHS = "1", "1,2", "1,2,3", "2,3,4", "1,2,3,4,5", "3,4,5", "1,3,5,7", "5,6,7", "7,8,9"
_DIMENSIONS = 16, 32, 64, 128


class Space:
    """A trial's parameters are settings, but for `widths`, which is a string, and `epochs`, which is a multiple.

    With `is_bound`, it also has what makes a model smaller or faster.
    """

    def __init__(self, config: TrainingConfig, rows: int, is_bound: bool) -> None:
        from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

        self._config, self._is_bound = config, is_bound
        defaults = config.recipe(rows)
        widths, vectors = ",".join(map(str, defaults.widths)), defaults.vectors
        self.start: dict[str, Any] = {"widths": widths, "epochs": 1.0}
        ranges: dict[str, Any] = {
            "epochs": FloatDistribution(0.5, 3, log=True),
            "learning_rate": FloatDistribution(
                defaults.learning_rate / 3, min(defaults.learning_rate * 3, 10), log=True
            ),
            "word_rate": FloatDistribution(0, 3),
            "dropout": FloatDistribution(0, 0.7),
            "input_dropout": FloatDistribution(0, 0.5),
            "weight_decay": FloatDistribution(0, 1.5),
            "adversarial": FloatDistribution(0, 0.9),
            "max_norm": CategoricalDistribution((0.0, 3.0, 10.0)),
            "activation": CategoricalDistribution(("relu", "tanh", "identity")),
        }
        if config.architecture == "auto" or config.architecture.startswith("kim"):
            ranges["widths"] = CategoricalDistribution(list(dict.fromkeys([*_WIDTHS, widths])))
            ranges["maps"] = IntDistribution(16 if is_bound else 64, 600, log=True)
        if is_bound:
            ranges["dimensions"] = CategoricalDistribution((None, *_DIMENSIONS))
            ranges["max_words"] = IntDistribution(min(500, defaults.max_words), defaults.max_words, log=True)
            ranges["ngrams"] = CategoricalDistribution(list(dict.fromkeys((defaults.ngrams, False))))
            ranges["vectors"] = CategoricalDistribution(list(dict.fromkeys((vectors, "random"))))
            self.start["dimensions"] = None
        allowed = settings_of(config.architecture, config.kind)
        self.ranges = {
            name: values for name, values in ranges.items() if name in allowed and name not in config.settings
        }
        self.start = {name: self.start.get(name, getattr(defaults, name)) for name in self.ranges}

    def first_guesses(self) -> list[dict[str, Any]]:
        """Return the defaults, then changes that often help. A search of minutes has too few trials to find them."""
        guesses: list[dict[str, Any]] = [
            {},
            {"adversarial": 0.55, "epochs": 1.5},
            {"input_dropout": 0.25, "epochs": 2.0, "dropout": 0.3},
            {"word_rate": 2.0, "adversarial": 0.6},
            {"widths": "1,2,3,4,5", "maps": 200},
            {"word_rate": 0.2, "learning_rate": 2 * self.start.get("learning_rate", 0)},
        ]
        if self._is_bound:
            smallest = {"dimensions": 16, "maps": 16, "widths": "1,2", "max_words": 2000, "ngrams": False}
            smaller = [{"dimensions": 64, "maps": 64}, {"dimensions": 32, "maps": 32, "ngrams": False}]
            guesses[1:1] = smallest | {"vectors": "random"}, *smaller
        complete = [{name: guess.get(name, value) for name, value in self.start.items()} for guess in guesses]
        return [guess for index, guess in enumerate(complete) if guess not in complete[:index]]

    def settings(self, parameters: dict[str, Any], rows: int) -> dict[str, Any]:
        """Return the settings that differ from the defaults, for a training set of so many rows."""
        changed = {name: value for name, value in parameters.items() if value != self.start[name]}
        if "widths" in changed:
            changed["widths"] = tuple(map(int, changed["widths"].split(",")))
        if "epochs" in changed:
            changed["epochs"] = max(2, round(changed["epochs"] * self._config.recipe(rows).epochs))
        return {name: float(f"{value:.3g}") if isinstance(value, float) else value for name, value in changed.items()}
