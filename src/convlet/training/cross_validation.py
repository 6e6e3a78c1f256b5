"""Out-of-fold outputs for calibrating a small model, since a tenth of a small set shows little."""

from dataclasses import replace

import numpy as np

from convlet.training.config import TrainingConfig
from convlet.training.dataset import Dataset
from convlet.training.loop.distributed import ProcessGroup
from convlet.training.loop.schedule import Schedule
from convlet.training.monitor import Monitor
from convlet.training.prepare import Prepared
from convlet.training.splits import folds_of
from convlet.training.train import new_trainer, outputs_on
from convlet.training.validation import Outputs

FOLDS = 3  # Their models together take nearly twice as long as the real one.
MIN_GROUPS, MAX_ROWS = 30, 3000
_EPOCH_FRACTION = 0.85  # The last epochs add little, and the folds are most of a small fit's time.


def cross_validates(dataset: Dataset, config: TrainingConfig) -> bool:
    if not (config.cross_validate and dataset.task.has_labels) or dataset.n_dev or config.validation_fraction == 0:
        return False
    return int(np.count_nonzero(dataset.weights)) < MAX_ROWS and len(np.unique(dataset.groups)) >= MIN_GROUPS


def cross_validate(prepared: Prepared, config: TrainingConfig, epochs: int, monitor: Monitor) -> Outputs:
    """Score each row with a model that was trained as the real one was, but without that row's fold."""
    rows, config = prepared.training_set, replace(config, process_group=ProcessGroup())
    random = np.random.default_rng(config.seed)
    folds = folds_of(rows.groups, rows.targets, FOLDS, random)
    scored = rows.for_calibration(np.arange(len(folds)))
    outputs = np.empty((2, len(scored), len(rows.task.classes)), np.float32)
    for fold in range(FOLDS):
        is_train, is_scored = (rows.parents < 0) | (folds[rows.parents] != fold), folds[scored] == fold
        trainer = new_trainer(prepared, config, random)
        progress = monitor.between(fold / FOLDS, (fold + 1) / FOLDS).progress
        schedule = Schedule(trainer, round(_EPOCH_FRACTION * epochs), random, progress, config.process_group)
        schedule.run_all(np.flatnonzero(is_train))
        term = prepared.fit_ngrams(is_train, random)
        outputs[:, is_scored] = outputs_on(scored[is_scored], trainer, prepared, term)
    return Outputs(scored, *outputs)
