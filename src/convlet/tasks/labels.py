"""Checking users' labels, and keeping their values and types through a save."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from convlet.errors import DataError
from convlet.support.arrays import require
from convlet.tasks.label_structure import LABEL_LISTS, LabelFault, multi_hot_matrix, without_objects
from convlet.text.strings import as_list

MAX_CLASSES = 100_000
_WORD_GAP = re.compile(r"\s|(?<=[^\W\d])[-_](?=[^\W\d])")
_DECIMAL = re.compile(r"[-+]?\d{1,15}(\.\d*)?")


def read_labels(labels: Any, n_rows: int, multi_hot: bool = False) -> list[Any] | np.ndarray:
    """Return a user's labels as a list with an item per text or, if they are a table, as a matrix.

    With `multi_hot`, lists that have a 0 or a 1 for each class are such a table.
    """
    shape: tuple[int, ...] = getattr(labels, "shape", ())
    if len(shape) == 2 and shape[1] > 1:
        rows = labels.toarray() if hasattr(labels, "toarray") else np.asarray(labels)
    else:
        try:
            rows = without_objects(as_list(labels, "labels"))
            matrix = multi_hot_matrix(rows) if multi_hot else None
        except LabelFault as fault:
            raise DataError(f"The label at position {fault.position} {fault}.") from None
        rows = rows if matrix is None else matrix
    if len(rows) != n_rows:
        raise DataError(f"There are {n_rows:,} texts but {len(rows):,} labels. Give one label for each text.")
    if not n_rows:
        raise DataError("There are no texts. Give at least two, with their labels.")
    return rows


def _kind_of(label: Any, position: int) -> str:
    if isinstance(label, str):
        return "text"
    if isinstance(label, bool | np.bool_):
        return "true or false"
    if isinstance(label, Integral) or (isinstance(label, Real) and float(label).is_integer()):
        return "a number"
    if label is None or str(label) in ("nan", "<NA>", "NaT"):
        fault = "is missing. Drop that row or give it a label"
    elif isinstance(label, LABEL_LISTS):
        fault = "is a list where others are not. For several labels per text, make every row a flat list"
    elif isinstance(label, Real):
        fault = f"is {label}, a continuous value and not a class. If such values are your classes, make them strings"
    else:
        fault = f"is of type {type(label).__name__}. Use strings, integers or booleans"
    raise DataError(f"The label at position {position} {fault}.")


def number_labels(labels: Sequence[Any], positions: Iterable[int], dtype: Any = None) -> tuple[np.ndarray, np.ndarray]:
    """Return the classes, and each label's index among them. `positions` are the labels' rows, for errors.

    The classes are sorted as they are spelled, so that numbers train the same model as their digits in a file would.
    """
    kinds: dict[str, str] = {}
    checked_types: set[type] = set()
    for label, position in zip(labels, positions, strict=True):
        if type(label) not in checked_types:
            kinds.setdefault(_kind_of(label, position), f"{label!r} at position {position}")
            if isinstance(label, str | Integral):
                checked_types.add(type(label))
    if len(kinds) > 1:
        examples = " and ".join(f"{example} is {kind}" for kind, example in kinds.items())
        raise DataError(f"The labels are of mixed types: {examples}. Convert them all to one type.")
    distinct = sorted(set(labels), key=str)
    if len(distinct) > MAX_CLASSES:
        raise DataError(f"There are {len(distinct):,} classes, and the limit is {MAX_CLASSES:,}. Are the labels ids?")
    if "text" in kinds:
        # NumPy's own strings would drop a final NUL, and take the memory of the longest for every prediction.
        classes = np.array([str.__str__(label) for label in distinct], object)
    else:
        classes = np.array(distinct, dtype if isinstance(dtype, np.dtype) and dtype.kind in "iuf" else None)
        if classes.tolist() != distinct:  # Integers too large for any one NumPy type.
            classes = np.array(list(map(int, distinct)), object)
    indices = {label: index for index, label in enumerate(distinct)}
    return classes, np.fromiter(map(indices.__getitem__, labels), np.int64, len(labels))


def classes_to_json(classes: np.ndarray) -> dict[str, Any]:
    return {"labels": classes.tolist(), "label_type": classes.dtype.name}


def classes_from_json(stored: dict[str, Any]) -> np.ndarray:
    dtype, labels = np.dtype(stored["label_type"]), stored["labels"]
    plain = all(isinstance(label, str | int | float) for label in labels)
    require(dtype.kind in "Obiuf" and plain and 0 < len(labels) == len(set(labels)), "its labels are not valid")
    return np.array(labels, dtype)


def look_alikes(labels: Iterable[Any]) -> list[list[str]]:
    """Group the labels that differ only in case, width, a full stop, what parts their words, or a number's form."""
    groups: dict[Any, list[str]] = defaultdict(list)
    for label in labels:
        if isinstance(label, str):
            plain = _WORD_GAP.sub("", unicodedata.normalize("NFKC", label).casefold()).removesuffix(".")
            groups[float(plain) if _DECIMAL.fullmatch(plain) else plain].append(label)
    return [group for group in groups.values() if len(group) > 1]
