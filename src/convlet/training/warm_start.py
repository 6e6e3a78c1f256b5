"""Where training starts from: nothing, or an initial model whose settings, labels, words and weights carry over.

The stages of `fit` ask a run's start for each of these, and never ask which kind it is.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from convlet.errors import DataError, SettingError
from convlet.model import Model
from convlet.model.record import Blend
from convlet.networks import settings_of
from convlet.networks.settings import SETTINGS, checked_settings
from convlet.ngrams.features import NgramFeatures
from convlet.ngrams.linear import LinearTerm
from convlet.support.arrays import Arrays
from convlet.support.messages import first_few
from convlet.tasks import Regression, Relation, Targets, Task, encode_labels
from convlet.tasks.abstention import Calibration
from convlet.tasks.labels import look_alikes
from convlet.text.inputs import Kind
from convlet.text.record_schema import RecordSchema
from convlet.text.records import are_records, as_records
from convlet.text.vocabulary import Vocabulary
from convlet.training.column_kinds import infer_schema
from convlet.training.relabelling import Relabelling
from convlet.training.soft_labels import SoftLabels
from convlet.training.synthetic_texts import synthetic_texts

_REHEARSAL_TEMPLATES = 2000
_SET_BY_SIZE = "epochs", "batch_size"
# New rows can calibrate a model if classes with this much of its prior have that much of their due among them.
_COVERED_PRIOR, _FAIR_FREQUENCY = 0.9, 0.25


class ColdStart:
    """Training from nothing.

    Attributes:
        model: the initial model.
        vocabulary, ngram_keys: what a new vocabulary and a new n-gram term have to include.
        negative_label: the label that means no relation, if the user names none.
    """

    model: Model | None = None
    vocabulary: Vocabulary | None = None
    ngram_keys = np.empty(0, np.uint64)
    negative_label: Any = None

    def settings(self, architecture: str, kind: Kind, chosen: Mapping[str, Any]) -> Mapping[str, Any]:
        """Return the settings that override the network's defaults, given those that the user has chosen."""
        return chosen

    def schema(self, kind: Kind, rows: Any) -> RecordSchema | None:
        """Return the columns to read, if the rows are records."""
        return infer_schema(as_records(rows)) if kind == "text" and are_records(rows) else None

    def encode_labels(self, labels: Any, n_rows: int, regress: bool) -> tuple[Task, Targets]:
        return (Regression.encode if regress else encode_labels)(labels, n_rows)

    def check_classes(self, task: Task, targets: Targets, weights: np.ndarray) -> None:
        if task.is_single_label and len(np.unique(targets.indices[weights > 0])) < 2:
            raise DataError("Only one class has rows with a weight above zero. Give weight to at least two.")

    def rehearsal(self, texts: Sequence[str], n_train: int, task: Task, seed: int, threads: int) -> SoftLabels | None:
        """Return more rows, modelled on the first `n_train` texts, so that what is already known is not forgotten."""
        return None

    def entity_orders(self, task: Relation) -> tuple[np.ndarray, np.ndarray]:
        """Return what is already known of `Directions.seen` and `Directions.symmetric`."""
        return np.zeros((2, len(task.classes)), bool), np.zeros(len(task.classes), bool)

    def overwrite(self, weights: Arrays, task: Task, vocabulary: Vocabulary) -> None:
        """Write what is already known over a network's random starting weights."""

    def ngram_term(self, features: NgramFeatures, words: list[str], task: Task) -> tuple[LinearTerm, Blend] | None:
        """Return the n-gram term that the SVM's weights add to, and the blend that it had."""
        return None

    def merged(self, model: Model, class_frequencies: np.ndarray) -> Model:
        """Complete a newly trained model. `class_frequencies` are those among the rows that calibrated it."""
        return model


class WarmStart(ColdStart):
    """With a `relabelling`, `model` has the new classes. What the original would answer is still what is rehearsed."""

    model: Model

    def __init__(self, model: Model, relabelling: Relabelling | None = None) -> None:
        self._original, self._mapping = model, None
        if relabelling:
            relabelling.check(model)
            model, self._mapping = relabelling.applied(model), relabelling.mapping(model.task.classes)[1]
        self.model, self.vocabulary = model, model.vocabulary
        self.ngram_keys = model.ngrams.keys if model.ngrams else ColdStart.ngram_keys
        self.negative_label = model.task.negative_label if isinstance(model.task, Relation) else None

    def settings(self, architecture: str, kind: Kind, chosen: Mapping[str, Any]) -> Mapping[str, Any]:
        """All carry over but those that suit only the number of rows. Structural ones cannot be changed."""
        model, recipe = self.model, asdict(self.model.network.recipe)
        if (architecture, kind) != (model.architecture, model.inputs.kind):
            raise SettingError(
                f"The initial model is {model.architecture!r} for {model.inputs.kind}s, so it cannot continue "
                f"as {architecture!r} for {kind}s. Give it the same, or train a new one."
            )
        for name, value in chosen.items():
            differs = _file_names(value) != _file_names(recipe[name]) if name == "vectors" else value != recipe[name]
            if differs and SETTINGS[name].is_structural:
                raise SettingError(
                    f"The initial model has {name}={recipe[name]!r}, and that cannot change. Leave it out."
                )
        recipe["learning_rate"] /= 1 if model.record.is_warm_started else 2  # Less of it is then forgotten.
        inherited = {name: recipe[name] for name in settings_of(architecture, kind) if name not in _SET_BY_SIZE}
        return checked_settings(inherited) | {name: value for name, value in chosen.items() if name != "vectors"}

    def schema(self, kind: Kind, rows: Any) -> RecordSchema | None:
        return self.model.inputs.schema

    def encode_labels(self, labels: Any, n_rows: int, regress: bool) -> tuple[Task, Targets]:
        task, targets = self.model.task.extended(labels, n_rows)
        known = set(self.model.task.classes.tolist())
        # Two spellings of one class would share its rows, and the model would be confident of neither.
        for group in look_alikes(task.classes.tolist()):
            old, new = ([label for label in group if (label in known) == is_old] for is_old in (True, False))
            if old and new:
                raise DataError(
                    f"The new label {new[0]!r} and the initial model's {old[0]!r} look alike. If they are one class, "
                    f"spell it {old[0]!r} in the new rows. If they are two, give the new one a clearly different name."
                )
        return task, targets

    def check_classes(self, task: Task, targets: Targets, weights: np.ndarray) -> None:
        """Only a model for texts can rehearse, so any other needs rows of all its classes."""
        kind, lacking = self.model.inputs.kind, np.setdiff1d(self.model.task.indices_in(task), targets.indices)
        if kind != "text" and task.has_labels and len(lacking):
            raise DataError(
                f"No row has {first_few(task.classes[lacking].tolist())}, and a model for {kind}s would forget that. "
                "Add some rows with each of the initial model's labels."
            )

    def rehearsal(self, texts: Sequence[str], n_train: int, task: Task, seed: int, threads: int) -> SoftLabels | None:
        """The network is to keep answering as it did alone, and the n-gram term as the whole model did."""
        model, indices = self._original, self.model.task.indices_in(task)
        if model.inputs.kind != "text":
            return None
        random = np.random.default_rng(seed)
        templates = [texts[row] for row in random.choice(n_train, _REHEARSAL_TEMPLATES)]
        texts = synthetic_texts(model, templates, random, threads)
        (weight, bias), rows = _output_layer(model).values(), model.inputs.of_texts(texts)
        outputs = [model.embed(rows, threads) @ weight.T + bias, model.logits(rows, threads)]
        if self._mapping is not None:
            is_kept = model.task.predicted_mask(outputs[1]) @ (self._mapping.sum(axis=1) == 0) == 0
            texts = list(compress(texts, is_kept))
            merged = ((model.task.probabilities(logits[is_kept]) @ self._mapping).clip(max=1) for logits in outputs)
            outputs = list(map(model.task.logits_for, merged))
        network_alone, whole_model = (SoftLabels.of(texts, self.model.task, logits, indices) for logits in outputs)
        return whole_model._replace(soft_targets=network_alone.soft_targets)

    def entity_orders(self, task: Relation) -> tuple[np.ndarray, np.ndarray]:
        (seen, symmetric), initial = super().entity_orders(task), self.model.task
        if isinstance(initial, Relation) and initial.directions:
            indices = initial.indices_in(task)
            seen[:, indices], symmetric[indices] = initial.directions.seen, initial.directions.symmetric
        return seen, symmetric

    def overwrite(self, weights: Arrays, task: Task, vocabulary: Vocabulary) -> None:
        initial = self.model.vocabulary
        rows = _rows_in(
            [*vocabulary.words, *vocabulary.ngram_keys.tolist()], [*initial.words, *initial.ngram_keys.tolist()]
        )
        for name, table in self.model.weights.embeddings.items():
            weights[name][rows[rows >= 0]] = table.dequantised(rows >= 0)
        output_layer, classes = _output_layer(self.model), self.model.task.indices_in(task)
        for name, values in {**self.model.weights.dense, **output_layer}.items():
            weights[name][classes if name in output_layer else ...] = values

    def ngram_term(self, features: NgramFeatures, words: list[str], task: Task) -> tuple[LinearTerm, Blend] | None:
        initial, blend = self.model.ngrams, self.model.record.blend
        if not (initial and blend.ngrams):
            return None
        unseen, classes = features.unseen, self.model.task.indices_in(task)
        terms = [*words[: unseen.start], *[None] * (unseen.stop - unseen.start), *features.keys.tolist()]
        new_rows = _rows_in(terms, [*self.model.vocabulary.words[: initial.n_words], *initial.keys.tolist()])
        squared_norms, biases = np.zeros(len(terms), np.float32), np.full(len(task.classes), -1, np.float32)
        squared_norms[new_rows[new_rows >= 0]] = initial.squared_norms[new_rows >= 0]
        biases[classes] = initial.biases / blend.ngrams

        rows, columns, values = initial.nonzero()
        is_kept, values = new_rows[rows] >= 0, values * initial.scales[rows] / np.float32(blend.ngrams)
        coordinates = new_rows[rows[is_kept]], classes[columns[is_kept]]
        weights = sparse.csc_array((values[is_kept], coordinates), (len(terms), len(biases)))
        return LinearTerm(features, weights, squared_norms, biases), blend

    def merged(self, model: Model, class_frequencies: np.ndarray) -> Model:
        initial, indices = self.model, self.model.task.indices_in(model.task)
        rows = initial.record.rows + model.record.rows
        prior = model.class_prior * (model.record.rows / rows)
        prior[indices] += initial.class_prior * (initial.record.rows / rows)
        model = replace(model, class_prior=prior).with_record(rows=rows, is_warm_started=True)

        if model.typicality.directions is not None and initial.typicality.directions is not None:
            directions = model.typicality.directions.copy()
            has_no_rows = ~directions[indices].any(axis=1)
            directions[indices[has_no_rows]] = initial.typicality.directions[has_no_rows]
            model = replace(model, typicality=replace(model.typicality, directions=directions))

        covered_prior = prior[class_frequencies >= _FAIR_FREQUENCY * prior].sum()
        if not model.task.has_labels or covered_prior >= _COVERED_PRIOR * prior.sum():
            return model
        score = model.record.validation_score and model.record.validation_score._replace(partial=True)
        return replace(model, calibration=Calibration.lacking("continued")).with_record(validation_score=score)


def _output_layer(model: Model) -> dict[str, np.ndarray]:
    """Return the output layer as it was trained, before the blend was folded in."""
    dense, blend = model.weights.dense, model.record.blend
    bias = (dense["output.bias"] - blend.shift) / blend.network
    return {"output.weight": dense["output.weight"] / blend.network, "output.bias": bias}


def _file_names(vectors: str) -> list[str]:
    """A model keeps its vectors' names without their folders."""
    return [Path(source).name for source in vectors.split("+")]


def _rows_in(entries: list[Any], initial_entries: list[Any]) -> np.ndarray:
    """Return the index in `entries` of each of `initial_entries`, or -1."""
    rows = {entry: row for row, entry in enumerate(entries)}
    return np.array([rows.get(entry, -1) for entry in initial_entries], np.int64)
