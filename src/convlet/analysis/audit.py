"""Finding the labels that are likely to be wrong, by models that did not see their rows."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from convlet.errors import DataError, SettingError
from convlet.tasks import MultiLabel, Regression
from convlet.training import Job
from convlet.training.splits import folds_of

_ODDS = 20  # A label is believed wrong if the suggested one is this many times as likely.


class Finding(NamedTuple):
    """`probability` is that of the given label. Of several, it is that of the least likely choice: to give or not."""

    row: int
    probability: float
    suggested: Any
    wrong: bool


def _folds(job: Job, count: int) -> np.ndarray:
    """The fold of each training row. One that has no weight is never learnt from, so any fold will do for it."""
    used = np.flatnonzero(job.weights[: len(job.rows) - job.dev_rows])
    groups, folds = job.groups()[: len(used)], np.zeros(len(job.rows) - job.dev_rows, int)
    if len(np.unique(groups)) < count:
        raise DataError(f"An audit in {count} folds needs at least {count} different texts, not counting near copies.")
    folds[used] = folds_of(groups, job.targets.select(used), count, np.random.default_rng(job.options.seed))
    return folds


def audit(job: Job, folds: int = 5, progress: Callable[[float], None] = lambda done: None) -> list[Finding]:
    """One for each training row, the most suspect first."""
    if not (type(folds) is int and 2 <= folds <= 100):
        raise SettingError(f"folds is {folds!r}, but it must be a whole number from 2 to 100.")
    rows, dev = np.split(np.arange(len(job.rows)), [len(job.rows) - job.dev_rows])
    dealt, findings, fold = _folds(job, folds), list[Finding](), 0

    def report(done: float) -> None:
        progress((fold + done) / folds)

    for fold in range(folds):
        own = rows[dealt == fold]
        task, scores = job.scores_of(job.part(rows[dealt != fold], dev).run(report), own)
        shares, truth, (places, offsets, _) = (
            task.probabilities(scores),
            np.zeros(scores.shape),
            job.targets.select(own),
        )
        truth[np.arange(len(own)).repeat(np.diff(offsets)), places] = 1
        if isinstance(task, MultiLabel):
            given = np.where(truth, shares, 1 - shares).min(axis=1)
            rival = 1 - given
        else:  # A score counts as the two marks round it.
            given, rival = (
                (truth * shares).sum(axis=1),
                task.confidences(scores) if isinstance(task, Regression) else shares.max(axis=1),
            )
        answers = task.label_lists(scores) if isinstance(task, MultiLabel) else task.answers(scores).tolist()
        wrong = (rival > _ODDS * given) & (rival > 0.5)
        findings += map(Finding, own.tolist(), given.tolist(), answers, wrong.tolist())
    return sorted(findings, key=lambda finding: (finding.probability, finding.row))
