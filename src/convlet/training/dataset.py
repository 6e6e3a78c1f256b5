"""A user's labelled rows, checked."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, compress
from typing import Any

import numpy as np

from convlet.errors import DataError, SettingError
from convlet.model import Model
from convlet.support.cache import digest_of
from convlet.tasks import Relation, Targets, Task
from convlet.text.duplicates import Duplicates, find_duplicates
from convlet.text.inputs import Inputs, ParsedRows
from convlet.text.mentions import bags_of
from convlet.text.record_schema import RecordSchema
from convlet.text.records import CHUNK_ROWS, Records, as_records
from convlet.text.stored import StoredTexts, stored
from convlet.text.strings import check_texts
from convlet.text.trees import is_treebank, without_brackets
from convlet.training.config import TrainingConfig
from convlet.training.splits import row_groups, validation_mask


@dataclass(frozen=True, eq=False)
class Dataset:
    """Texts, pairs, mentions or records with their targets and weights.

    Attributes:
        texts: as in `ParsedRows`, but with any trees still in their brackets.
        weights: shape (rows,), with the class weights multiplied in and a mean of 1. A row with 0 takes no part.
        class_weights: shape (classes,).
        parameters: the user's `class_weight` and `negative`, for the model to keep.
        n_dev: how many of the rows, at the end, are the user's own validation set.
    """

    inputs: Inputs
    rows: Sequence[Any]
    texts: Sequence[str]
    task: Task
    targets: Targets
    weights: np.ndarray
    class_weights: np.ndarray
    parameters: Mapping[str, Any]
    n_dev: int = 0

    @staticmethod
    def checked(
        config: TrainingConfig,
        rows: Any,
        labels: Any,
        sample_weight: Any = None,
        class_weight: Any = None,
        regress: bool = False,
        negative: Any = None,
        schema: RecordSchema | None = None,
    ) -> "Dataset":
        """With `regress`, the labels are numbers on a scale. Without a `schema`, that of records is inferred."""
        rows = list(rows) if isinstance(rows, Iterator) else rows
        inputs = Inputs(
            config.kind, config.template.recipe.tokens, schema=schema or config.start.schema(config.kind, rows)
        )
        rows, texts = _checked_rows(inputs, rows)
        task, targets = config.start.encode_labels(labels, len(rows), regress)
        parameters = {"class_weight": class_weight}
        if config.kind == "relation":
            if task.is_multi_label:
                raise DataError("A mention has one relation. For several, repeat the row with each of them.")
            negative = config.start.negative_label if negative is None else negative
            task = Relation.of(task.classes, negative)
            parameters |= {} if negative is None else {"negative": task.negative_label}
        elif negative is not None:
            raise SettingError(
                "negative names the label that means no relation, but these rows have no marked entities."
            )

        weights, class_weights = checked_weights(sample_weight, len(rows)), np.ones(len(task.classes))
        if class_weight is not None:
            class_weights = _class_weights(class_weight, task, targets, weights)
            weights = weights * class_weights[targets.indices]
        if isinstance(class_weight, Mapping):  # As pairs, because the keys of a JSON object are always strings.
            parameters["class_weight"] = list(
                map(list, zip(task.classes.tolist(), class_weights.tolist(), strict=True))
            )
        if not weights.any():
            raise DataError("The weights are all zero. Give some rows a weight above zero.")
        config.start.check_classes(task, targets, weights)
        weights = weights / weights.max()
        weights = (weights / weights[weights > 0].mean()).astype(np.float32)
        return Dataset(inputs, rows, texts, task, targets, weights, class_weights, parameters)

    @property
    def n_train(self) -> int:
        return len(self.rows) - self.n_dev

    def with_dev(self, rows: Any, labels: Any) -> "Dataset":
        """Return the dataset with a validation set of the user's own, which is never trained on."""
        rows, texts = _checked_rows(self.inputs, rows)
        all_rows: Any = (
            self.rows.followed_by(rows) if isinstance(self.rows, Records) else stored(chain(self.rows, rows))
        )
        return replace(
            self,
            rows=all_rows,
            texts=all_rows if self.texts is self.rows else stored(chain(self.texts, texts)),
            targets=self.targets.followed_by(self.task.targets_of(labels, len(rows))),
            weights=np.append(self.weights, np.ones(len(rows), np.float32)),
            n_dev=self.n_dev + len(rows),
        )

    def subset(self, train: np.ndarray, dev: np.ndarray | None = None) -> "Dataset":
        """Return the rows with these indices, with the same classes."""
        indices, step = train if dev is None else np.append(train, dev), self.inputs.texts_per_row
        rows = [self.rows[row] for row in indices.tolist()]
        text_indices = (step * indices[:, None] + range(step)).ravel()
        return replace(
            self,
            rows=rows,
            texts=rows if self.texts is self.rows else [self.texts[text] for text in text_indices.tolist()],
            targets=self.targets.select(indices),
            weights=self.weights[indices],
            n_dev=len(indices) - len(train),
        )

    # These cover only the rows that have a weight.

    def weighted(self, texts: Sequence[str]) -> Sequence[str]:
        """Return those of `texts`, which are in the order of the dataset's own, whose rows have a weight."""
        return texts if self.weights.all() else stored(compress(texts, self.weights.repeat(self.inputs.texts_per_row)))

    @cached_property
    def bags(self) -> list[Hashable]:
        return list(compress(bags_of(self.rows, self.texts), self.weights)) if self.inputs.kind == "relation" else []

    @cached_property
    def duplicates(self) -> Duplicates:
        texts = self.weighted(self.texts)
        return find_duplicates(list(map(without_brackets, texts)) if is_treebank(texts) else texts)

    @cached_property
    def groups(self) -> np.ndarray:
        """For each row, the first of those that stay with it in every split."""
        return row_groups(self.duplicates, self.inputs.kind, self.bags)

    def split(self, fraction: float | None, seed: int | np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices of the training rows and of the validation rows."""
        rows = np.flatnonzero(self.weights)
        is_validation = rows >= self.n_train
        if not self.n_dev:
            random = np.random.default_rng(seed)
            is_validation = validation_mask(self.groups, self.targets.select(rows), fraction, random)
        return rows[~is_validation], rows[is_validation]

    def digest(self) -> str:
        """Return a digest of the rows, the labels and the weights."""
        values = list(self.texts), list(map(str, self.bags)), self.task.to_json(), self.task.inputs_json(), self.n_dev
        return digest_of(values, (*self.targets, self.weights))

    def predicted_by(self, model: Model, rows: np.ndarray, threads: int) -> tuple[Task, np.ndarray]:
        """Return the task and the logits of a model that was trained on a subset, with the classes in this order."""
        order = self.task.classes.argsort().argsort()
        logits = model.logits([self.rows[row] for row in rows.tolist()], threads)
        return model.task.reordered(order), logits[:, order]


def _checked_rows(inputs: Inputs, rows: Any) -> ParsedRows:
    if isinstance(rows, StoredTexts) and not inputs.schema:
        return ParsedRows(rows, rows)
    if not inputs.schema:
        return inputs.checked(rows)
    records = as_records(rows, inputs.schema.names)
    parts = (records[start : start + CHUNK_ROWS] for start in range(0, len(records), CHUNK_ROWS))
    check_texts(texts := stored(chain.from_iterable(inputs.checked(part).texts for part in parts)))
    return ParsedRows(records, texts)


def _class_weights(class_weight: Any, task: Task, targets: Targets, weights: np.ndarray) -> np.ndarray:
    if not task.is_single_label:
        raise SettingError("class_weight needs one class for each row. Use sample_weight.")
    classes = task.classes.tolist()
    if isinstance(class_weight, str) and class_weight == "balanced":
        totals = np.bincount(targets.indices, weights, len(classes))
        return np.divide(1, totals, out=np.zeros(len(classes)), where=totals > 0)
    if not isinstance(class_weight, Mapping):
        raise SettingError(f"class_weight is {class_weight!r}, but it must be 'balanced' or a dict by label.")
    # A fold of a cross-validation may lack a class, so a spare key is a fault only if some class has none.
    if (spare := class_weight.keys() - classes) and set(classes) - class_weight.keys():
        raise SettingError(f"class_weight has {spare.pop()!r}, which is not a label. Some are {classes[:5]}.")
    return checked_weights([class_weight.get(label, 1) for label in classes], len(classes), "class_weight")


def checked_weights(values: Any, rows: int, name: str = "sample_weight") -> np.ndarray:
    if values is None:
        return np.ones(rows)
    try:
        weights = np.asarray(values, np.float64)
    except (TypeError, ValueError):
        raise DataError(f"{name} holds something that is not a number. Give one number for each row.") from None
    if weights.shape != (rows,):
        raise DataError(f"{name} has the shape {weights.shape}. Give one number for each of the {rows:,} rows.")
    if len(wrong := np.flatnonzero(~np.isfinite(weights) | (weights < 0))):
        raise DataError(f"{name} is {weights[wrong[0]]} at position {wrong[0]}. Use finite numbers, 0 or more.")
    return weights
