"""How large and how slow a tuned model may be."""

import statistics
import time
from dataclasses import dataclass
from numbers import Real
from typing import Any

from convlet.errors import SettingError
from convlet.model import Model

_TIMED_ROWS = 200


@dataclass(frozen=True)
class Bounds:
    """A model's greatest size in bytes, and the most microseconds that it may take for one text."""

    size: float | None = None
    latency: float | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None and not (isinstance(value, Real) and float(value) > 0):
                raise SettingError(f"The greatest {name} is {value!r}. Give a number above 0.")

    def excess(self, model: Model, rows: list[Any], growth: float = 1) -> float:
        """Return the greatest multiple of a bound that the model takes, if it had `growth` times its rows."""
        multiples = [0.0]
        if self.size:
            parts = [*model.weights.embeddings["words"], *(model.ngrams.to_arrays().values() if model.ngrams else ())]
            growing = sum(array.nbytes for array in [*parts, model.vocabulary.ngram_keys])
            multiples.append((model.file_size() + (growth - 1) * growing) / self.size)
        if self.latency:
            times = []
            model.predictor()
            for row in rows[:_TIMED_ROWS]:
                started = time.perf_counter()
                model.predict([row], 1)
                times.append(time.perf_counter() - started)
            multiples.append(1e6 * statistics.median(times) / self.latency)
        return max(multiples)
