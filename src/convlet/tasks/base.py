"""What a task decides: how labels are encoded, the loss, the metric, what is calibrated, and how logits are decoded."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, ClassVar, Self

import numpy as np

from convlet.errors import DataError
from convlet.metrics import Score
from convlet.support.arrays import offsets_of
from convlet.tasks.decoding import Decisions, Decoder, DecodingRule
from convlet.tasks.targets import Targets

LabelLists = Sequence[Sequence[Any]]  # For each row, its labels or its one score.


@dataclass(frozen=True, eq=False)
class Task(ABC):
    """The defaults are those of a softmax over the classes. `logits` always has the shape (rows, classes).

    Attributes:
        has_labels: whether the answers are labels, which have a precision and may be withheld, and not numbers.
        is_single_label, is_multi_label: whether a row has exactly one class, or may have any number.
    """

    name: ClassVar[str]
    has_labels: ClassVar[bool] = True
    is_multi_label: ClassVar[bool] = False
    is_single_label: ClassVar[bool] = False
    classes: np.ndarray

    @abstractmethod
    def to_json(self) -> dict[str, Any]: ...

    def inputs_json(self) -> dict[str, Any]:
        """Return what the task keeps under `inputs` in a model's header."""
        return {"negative": None}

    def reordered(self, order: np.ndarray) -> Self:
        """Return the same task with the class `order[i]` as its class i."""
        return replace(self, classes=self.classes[order])

    # Labels

    @abstractmethod
    def checked_labels(self, labels: Any, n_rows: int) -> list[list[Any]]:
        """Return a user's labels for some other rows as a list for each row. They need not be among the classes."""

    def targets_of(self, labels: Any, n_rows: int) -> Targets:
        """Encode a user's labels for a validation set."""
        indices, rows = self.class_indices(), []
        for position, row in enumerate(self.checked_labels(labels, n_rows)):
            if unknown := [label for label in row if label not in indices]:
                raise DataError(
                    f"The held-out row at position {position} has the label {unknown[0]!r}, which no training row has. "
                    "Move that row to the training data, or drop it."
                )
            rows.append(sorted({indices[label] for label in row}))
        return Targets(np.array([*chain(*rows)], np.int64), offsets_of(np.array([*map(len, rows)])))

    def labels_of(self, targets: Targets) -> list[list[Any]]:
        return targets.lists(self.classes)

    def class_indices(self) -> dict[Any, int]:
        return {label: index for index, label in enumerate(self.classes.tolist())}

    @abstractmethod
    def extended(self, labels: Any, n_rows: int) -> tuple["Task", Targets]:
        """Encode more training labels, in a task that has this one's classes as well as theirs."""

    def indices_in(self, extended: "Task") -> np.ndarray:
        """Return the index that each of this task's classes has in a task from `extended`."""
        return np.array([*map(extended.class_indices().__getitem__, self.classes.tolist())])

    # Probabilities and the loss

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        odds = np.subtract(logits, logits.max(axis=1, keepdims=True), dtype=np.float64)
        np.exp(odds, out=odds)
        return np.divide(odds, odds.sum(axis=1, keepdims=True), out=odds)

    def logits_for(self, probabilities: np.ndarray) -> np.ndarray:
        return np.log(probabilities.clip(1e-12))

    def best(self, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's likeliest class and its probability, in a third of the time that all of them take."""
        indices = logits.argmax(axis=1)
        odds = logits - logits[np.arange(len(logits)), indices][:, None]
        return indices, 1 / np.einsum("ij->i", np.exp(odds, out=odds)).astype(np.float64)

    def loss(self, logits: np.ndarray, targets: Targets) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's cross-entropy, shape (rows,), and its gradient with respect to the logits."""
        rows, values = targets.rows, targets.values
        totals = np.bincount(rows, values, len(logits))  # Soft targets leave out their smallest probabilities.
        shifted = np.subtract(logits, logits.max(axis=1, keepdims=True), dtype=np.float64)
        target_logits = np.bincount(rows, values * shifted[rows, targets.indices], len(logits))
        gradient = np.exp(shifted, out=shifted)
        partition = gradient.sum(axis=1)
        gradient *= (totals / partition)[:, None]
        gradient[rows, targets.indices] -= values
        return totals * np.log(partition) - target_logits, gradient

    def tensor_loss(self, logits: Any, targets: Any) -> Any:
        """Return the same losses for torch tensors, where `targets` is dense. A GPU cannot wait for NumPy."""
        return -(logits.log_softmax(dim=1) * targets).sum(dim=1)

    def initial_bias(self, class_prior: np.ndarray) -> np.ndarray:
        return np.zeros(len(class_prior))

    # The metric

    @property
    @abstractmethod
    def metric_name(self) -> str: ...

    @abstractmethod
    def metric(self, true: LabelLists, predicted: LabelLists) -> float:
        """Return the task's primary metric, of which more is better."""

    def score(self, logits: np.ndarray, targets: Targets) -> Score:
        value = self.metric(self.labels_of(targets), self.label_lists(logits))
        return Score(self.metric_name, value, len(logits), float(self.loss(logits, targets)[0].mean()))

    # Calibration

    @property
    def chance(self) -> float:
        """The confidence of a blind guess."""
        return 1 / len(self.classes)

    def calibrated(self, logits: np.ndarray, targets: Targets) -> Self:
        """Return the task with the decision thresholds that suit these validation rows, if it has any."""
        return self

    def log_confidences(self, decisions: Decisions, n_rows: int) -> np.ndarray:
        """Return the log of the probability that each row's top class beats the others."""
        return np.log(decisions.confidences)

    def likelihood(self, logits: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """Return, for each row, the probability of just the labels in `mask`, which has the shape of `logits`."""
        return (self.probabilities(logits) * mask).sum(axis=1)

    def agreement(self, logits: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return, for each row, how far the model believes the labels in `mask`, and how far its own answer."""
        return self.likelihood(logits, mask), self.probabilities(logits).max(axis=1)

    # Decoding

    def predicted_mask(self, logits: np.ndarray) -> np.ndarray:
        return logits.argmax(axis=1)[:, None] == np.arange(logits.shape[1])

    def decisions(self, logits: np.ndarray) -> Decisions:
        """Return the labels that are predicted where none is withheld."""
        return Decisions(np.arange(len(logits)), *self.best(logits))

    @abstractmethod
    def answers(self, logits: np.ndarray) -> Any:
        """Return the predictions in the form that the training labels had."""

    def label_lists(self, logits: np.ndarray) -> list[list[Any]]:
        return self.answers(logits)[:, None].tolist()

    @abstractmethod
    def decoder(self, rule: DecodingRule) -> Decoder: ...

    # Explanations

    def explained_output(self, logits: np.ndarray, indices: np.ndarray) -> np.ndarray:
        """Return the number that an explanation accounts for in each row: the log-odds of the class `indices[row]`."""
        is_explained = np.arange(logits.shape[1]) == indices[:, None]
        others = np.where(is_explained, -np.inf, logits)
        return logits[is_explained] - others.max(axis=1) + np.log(self.best(others)[1])

    def explained_gradient(self, logits: np.ndarray, indices: np.ndarray) -> np.ndarray:
        """Return the gradient of those log-odds with respect to the logits."""
        is_explained = np.arange(logits.shape[1]) == indices[:, None]
        return is_explained - self.probabilities(np.where(is_explained, -np.inf, logits))
