"""The kinds of prediction. Each task owns its label encoding, loss, metric, calibration and decoding."""

from typing import Any

import numpy as np

from convlet.tasks.base import LabelLists, Task
from convlet.tasks.label_structure import LABEL_LISTS
from convlet.tasks.labels import read_labels
from convlet.tasks.multi_label import MultiLabel
from convlet.tasks.regression import Regression
from convlet.tasks.relations import Relation
from convlet.tasks.single_label import SingleLabel
from convlet.tasks.targets import Targets

__all__ = [
    "LabelLists",
    "MultiLabel",
    "Regression",
    "Relation",
    "SingleLabel",
    "Targets",
    "Task",
    "encode_labels",
    "task_from_json",
]


def encode_labels(labels: Any, n_rows: int) -> tuple[Task, Targets]:
    """Tell the task from the form of the labels, and encode them."""
    rows = read_labels(labels, n_rows, multi_hot=True)
    if isinstance(rows, np.ndarray):
        return MultiLabel.encode_matrix(rows)
    if isinstance(rows[0], LABEL_LISTS):
        return MultiLabel.encode_lists(rows)
    return SingleLabel.encode(rows, getattr(labels, "dtype", None))


def task_from_json(stored: dict[str, Any], inputs: dict[str, Any]) -> Task:
    """Read the task from the entries `task` and `inputs` of a model's header."""
    readers = {task.name: task.from_json for task in (SingleLabel, MultiLabel, Regression)}
    task = readers[stored["name"]](stored)
    return Relation.from_inputs_json(task.classes, inputs) if inputs["kind"] == "relation" else task
