"""The first stage of `fit`: from a dataset to a split, a vocabulary and a network."""

from collections.abc import Callable
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

import convlet
from convlet.model.record import TrainingRecord
from convlet.networks import build
from convlet.ngrams.linear import LinearTerm
from convlet.tasks import Relation
from convlet.tasks.entity_types import EntityTypes
from convlet.text.vocabulary import Vocabulary
from convlet.training import privacy
from convlet.training.config import TrainingConfig
from convlet.training.dataset import Dataset
from convlet.training.entity_order import with_entity_orders
from convlet.training.loop.trainer import Problem
from convlet.training.ngram_learner import NgramLearner
from convlet.training.phrases import weighted_by_length, with_phrases
from convlet.training.soft_labels import SoftLabels
from convlet.training.training_set import TrainingSet
from convlet.training.vocabulary import choose_vocabulary


class Prepared(NamedTuple):
    """All that the later stages work on.

    Attributes:
        log_prior: shape (classes,), centred. It is zero where the blend is not to correct for it.
        ngrams: fits the n-gram term. It is None if the model has none, and on every rank but 0.
        record: what is known so far of the model's training record.
    """

    training_set: TrainingSet
    class_prior: np.ndarray
    log_prior: np.ndarray
    vocabulary: Vocabulary
    problem: Problem
    ngrams: NgramLearner | None
    record: TrainingRecord

    def fit_ngrams(self, mask: np.ndarray, random: np.random.Generator) -> LinearTerm | None:
        return self.ngrams.fit(mask, random) if self.ngrams else None


def prepare(
    dataset: Dataset,
    config: TrainingConfig,
    teacher_labels: SoftLabels | None,
    random: np.random.Generator,
    say: Callable[[str], None],
) -> Prepared:
    rows, class_prior, n_soft = _training_set(dataset, config, teacher_labels, random, say)
    recipe = config.recipe(int(rows.is_trainable.sum()))
    rows, corpus, vocabulary, coverage = choose_vocabulary(rows, config, recipe)
    for source in coverage:
        source.report(say)
    parameters = {"random_state": config.seed, "validation_fraction": config.validation_fraction, **dataset.parameters}
    if vocabulary.pieces and not config.start.vocabulary:  # The model keeps the sources' names without their folders.
        names = "+".join(source.source for source in coverage)
        recipe = replace(recipe, vectors=names, dimensions=vocabulary.pieces.dimensions)
        parameters |= {"vectors": names} if "vectors" in config.settings else {}
    record = TrainingRecord(
        version=convlet.__version__,
        parameters={**config.settings, **parameters},
        coverage=[source._asdict() for source in coverage],
    )

    network = build(config.architecture, config.kind, recipe, vocabulary.size, len(rows.task.classes))
    network.check_size()
    arranged = replace(corpus.arranged(rows.texts, vocabulary, network.layout), bags=rows.bags)
    problem = Problem(
        network, privacy.with_numbers_by_shape(arranged), vocabulary.pieces, rows.task, rows.soft_targets, rows.weights
    )
    has_ngrams = recipe.ngrams and config.process_group.rank == 0
    ngrams = NgramLearner(corpus, rows, vocabulary.words, config, n_soft) if has_ngrams else None
    log_prior = np.zeros(len(class_prior), np.float32)
    if recipe.ngrams and rows.task.is_single_label and class_prior.all() and not n_soft:
        log_prior[:] = np.log(class_prior) - np.log(class_prior).mean()
    return Prepared(rows, class_prior, log_prior, vocabulary, problem, ngrams, record)


def _training_set(
    dataset: Dataset,
    config: TrainingConfig,
    teacher_labels: SoftLabels | None,
    random: np.random.Generator,
    say: Callable[[str], None],
) -> tuple[TrainingSet, np.ndarray, int]:
    """Return the rows to learn from, the classes' frequencies among the user's own, and how many have soft labels."""
    rows, trees = TrainingSet.of(dataset, config, random)
    class_prior, phrases = rows.class_frequencies(), config.template.recipe.phrases
    if rows.inputs.is_treebank and phrases != "none" and config.kind == "text" and rows.task.is_single_label:
        rows = with_phrases(rows, list(compress(trees, dataset.weights)), dataset.class_weights)
        if count := len(rows.weights) - len(rows.groups):
            say(f"The trees give {count:,} labelled phrases to learn from as well.")
        rows = weighted_by_length(rows) if phrases == "by-length" else rows
    if isinstance(rows.task, Relation):
        task = replace(rows.task, entity_types=_entity_types(dataset, config))
        rows = with_entity_orders(rows, task, config.start, config.seed)
    rehearsal = config.start.rehearsal(dataset.texts, dataset.n_train, rows.task, config.seed, config.threads)
    if soft_labels := teacher_labels or rehearsal:
        return rows.with_soft_labels(soft_labels), class_prior, soft_labels.targets.n_rows
    return rows, class_prior, 0


def _entity_types(dataset: Dataset, config: TrainingConfig) -> EntityTypes | None:
    labels, initial = dataset.task.classes[dataset.targets.indices].tolist(), config.start.model
    labelled = compress(zip(dataset.rows, labels, strict=True), dataset.weights[: dataset.n_train])
    return EntityTypes.of(labelled, getattr(initial and initial.task, "entity_types", None))
