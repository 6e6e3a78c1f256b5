"""The rows of one run: the user's own, and those that are made from them or labelled by another model."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice

import numpy as np

from convlet.support.arrays import first_occurrences
from convlet.tasks import Targets, Task
from convlet.tasks.bags import number_bags
from convlet.text.duplicates import find_duplicates
from convlet.text.inputs import Inputs
from convlet.text.stored import stored
from convlet.text.trees import Tree, is_treebank
from convlet.training.config import TrainingConfig
from convlet.training.dataset import Dataset
from convlet.training.privacy import text_sources
from convlet.training.soft_labels import SoftLabels
from convlet.training.splits import few_of_each


@dataclass(frozen=True, eq=False, kw_only=True)
class TrainingSet:
    """The user's rows that have a weight come first. An array has an item for each row, unless it says otherwise.

    Attributes:
        texts: one for each row, two in turn, or those from `bags[row]` to `bags[row + 1]`.
        targets: the hard targets, which the n-gram term learns and the metric counts.
        soft_targets: what the network learns. They differ only for synthetic rows.
        is_trainable: false for the user's own validation set.
        is_train: the training split, which leaves out every validation row.
        parents: the user's row that each row is or is made from, or -1.
        groups: for each of the user's rows, the first of its duplicates.
        sources: for each text, as in `Corpus`.
        n_synthetic: how many rows, at the end, the user's data does not label.
    """

    inputs: Inputs
    task: Task
    texts: Sequence[str]
    targets: Targets
    soft_targets: Targets
    weights: np.ndarray
    is_trainable: np.ndarray
    is_train: np.ndarray
    parents: np.ndarray
    groups: np.ndarray
    sources: np.ndarray
    bags: np.ndarray | None = None
    n_synthetic: int = 0

    @staticmethod
    def of(dataset: Dataset, config: TrainingConfig, random: np.random.Generator) -> tuple["TrainingSet", list[Tree]]:
        """Split the user's rows. Also return each text's tree, if they are trees."""
        layout, rows = config.template.layout, np.flatnonzero(dataset.weights)
        training_texts = islice(dataset.texts, dataset.n_train * layout.inputs_per_row)
        inputs = dataset.inputs._replace(
            is_treebank=not (layout.entities or dataset.inputs.schema) and is_treebank(training_texts),
            reads_trees=layout.trees,
        )
        trees = inputs.trees_of(dataset.texts, dataset.task.classes) or []
        targets, weights, is_trainable = dataset.targets.select(rows), dataset.weights[rows], rows < dataset.n_train
        training_set = TrainingSet(
            inputs=inputs,
            task=dataset.task,
            texts=dataset.weighted([tree.text for tree in trees] or dataset.texts),
            targets=targets,
            soft_targets=targets,
            weights=weights,
            is_trainable=is_trainable,
            is_train=np.isin(rows, dataset.split(config.validation_fraction, random)[0]),
            parents=np.arange(len(rows)),
            groups=dataset.groups,
            sources=text_sources(dataset.duplicates),
        )
        return training_set._in_bags(dataset.bags) if config.template.recipe.bags else training_set, trees

    def _in_bags(self, keys: Sequence[Hashable]) -> "TrainingSet":
        """Make one row of the sentences that share a bag and a label."""
        bags, order, offsets = number_bags(
            list(zip(keys, self.targets.indices.tolist(), self.is_trainable.tolist(), strict=True))
        )
        firsts = order[offsets[:-1]]
        return replace(
            self,
            texts=[self.texts[row] for row in order],
            targets=self.targets.select(firsts),
            soft_targets=self.targets.select(firsts),
            weights=(np.bincount(bags, self.weights) / np.diff(offsets)).astype(np.float32),
            is_trainable=self.is_trainable[firsts],
            is_train=self.is_train[firsts],
            parents=np.arange(len(firsts)),
            groups=first_occurrences(self.groups[firsts]),
            sources=self.sources[order],
            bags=offsets,
        )

    @property
    def validation_rows(self) -> np.ndarray:
        return np.flatnonzero(~self.is_train[: len(self.groups)])

    @property
    def n_user_texts(self) -> int:
        """How many of the texts, from the first, are the user's training texts."""
        rows = int(self.is_trainable[: len(self.groups)].sum())
        return rows * self.inputs.texts_per_row if self.bags is None else int(self.bags[rows])

    def class_frequencies(self) -> np.ndarray:
        """Return each class's weighted frequency among the trainable rows, shape (classes,)."""
        targets, weights = self.targets, (self.weights * self.is_trainable).astype(np.float64)
        return (
            np.bincount(targets.indices, targets.values * weights[targets.rows], len(self.task.classes)) / weights.sum()
        )

    def for_calibration(self, rows: np.ndarray) -> np.ndarray:
        """Return those of some validation rows that count. A user's own may copy training rows, and those do not."""
        rows = rows[self.is_trainable[self.groups[rows]] == self.is_trainable[rows]]
        return rows[few_of_each(self.groups[rows])]

    def with_rows(
        self,
        texts: list[str],
        targets: Targets,
        weights: np.ndarray,
        parents: np.ndarray,
        soft_targets: Targets | None = None,
    ) -> "TrainingSet":
        """Add rows that go where their `parents` go. Those with `soft_targets` count as synthetic."""
        is_trainable, is_train = (mask[parents] | (parents < 0) for mask in (self.is_trainable, self.is_train))
        return replace(
            self,
            texts=stored(chain(self.texts, texts)),
            targets=self.targets.followed_by(targets),
            soft_targets=self.soft_targets.followed_by(targets if soft_targets is None else soft_targets),
            weights=np.append(self.weights, weights.astype(np.float32)),
            is_trainable=np.append(self.is_trainable, is_trainable),
            is_train=np.append(self.is_train, is_train),
            parents=np.append(self.parents, parents),
            sources=np.append(self.sources, np.full(len(texts), -1)),
            bags=None if self.bags is None else np.append(self.bags, len(self.texts) + 1 + np.arange(len(texts))),
            n_synthetic=self.n_synthetic + (0 if soft_targets is None else targets.n_rows),
        )

    def with_soft_labels(self, labels: SoftLabels) -> "TrainingSet":
        count, start = labels.targets.n_rows, len(self.texts)
        added = self.with_rows(labels.texts, labels.targets, np.ones(count), np.full(count, -1), labels.soft_targets)
        if labels.n_real_texts:  # Their words may be kept, as those of the labelled texts may.
            sources = text_sources(find_duplicates(labels.texts[: labels.n_real_texts]))
            added.sources[start : start + len(sources)] = start + sources
        return added
