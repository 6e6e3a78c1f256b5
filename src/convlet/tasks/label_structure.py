"""Labels that have structure: lists, lists of 0 and 1, and the objects that annotation tools write.

Files and the Python interface both come through here.
"""

import ast
import json
import re
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

LABEL_LISTS = (list, tuple, set, frozenset, np.ndarray)
_MAX_WRITTEN_LENGTH = 1_000_000


class LabelFault(ValueError):
    """The label at `position` cannot be used. The caller knows what to call that row."""

    def __init__(self, position: int, fault: str) -> None:
        super().__init__(fault)
        self.position = position


def _parse_literal(cell: str) -> Any:
    """NumPy prints its arrays without commas."""
    if "'" in cell or '"' in cell:
        return ast.literal_eval(re.sub(r"""(['"])\s+(['"])""", r"\1, \2", cell))
    return ast.literal_eval(re.sub(r"\b\.?\s+\b", ", ", cell))


def parse_written(cell: str) -> list[Any] | dict[Any, Any] | None:
    """Return the list or object that the cell spells as JSON, Python or NumPy would, if it does."""
    if cell[:1] + cell[-1:] not in ("[]", "{}") or len(cell) > _MAX_WRITTEN_LENGTH:
        return None
    for parse in json.loads, _parse_literal:
        try:
            value = parse(cell)
        except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
            continue
        return sorted(value, key=str) if isinstance(value, set) else value if isinstance(value, list | dict) else None
    return None


def parse_bare_list(cell: str) -> list[str] | None:
    """Return the labels in a list without quotes, such as PostgreSQL's `{a,b}` or Java's `[a, b]`."""
    if cell[:1] + cell[-1:] not in ("[]", "{}"):
        return None
    return [label for part in re.findall(r'\s*"[^"]*"|[^,]+', cell[1:-1]) if (label := part.strip().strip('"'))]


def _is_flag(value: Any) -> bool:
    return isinstance(value, Real | np.bool_) and value in (0, 1)


def labels_of_object(label: Mapping[Any, Any]) -> list[Any] | None:
    """Return the labels in `{"choices": ["a", "b"]}` or in `{"a": 1, "b": 1, "c": 0}`. Any other object gives None."""
    label = label["cats"] if isinstance(label.get("cats"), Mapping) else label  # As spaCy's examples have them.
    if all(map(_is_flag, label.values())):
        return [name for name, value in label.items() if value]
    if len(label) == 1 and isinstance(choices := next(iter(label.values())), list):
        return choices
    return None


def without_objects(labels: list[Any]) -> list[Any]:
    """Replace each object by the labels that it names, which are lists unless every row has just one."""
    if not any(issubclass(label_type, Mapping) for label_type in set(map(type, labels))):
        return labels
    lists = []
    for position, label in enumerate(labels):
        names = labels_of_object(label) if isinstance(label, Mapping) else label
        if names is None and label is not None:
            example = '{"choices": ["a", "b"]} or {"a": 1, "b": 0}'
            raise LabelFault(position, f"is an object that names no labels. Make it a string, a list, {example}")
        lists.append(list(names) if isinstance(names, LABEL_LISTS) else [names])
    return [names[0] for names in lists] if all(len(names) == 1 for names in lists) else lists


def multi_hot_matrix(labels: Sequence[Any]) -> np.ndarray | None:
    """Return the labels as a matrix of shape (rows, classes), if they are lists with a 0 or a 1 for each class.

    As lists of the classes 0 and 1, they would either name a class twice or be the same in every row.
    """

    def is_flags(label: Any) -> bool:
        return isinstance(label, list | tuple | np.ndarray) and len(label) > 1 and all(map(_is_flag, label))

    if not labels or not isinstance(labels[0], list | tuple | np.ndarray):
        return None
    widths = [len(label) if is_flags(label) else 0 for label in labels]
    width = int(np.bincount(widths).argmax())
    if width == 0 or (width == 2 and (set(widths) != {2} or all(tuple(label) == (0, 1) for label in labels))):
        return None
    for position, row_width in enumerate(widths):
        if row_width != width:
            raise LabelFault(position, f"is not a 0 or a 1 for each of {width} classes, as in the other rows. Mend it")
    return np.array(labels, np.int8)


def label_list(label: Any) -> list[Any]:
    """Return a row's labels as a list, whether it has one or several."""
    return label if isinstance(label, list) else [label]
