"""Matching a trained classifier's labels to the user's."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from convlet.errors import SettingError
from convlet.support.messages import first_few

_NAMELESS = re.compile(r"(label)?-?\d+|true|false")
_SHORTEST_ABBREVIATION = 3


def _plain(label: Any) -> str:
    return re.sub(r"[\s_]", "", str(label).casefold())


def _by_name(label: str, theirs: list[str]) -> int | None:
    if label in theirs:
        return theirs.index(label)
    is_long = len(label) >= _SHORTEST_ABBREVIATION
    starts = [
        place for place, other in enumerate(theirs) if is_long and (other.startswith(label) or label.startswith(other))
    ]
    return starts[0] if len(starts) == 1 else None


def matched_outputs(
    name: str, outputs: Sequence[str], classes: Sequence[Any], trial: Callable[[], tuple[np.ndarray, np.ndarray]]
) -> np.ndarray:
    """The teacher's output for each class. Numbers say nothing of their meaning, so `trial` is then asked for the
    teacher's scores and the true classes of some rows."""
    ours, theirs = list(map(_plain, classes)), list(map(_plain, outputs))
    fault = f"The teacher {name} has the labels {first_few(outputs)}, and the data has {first_few(classes)}"
    remedy = "Rename the labels, or choose a sentence encoder or a plain encoder."
    if not any(all(map(_NAMELESS.fullmatch, side)) for side in (ours, theirs)):
        places = [_by_name(label, theirs) for label in ours]
        if None in places or len(set(places)) < len(places):
            raise SettingError(f"{fault}. {remedy}")
        return np.array(places)
    if len(ours) != len(theirs):
        raise SettingError(f"{fault}. {remedy}")
    scores, true = trial()
    counts = np.zeros((len(ours), len(ours)))
    np.add.at(counts, (true, scores.argmax(axis=1)), 1)
    rows, matched = linear_sum_assignment(counts, maximize=True)
    right, commonest = counts[rows, matched].sum() / len(true), counts.sum(axis=1).max() / len(true)
    if right < commonest + (1 - commonest) / 3:
        raise SettingError(f"{fault}. However they are paired, it gets at most {right:.0%} of a sample right. {remedy}")
    return matched
