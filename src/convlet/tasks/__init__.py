"""The kinds of job: how labels are encoded and scores decoded."""

from typing import Any

import numpy as np

from convlet.tasks.base import Targets, Task
from convlet.tasks.label_structure import LABEL_LISTS
from convlet.tasks.labels import read_labels
from convlet.tasks.multi_label import MultiLabel
from convlet.tasks.regression import Regression
from convlet.tasks.single_label import SingleLabel

__all__ = ["MultiLabel", "Regression", "SingleLabel", "Targets", "Task", "encode_labels", "task_from_json"]


def encode_labels(labels: Any, texts: int) -> tuple[Task, Targets]:
    """Tell the task from the form of the labels."""
    rows = read_labels(labels, texts, multi_hot=True)
    if isinstance(rows, np.ndarray):
        return MultiLabel.encode_matrix(rows)
    if isinstance(rows[0], LABEL_LISTS):
        return MultiLabel.encode_lists(rows)
    return SingleLabel.encode(rows, getattr(labels, "dtype", None))


def task_from_json(description: dict[str, Any]) -> Task:
    readers = {task.name: task.from_json for task in (SingleLabel, MultiLabel, Regression)}
    return readers[description["name"]](description)
