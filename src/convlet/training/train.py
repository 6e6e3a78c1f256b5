"""The second stage of `fit`: training the network and the n-gram term, and choosing when to stop."""

import logging
from dataclasses import asdict
from typing import NamedTuple

import numpy as np

from convlet.metrics import format_metric
from convlet.ngrams.linear import LinearTerm
from convlet.support.arrays import pack_strings
from convlet.support.cache import digest_of
from convlet.training.config import TrainingConfig
from convlet.training.loop.cpu import CpuTrainer
from convlet.training.loop.schedule import Schedule
from convlet.training.loop.trainer import Trainer
from convlet.training.monitor import Monitor
from convlet.training.prepare import Prepared
from convlet.training.validation import Outputs, validate

_LOG = logging.getLogger("convlet")
_MIN_REFITTED_FRACTION = 0.01  # Fewer validation rows than this would add too little to fit the n-gram term again.


class Trained(NamedTuple):
    """The result of training.

    Attributes:
        rows, epochs: how many of the user's rows, and how many epochs, are behind the weights.
        validation: the outputs on the validation rows before any training on those, if there are such rows.
        is_refitted: whether training then went on with the validation rows too.
    """

    weights: dict[str, np.ndarray]
    ngrams: LinearTerm | None
    rows: int
    epochs: int
    learning_curve: list[list[float]]
    validation: Outputs | None
    is_refitted: bool


def new_trainer(prepared: Prepared, config: TrainingConfig, random: np.random.Generator) -> Trainer:
    problem = prepared.problem
    weights = problem.initial_weights(random)
    weights["output.bias"][:] = problem.task.initial_bias(prepared.class_prior)
    config.start.overwrite(weights, problem.task, prepared.vocabulary)
    if config.device == "cpu":
        return CpuTrainer(problem, weights, config)
    from convlet.training.loop.gpu import GpuTrainer

    return GpuTrainer(problem, weights, config)


def outputs_on(rows: np.ndarray, trainer: Trainer, prepared: Prepared, term: LinearTerm | None) -> np.ndarray:
    """Return the network's logits and the n-gram term's margins, shape (2, rows, classes)."""
    logits = trainer.logits(rows)
    return np.stack([logits, prepared.ngrams.margins(term, rows) if prepared.ngrams and term else 0 * logits])


def train(
    prepared: Prepared, config: TrainingConfig, random: np.random.Generator, monitor: Monitor, may_stop_early: bool
) -> Trained:
    rows, recipe = prepared.training_set, prepared.problem.network.recipe
    train_rows, validation_rows = np.flatnonzero(rows.is_train), rows.validation_rows
    trainer = new_trainer(prepared, config, random)
    schedule = Schedule(trainer, recipe.epochs, random, monitor.progress, config.process_group)
    _resume(schedule, trainer, prepared, config, monitor)
    monitor.progress(0.0)
    term, curve = prepared.fit_ngrams(rows.is_train, random), list[list[float]]()

    def outputs() -> np.ndarray:
        return outputs_on(validation_rows, trainer, prepared, term)

    def scores() -> np.ndarray:
        result = validate(prepared, Outputs(validation_rows, *outputs()))
        return np.append([result.score.value, result.score.loss], result.row_losses)

    def after_epoch() -> tuple[float, np.ndarray]:
        (value, loss), row_losses = np.split(schedule.remembered(scores), [2])
        curve.append([round(float(value), 4), round(float(loss), 4)])
        monitor.on_epoch(float(loss))
        metric = rows.task.metric_name
        _LOG.info("Epoch %d: validation %s %s, loss %.4f.", len(curve), metric, format_metric(metric, value), loss)
        return value, row_losses

    is_worthwhile = len(validation_rows) > _MIN_REFITTED_FRACTION * len(train_rows)
    is_refitted = is_worthwhile and recipe.stopping == "adaptive" and bool(rows.is_trainable.all())
    if not len(validation_rows):
        schedule.run_all(train_rows)
    elif recipe.stopping == "best":
        schedule.keep_best(train_rows, lambda: after_epoch()[0])
    else:
        schedule.run_until_overfitting(train_rows, lambda: after_epoch()[1], may_stop_early)
        if not is_refitted:
            schedule.anneal(train_rows)
    validation = Outputs(validation_rows, *schedule.remembered(outputs)) if len(validation_rows) else None
    if is_refitted:  # The validation rows have done their work. They count twice now, having missed the other epochs.
        late = np.flatnonzero(~rows.is_train)
        schedule.anneal(np.concatenate([train_rows, late, late]))
        term = prepared.fit_ngrams(rows.is_trainable, random)

    if not all(np.isfinite(array).all() for array in trainer.weights().values()):
        raise trainer.divergence()
    n_rows = (len(rows.weights) if is_refitted else len(train_rows)) - rows.n_synthetic
    return Trained(trainer.weights(), term, n_rows, schedule.epoch, curve, validation, is_refitted)


def _resume(schedule: Schedule, trainer: Trainer, prepared: Prepared, config: TrainingConfig, monitor: Monitor) -> None:
    """Restore any checkpoint of the same run, on every rank."""
    group = config.process_group
    if monitor.checkpoint or group.size > 1:
        group.check_same(digest := _digest(prepared, config))
        if monitor.checkpoint and group.rank == 0:
            hardware = config.threads, group.size, config.device.partition(":")[0]
            monitor.checkpoint.follow(schedule, digest_of([digest, hardware], trainer.weights().values()))
        schedule.match_rank_zero()


def _digest(prepared: Prepared, config: TrainingConfig) -> str:
    """Return a digest of what is to be learnt, and with which settings."""
    rows, (network, corpus, *_) = prepared.training_set, prepared.problem
    settings = prepared.record.to_json(), config.architecture, asdict(network.recipe), rows.task.inputs_json()
    inputs = corpus.ids, corpus.offsets, corpus.depths, corpus.bags, pack_strings(corpus.words)
    entity_positions = corpus.row_features if network.layout.entities else None  # A pair's follow from its texts.
    targets = *rows.soft_targets, rows.weights, rows.is_train, rows.is_trainable
    return digest_of(settings, (*inputs, entity_positions, *targets))
