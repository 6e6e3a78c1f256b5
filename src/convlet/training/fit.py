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
    """Train a model. With a checkpoint the stages run in a thread of their own, so that Ctrl-C is seen at once."""
    model = monitor.supervise(lambda: _run_stages(dataset, config, monitor, teacher_labels))
    monitor.progress(1.0)
    return model


def _run_stages(dataset: Dataset, config: TrainingConfig, monitor: Monitor, teacher_labels: SoftLabels | None) -> Model:
    # A teacher has seen the training rows, so its labels would give the folds away. They are also too many to overfit,
    # so a rise in the validation loss is then only noise.
    has_teacher = teacher_labels is not None and teacher_labels.saw_labels
    has_folds = not has_teacher and cross_validates(dataset, config)
    training_done, random = 1 / FOLDS if has_folds else 1, np.random.default_rng(config.seed)

    with resources_for(config.device, config.seed, threads=1, with_torch=config.needs_torch):
        prepared = prepare(dataset, config, teacher_labels, random, monitor.say)
        trained = train(prepared, config, random, monitor.between(0, training_done), may_stop_early=not has_teacher)

        def finish() -> Model:
            rest = monitor.between(training_done, 1)
            out_of_fold = cross_validate(prepared, config, trained.epochs, rest) if has_folds else None
            calibrated = calibrate(prepared, trained, out_of_fold, config)
            return _assemble(prepared, trained, calibrated, config)

        # In a process group every rank trains, and rank 0 alone does the rest.
        return config.process_group.from_rank_zero(finish)


def _assemble(prepared: Prepared, trained: Trained, calibrated: Calibrated, config: TrainingConfig) -> Model:
    network, blend = prepared.problem.network, calibrated.blend
    output_layer = {
        "output.weight": trained.weights["output.weight"] * blend.network,
        "output.bias": trained.weights["output.bias"] * blend.network + blend.biases(prepared.log_prior),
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
    # Training sorts labels as strings, so that 10 and "10" give one model. The result has them in their own order.
    return model.reordered(model.task.classes.argsort()).with_step_sizes(config.threads)
