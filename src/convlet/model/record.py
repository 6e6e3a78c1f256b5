"""What a model remembers of its training. None of it changes a prediction."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from convlet.metrics import Score
from convlet.support.messages import counted


class Blend(NamedTuple):
    """How the network's logits and the n-gram term's margins were weighted. A model's weights have it folded in.

    Attributes:
        shift: is added to every logit, which matters only with several labels per text.
        prior: how much of the log class prior is taken off. Both terms have learnt it, so their sum counts it twice.
    """

    network: float = 1.0
    ngrams: float = 0.0
    shift: float = 0.0
    prior: float = 0.0

    def biases(self, log_prior: np.ndarray) -> np.ndarray:
        return self.shift - self.prior * log_prior

    def logits(self, network: np.ndarray, ngrams: np.ndarray, log_prior: np.ndarray) -> np.ndarray:
        return self.network * network + self.ngrams * ngrams + self.biases(log_prior)


class SourceColumns(NamedTuple):
    """Where the training file had its texts and labels, which helps to read other files."""

    text_columns: Sequence[str] = ()
    label_columns: Sequence[str] = ()
    label_separator: str | None = None


# The fields that the header holds as they are, by their keys there.
_PLAIN_FIELDS = {
    "convlet": "version",
    "asked": "parameters",
    "rows": "rows",
    "epochs": "epochs",
    "curve": "learning_curve",
    "coverage": "coverage",
    "continued": "is_warm_started",
    "compressed": "is_compressed",
    "tuning": "tuning",
    "teaching": "distillation",
}


@dataclass(frozen=True, kw_only=True)
class TrainingRecord:
    """A warm start, `convlet info` and the reading of later files all draw on it.

    Attributes:
        version: that of convlet.
        parameters: those that the user set, so that `clone(load(path))` trains in the same way.
        rows: how many rows the model has learnt from, in all its runs.
        learning_curve: the validation metric and loss after each epoch.
        coverage: for each source of vectors, how much of the training text it knew.
        tuning, distillation: the reports of those searches, if the model came from one.
    """

    version: str = ""
    parameters: Mapping[str, Any] = field(default_factory=dict)
    rows: int = 0
    epochs: int = 0
    blend: Blend = field(default_factory=Blend)
    validation_score: Score | None = None
    learning_curve: Sequence[Sequence[float]] = ()
    coverage: Sequence[Mapping[str, Any]] = ()
    columns: SourceColumns = field(default_factory=SourceColumns)
    is_warm_started: bool = False
    is_compressed: bool = False
    tuning: Mapping[str, Any] | None = None
    distillation: Mapping[str, Any] | None = None

    @staticmethod
    def from_json(stored: dict[str, Any]) -> "TrainingRecord":
        return TrainingRecord(
            blend=Blend(**stored.get("blend", {})),
            validation_score=Score(**stored["held_out"]) if "held_out" in stored else None,
            columns=SourceColumns(**{key: stored[key] for key in SourceColumns._fields if key in stored}),
            **{name: stored[key] for key, name in _PLAIN_FIELDS.items() if key in stored},
        )

    def to_json(self) -> dict[str, Any]:
        stored = {key: value for key, name in _PLAIN_FIELDS.items() if (value := getattr(self, name))}
        stored["blend"] = self.blend._asdict()
        stored |= {"held_out": self.validation_score.to_json()} if self.validation_score else {}
        return stored | (self.columns._asdict() if any(self.columns) else {})


def held_out_score(record: TrainingRecord) -> str:
    """Describe the validation score, or say why there is none."""
    if not (score := record.validation_score):
        return f"none, because {'it was compressed' if record.is_compressed else 'no rows were held out'}"
    scope = ", which have only some of the model's classes" if score.partial else ""
    return f"{score} on {counted(score.rows, 'row')}{scope}"
