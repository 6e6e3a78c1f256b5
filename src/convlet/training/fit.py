"""One training run: prepare, train, calibrate, assemble."""

from dataclasses import replace

import numpy as np

from convlet.model import Model
from convlet.ops.weights import Weights
from convlet.training.calibration import Calibrated, calibrate
from convlet.training.config import TrainingConfig
from convlet.training.cross_validation import FOLDS, cross_validate, cross_validates
from convlet.training.dataset import Dataset
from convlet.training.devices import resources_for
from convlet.training.monitor import SILENT, Monitor
from convlet.training.prepare import Prepared, prepare
from convlet.training.soft_labels import SoftLabels
from convlet.training.train import Trained, train


def fit(
    dataset: Dataset, config: TrainingConfig, monitor: Monitor = SILENT, teacher_labels: SoftLabels | None = None
) -> Model:
    """Train a model. In a process group every rank trains, and rank 0 does the rest and shares the model."""
    # A teacher has seen the training rows, so its labels would give the folds away.
    has_folds = teacher_labels is None and cross_validates(dataset, config)
    training_part = 1 / FOLDS if has_folds else 1

    def run() -> Model:
        with resources_for(config.device, config.seed, threads=1, with_torch=config.needs_torch):
            random = np.random.default_rng(config.seed)
            prepared = prepare(dataset, config, teacher_labels, random, monitor.say)
            # A teacher's labels are too many to overfit, so a rise in the validation loss is then only noise.
            trained = train(prepared, config, random, monitor.between(0, training_part), teacher_labels is None)
            return config.process_group.from_rank_zero(lambda: finish(prepared, trained))

    def finish(prepared: Prepared, trained: Trained) -> Model:
        folds = (
            cross_validate(prepared, config, trained.epochs, monitor.between(training_part, 1)) if has_folds else None
        )
        return _assemble(prepared, trained, calibrate(prepared, trained, folds, config), config)

    model = monitor.supervise(run)
    monitor.progress(1.0)
    return model


def _assemble(prepared: Prepared, trained: Trained, calibrated: Calibrated, config: TrainingConfig) -> Model:
    network, blend = prepared.problem.network, calibrated.blend
    output_layer = {
        "output.weight": trained.weights["output.weight"] * blend.network,
        "output.bias": trained.weights["output.bias"] * blend.network + blend.shift,
    }
    model = Model(
        architecture=config.architecture,
        inputs=prepared.training_set.inputs,
        vocabulary=prepared.vocabulary,
        network=network,
        weights=Weights.from_floats(network.parameters(), trained.weights | output_layer),
        ngrams=trained.ngrams and trained.ngrams.quantised(blend.ngrams),
        task=calibrated.task,
        class_prior=prepared.class_prior,
        calibration=calibrated.calibration,
        typicality=calibrated.typicality,
        record=replace(
            prepared.record,
            rows=trained.rows,
            epochs=trained.epochs,
            blend=blend,
            validation_score=calibrated.score,
            learning_curve=trained.learning_curve,
        ),
    )
    model = config.start.merged(model, calibrated.class_frequencies)
    # Training had numbers in the order of their spelling.
    return model.reordered(model.task.classes.argsort()).with_step_sizes(config.threads)
