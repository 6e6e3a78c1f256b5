"""Renaming, merging and dropping a model's labels, as the start of a warm start."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from convlet.errors import DataError, SettingError
from convlet.model import Model
from convlet.networks import build
from convlet.ngrams.weights import NgramWeights
from convlet.support.messages import first_few
from convlet.tasks import MultiLabel, Relation
from convlet.tasks.labels import number_labels


class Relabelling(NamedTuple):
    """Labels that are renamed to the same one are merged."""

    renamed: Mapping[Any, Any]
    dropped: Collection[Any]

    def check(self, model: Model) -> None:
        task = model.task
        if not task.has_labels or isinstance(task, Relation) or getattr(task, "as_matrix", False):
            raise SettingError("Only a classifier of texts or pairs has labels to rename or drop. Train a new model.")
        known = task.class_indices()
        if unknown := [label for label in (*self.renamed, *self.dropped) if label not in known]:
            raise SettingError(f"The initial model has no label {first_few(unknown)}. It has {first_few(known, 20)}.")
        if both := [label for label in self.dropped if label in self.renamed]:
            raise SettingError(f"The label {both[0]!r} is both renamed and dropped. Choose one.")
        if len(set(self.dropped)) == len(known):
            raise SettingError("Every label of the initial model is dropped. Train a new one.")

    def check_absent(self, labels: Collection[Any]) -> None:
        """Raise if new rows still have a label that is to go."""
        if stale := [label for label in labels if self.of_row(label) != label]:
            raise DataError(f"The new rows still have the label {stale[0]!r}. Rename it there too, or leave them out.")

    def of_row(self, label: Any) -> Any:
        """Return a new row's label under its new name, or None if it is dropped.

        A name that is also a new name, as when two are swapped, is taken to be new already.
        """
        if isinstance(label, list):
            return [each for each in dict.fromkeys(map(self.of_row, label)) if each is not None]
        if label in self.renamed.values():
            return label
        return None if label in self.dropped else self.renamed.get(label, label)

    def mapping(self, classes: np.ndarray) -> tuple[np.ndarray, sparse.csr_array]:
        """Return the new classes, and a 0/1 matrix of shape (old classes, new classes)."""
        kept = [(row, label) for row, label in enumerate(classes.tolist()) if label not in self.dropped]
        rows, labels = [row for row, _ in kept], [self.renamed.get(label, label) for _, label in kept]
        new, columns = number_labels(labels, rows, classes.dtype if set(map(type, labels)) == {int} else None)
        return new, sparse.csr_array((np.ones(len(rows), np.float32), (rows, columns)), (len(classes), len(new)))

    def applied(self, model: Model) -> Model:
        """Return rough starting weights for the new classes. They are no model to predict with."""
        classes, matrix = self.mapping(model.task.classes)
        means, task, blend = matrix / matrix.sum(axis=0), replace(model.task, classes=classes), model.record.blend
        if isinstance(task, MultiLabel):
            task = replace(task, thresholds=task.thresholds @ means)
        output = {
            name: (means.T @ model.weights.dense[name]).astype(np.float32) for name in ("output.weight", "output.bias")
        }
        typicality, prior = model.typicality, model.class_prior @ matrix
        if (centroids := typicality.centroids) is not None:
            typicality = typicality.with_centroids(matrix.T @ centroids)
        return replace(
            model,
            task=task,
            network=build(
                model.architecture, model.inputs.kind, model.network.recipe, model.vocabulary.size, len(classes)
            ),
            weights=replace(model.weights, dense={**model.weights.dense, **output}, step_sizes=None),
            ngrams=model.ngrams and _merged_ngrams(model.ngrams, matrix, blend.ngrams),
            class_prior=prior / prior.sum() if task.is_single_label else prior.clip(max=1),
            typicality=typicality,
        )


def _merged_ngrams(ngrams: NgramWeights, matrix: sparse.csr_array, unit: float) -> NgramWeights:
    """An SVM's margin is near `unit` in its class and near minus that elsewhere, so a union's is about their sum."""
    rows, classes, values = ngrams.nonzero()
    shape = len(ngrams.scales), len(ngrams.biases)
    merged = sparse.csr_array((values.astype(np.float32), (rows, classes)), shape) @ matrix
    largest = abs(merged).max(axis=1).toarray().clip(1) / 127
    return replace(
        ngrams,
        values=np.rint(merged.data / largest.repeat(np.diff(merged.indptr))).astype(np.int8),
        scales=(ngrams.scales * largest).astype(np.float32),
        biases=((ngrams.biases + unit) @ matrix - unit).astype(np.float32),
        classes=merged.indices.astype(np.int32),
        offsets=merged.indptr.astype(np.int64),
    )
