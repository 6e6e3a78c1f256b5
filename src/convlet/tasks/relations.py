"""What the labels of relations mean."""

import re
from typing import Any

import numpy as np

from convlet.errors import SettingError

_NEGATIVE_NAMES = "other", "na", "unknown", "no_relation"
_DIRECTED = re.compile(r"(.*)\(e(1,e2|2,e1)\)", re.DOTALL)


def negative_place(classes: np.ndarray, negative: Any) -> int | None:
    """The place of the class that means no relation, if there is one."""
    labels = classes.tolist()
    if negative is not None:
        if str(negative) not in (spelled := list(map(str, labels))):
            raise SettingError(f"negative is {negative!r}, which is not a label. Some are {labels[:5]}.")
        return spelled.index(str(negative))
    found = [place for place, label in enumerate(labels) if str(label).lower() in _NEGATIVE_NAMES]
    if len(found) > 1:
        raise SettingError(
            f"{labels[found[0]]!r} and {labels[found[1]]!r} may both mean no relation. Set negative to one."
        )
    return found[0] if found else None


def direction_of(label: Any) -> tuple[Any, int]:
    """The relation, and 1 if it says that it runs from e1 to e2, -1 for the other way, or 0 if it does not say."""
    directed = _DIRECTED.fullmatch(label) if isinstance(label, str) else None
    return (directed[1], 1 if directed[2][0] == "1" else -1) if directed else (label, 0)
