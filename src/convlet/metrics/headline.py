"""The one score that sums up each task, and its loss."""

from typing import NamedTuple

import numpy as np

from convlet.metrics.classification import evaluate
from convlet.metrics.regression import pearson
from convlet.metrics.relations import semeval_f1
from convlet.tasks import MultiLabel, Regression, Targets, Task


class Headline(NamedTuple):
    metric: str
    value: float
    losses: np.ndarray  # Each row's cross-entropy, which is far less noisy.

    def to_json(self) -> dict[str, object]:
        return {"metric": self.metric, "value": self.value, "rows": len(self.losses), "loss": float(self.losses.mean())}


def shown(metric: str, value: float) -> str:
    return format(value, ".3f" if metric.startswith("Pearson") else ".1%")


def headline(task: Task, targets: Targets, scores: np.ndarray, negative: int | None) -> Headline:
    rows = np.arange(len(scores)).repeat(np.diff(targets.offsets))
    amounts = np.ones(len(rows)) if targets.amounts is None else targets.amounts
    if isinstance(task, MultiLabel):
        totals = np.logaddexp(0, scores, dtype=np.float64).sum(axis=1)
    else:
        totals = scores.max(axis=1) - np.log(task.best(scores)[1])
    losses = totals - np.bincount(rows, amounts * scores[rows, targets.places], len(scores))
    if isinstance(task, Regression):
        true = np.bincount(rows, amounts * task.classes[targets.places], len(scores))
        return Headline("Pearson's r", pearson(true, task.answers(scores)), losses)
    if negative is not None:
        labels = task.classes[targets.places].tolist(), task.answers(scores).tolist()
        return Headline("macro-F1", semeval_f1(*labels, task.classes[negative]), losses)
    result, several = evaluate(targets.lists(task.classes), task.label_lists(scores)), isinstance(task, MultiLabel)
    return Headline("micro-F1" if several else "accuracy", result.micro_f1 if several else result.accuracy, losses)
