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


def _by_name(label: str, output_names: list[str]) -> int | None:
    if label in output_names:
        return output_names.index(label)
    is_long = len(label) >= _SHORTEST_ABBREVIATION
    starts = [
        index
        for index, other in enumerate(output_names)
        if is_long and (other.startswith(label) or label.startswith(other))
    ]
    return starts[0] if len(starts) == 1 else None


def matched_outputs(
    name: str, outputs: Sequence[str], classes: Sequence[Any], trial: Callable[[], tuple[np.ndarray, np.ndarray]]
) -> np.ndarray:
    """Return the index of the teacher's output for each class.

    Numbers say nothing of their meaning, so `trial` then gives the teacher's logits and the classes of some rows.
    """
    class_names, output_names = list(map(_plain, classes)), list(map(_plain, outputs))
    fault = f"The teacher {name} has the labels {first_few(outputs)}, and the data has {first_few(classes)}"
    remedy = "Rename the labels, or choose a sentence encoder or a plain encoder."
    if not any(all(map(_NAMELESS.fullmatch, side)) for side in (class_names, output_names)):
        indices = [_by_name(label, output_names) for label in class_names]
        if None in indices or len(set(indices)) < len(indices):
            raise SettingError(f"{fault}. {remedy}")
        return np.array(indices)
    if len(class_names) != len(output_names):
        raise SettingError(f"{fault}. {remedy}")
    logits, true = trial()
    counts = np.zeros((len(class_names), len(class_names)))
    np.add.at(counts, (true, logits.argmax(axis=1)), 1)
    rows, matched = linear_sum_assignment(counts, maximize=True)
    accuracy, commonest = counts[rows, matched].sum() / len(true), counts.sum(axis=1).max() / len(true)
    if accuracy < commonest + (1 - commonest) / 3:
        raise SettingError(
            f"{fault}. However they are paired, it gets at most {accuracy:.0%} of a sample right. {remedy}"
        )
    return matched
