"""One relation for each mention of two entities."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from convlet.errors import SettingError
from convlet.metrics import semeval_f1
from convlet.support.arrays import require
from convlet.tasks.base import LabelLists
from convlet.tasks.directions import Directions
from convlet.tasks.entity_types import EntityTypes
from convlet.tasks.single_label import SingleLabel

_NEGATIVE_NAMES = "other", "na", "unknown", "no_relation"


@dataclass(frozen=True, eq=False)
class Relation(SingleLabel):
    """A single-label task whose classes are relations.

    Attributes:
        negative: the index of the class that means no relation, if there is one.
        directions: the entity orders that the network has learnt, if they were recorded.
        entity_types: the types that each relation joined, if the training rows had any.
    """

    negative: int | None = None
    directions: Directions | None = None
    entity_types: EntityTypes | None = None

    @staticmethod
    def of(classes: np.ndarray, negative: Any) -> "Relation":
        """Find the negative class by its label or, if that is None, by its customary names."""
        labels = classes.tolist()
        if negative is not None:
            if str(negative) not in (spellings := list(map(str, labels))):
                raise SettingError(f"negative is {negative!r}, which is not a label. Some are {labels[:5]}.")
            return Relation(classes, spellings.index(str(negative)))
        matches = [index for index, label in enumerate(labels) if str(label).lower() in _NEGATIVE_NAMES]
        if len(matches) > 1:
            raise SettingError(
                f"{labels[matches[0]]!r} and {labels[matches[1]]!r} may both mean no relation. Set negative to one."
            )
        return Relation(classes, matches[0] if matches else None)

    @staticmethod
    def from_inputs_json(classes: np.ndarray, stored: dict[str, Any]) -> "Relation":
        negative = stored["negative"]
        is_class = type(negative) is int and 0 <= negative < len(classes)
        require(is_class or negative is None, "its negative label is not valid")
        directions = Directions.from_json(stored["directions"], classes, negative) if "directions" in stored else None
        types = EntityTypes.from_json(stored["entity_types"]) if "entity_types" in stored else None
        return Relation(classes, negative, directions, types)

    def inputs_json(self) -> dict[str, Any]:
        parts: dict[str, Directions | EntityTypes | None] = {
            "directions": self.directions,
            "entity_types": self.entity_types,
        }
        return {"negative": self.negative} | {key: part.to_json() for key, part in parts.items() if part}

    def reordered(self, order: np.ndarray) -> Self:
        classes, negative = self.classes[order], None if self.negative is None else order.tolist().index(self.negative)
        directions = self.directions and replace(
            self.directions,
            classes=classes,
            negative=negative,
            seen=self.directions.seen[:, order],
            symmetric=self.directions.symmetric[order],
        )
        return replace(self, classes=classes, negative=negative, directions=directions)

    @property
    def negative_label(self) -> Any:
        return None if self.negative is None else self.classes.tolist()[self.negative]

    @property
    def metric_name(self) -> str:
        return super().metric_name if self.negative is None else "macro-F1"

    def metric(self, true: LabelLists, predicted: LabelLists) -> float:
        return super().metric(true, predicted) if self.negative is None else self.semeval_f1(true, predicted)

    def semeval_f1(self, true: LabelLists, predicted: LabelLists) -> float:
        return semeval_f1([row[0] for row in true], [row[0] for row in predicted], self.negative_label)
