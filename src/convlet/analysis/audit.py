"""Finding the labels that are likely to be wrong, by models that did not see their rows."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from convlet.errors import DataError, SettingError
from convlet.training import Dataset, Monitor, TrainingConfig, fit
from convlet.training.monitor import SILENT
from convlet.training.splits import folds_of

_ODDS = 20  # A label is believed wrong if the suggested one is this many times as likely.


class Finding(NamedTuple):
    """`probability` is that of the given label. Of several, it is that of the least likely choice: to give or not."""

    row: int
    probability: float
    suggested: Any
    wrong: bool


def _folds(dataset: Dataset, count: int, seed: int) -> np.ndarray:
    """Return the fold of each training row. One that has no weight is never learnt from, so any will do for it."""
    rows = np.flatnonzero(dataset.weights[: dataset.n_train])
    groups, folds = dataset.groups[: len(rows)], np.zeros(dataset.n_train, int)
    if len(np.unique(groups)) < count:
        raise DataError(f"An audit in {count} folds needs at least {count} different texts, not counting near copies.")
    folds[rows] = folds_of(groups, dataset.targets.select(rows), count, np.random.default_rng(seed))
    return folds


def audit(dataset: Dataset, config: TrainingConfig, folds: int = 5, monitor: Monitor = SILENT) -> list[Finding]:
    """Return a finding for each training row, the most suspect first."""
    if not (type(folds) is int and 2 <= folds <= 100):
        raise SettingError(f"folds is {folds!r}, but it must be an integer from 2 to 100.")
    rows, dev = np.split(np.arange(len(dataset.rows)), [dataset.n_train])
    fold_of_row, config, findings = (
        _folds(dataset, folds, config.seed),
        replace(config, cross_validate=False),
        list[Finding](),
    )
    for fold in range(folds):
        scored, stage = rows[fold_of_row == fold], monitor.between(fold / folds, (fold + 1) / folds)
        model = fit(dataset.subset(rows[fold_of_row != fold], dev), config, stage)
        task, logits = dataset.predicted_by(model, scored, config.threads)
        labels = dataset.targets.select(scored)._replace(probabilities=None).to_dense(len(task.classes)) > 0
        of_label, of_answer = task.agreement(logits, labels)
        answers = task.label_lists(logits) if task.is_multi_label else task.answers(logits).tolist()
        is_wrong = (of_answer > _ODDS * of_label) & (of_answer > 0.5)
        findings += map(Finding, scored.tolist(), of_label.tolist(), answers, is_wrong.tolist())
    return sorted(findings, key=lambda finding: (finding.probability, finding.row))
