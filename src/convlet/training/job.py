"""The rows to learn from, checked."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import chain, compress
from typing import Any

import numpy as np

from convlet.errors import DataError, SettingError
from convlet.metrics.headline import Headline, headline
from convlet.model import Model
from convlet.networks.recipe import checked_settings
from convlet.support.cache import digest_of
from convlet.support.messages import first_few
from convlet.tasks import Regression, SingleLabel, Task, encode_labels
from convlet.tasks.relations import negative_place
from convlet.text.duplicates import Duplicates, find_duplicates
from convlet.text.inputs import Inputs, rows_of
from convlet.text.mentions import bags_of
from convlet.text.stored import StoredTexts, stored
from convlet.text.trees import is_treebank, without_brackets
from convlet.training.lessons import Lessons
from convlet.training.loop.checkpoint import Checkpoint
from convlet.training.older_model import encode_with_older, places_of
from convlet.training.options import Options
from convlet.training.rehearsal import rehearsal
from convlet.training.splits import held_out_rows, row_groups

_FEWEST_FOR_FOLDS, _MOST_FOR_FOLDS = 30, 3000


class Job:
    """Texts, pairs or mentions with their labels and weights. The last `dev_rows` are the user's own held-out rows.

    With pairs, `texts` holds each row's two in turn. With `regress`, the labels are numbers on a scale.

    Attributes:
        is_trial: whether the model is only to be scored, and so needs no out-of-fold calibration.
        record: for the model to keep.
        watch: gets the held-out loss after each epoch.
    """

    def __init__(
        self,
        options: Options,
        rows: Any,
        labels: Any,
        sample_weight: Any = None,
        class_weight: Any = None,
        regress: bool = False,
        negative: Any = None,
    ) -> None:
        self.options, self._tokens, older = options, options.recipe(rows=1).tokens, options.older
        self.rows, self.texts, self.bags = self._read(rows)
        count = len(self.rows)
        if older:
            self.task, self.targets = encode_with_older(older.task, labels, count)
            if negative is None and older.negative is not None:
                negative = older.task.classes.tolist()[older.negative]
        else:
            self.task, self.targets = (Regression.encode if regress else encode_labels)(labels, count)
        self.lessons: Lessons | None = None
        self._duplicates: Duplicates | None = None
        self.is_trial = False
        self.record: dict[str, Any] = {}
        self.watch: Callable[[float], None] = lambda loss: None
        self.negative, self.asked_negative = None, None
        if options.kind == "relation":
            if not isinstance(self.task, SingleLabel):
                raise DataError("A mention has one relation. For several, repeat the row with each of them.")
            self.negative = negative_place(self.task.classes, negative)
            self.asked_negative = None if negative is None else self.task.classes.tolist()[self.negative or 0]
        elif negative is not None:
            raise SettingError(
                "negative names the label that means no relation, but these rows have no marked entities."
            )
        weights, self.class_weights = _checked_weights(sample_weight, count), np.ones(len(self.task.classes))
        if class_weight is not None:
            self.class_weights = self._class_weights(class_weight, weights)
            weights = weights * self.class_weights[self.targets.places]
        if not weights.any():
            raise DataError("The weights are all zero. Give some rows a weight above zero.")
        if isinstance(self.task, SingleLabel) and not older and len(np.unique(self.targets.places[weights > 0])) < 2:
            raise DataError("Only one class has rows with a weight above zero. Give weight to at least two.")
        weights = weights / weights.max()
        self.weights = (weights / weights[weights > 0].mean()).astype(np.float32)
        self.dev_rows = 0
        if older:
            self._rehearse(older)
        # As pairs, because the keys of a JSON object are always strings.
        self.class_weight = class_weight
        if isinstance(class_weight, Mapping):
            self.class_weight = [[label, float(class_weight.get(label, 1))] for label in self.task.classes.tolist()]

    def _read(self, rows: Any) -> tuple[Sequence[Any], Sequence[str], Sequence[Any]]:
        """The rows, their texts and, for relations, their bags."""
        kind = self.options.kind
        rows = rows if isinstance(rows, StoredTexts) else rows_of(rows, kind, self._tokens)
        if kind == "text":
            return rows, rows, []
        return rows, Inputs.flat(rows, kind, self._tokens), bags_of(rows) if kind == "relation" else []

    def used_texts(self) -> Sequence[str]:
        """Those of the rows that have a weight."""
        per_row = len(self.texts) // len(self.rows)
        return self.texts if self.weights.all() else stored(compress(self.texts, self.weights.repeat(per_row)))

    def duplicates(self) -> Duplicates:
        """Among `used_texts`."""
        if self._duplicates is None:
            texts = self.used_texts()
            self._duplicates = find_duplicates(list(map(without_brackets, texts)) if is_treebank(texts) else texts)
        return self._duplicates

    def groups(self) -> np.ndarray:
        """For each row that has a weight, the first of those rows that stays with it in every split."""
        return row_groups(self.duplicates(), self.options.kind, list(compress(self.bags, self.weights)))

    def _rehearse(self, older: Model) -> None:
        self.record["continued"] = True
        places = places_of(older.task, self.task)
        if self.options.kind == "text":
            self.lessons = rehearsal(older, self.texts, places, self.options.seed, self.options.threads)
        elif len(lacking := np.setdiff1d(places, self.targets.places)) and not isinstance(self.task, Regression):
            raise DataError(
                f"No row has {first_few(self.task.classes[lacking].tolist())}, and a model for {self.options.kind}s "
                "would forget that. Add some rows with each of the older labels."
            )

    def _class_weights(self, class_weight: Any, weights: np.ndarray) -> np.ndarray:
        if not isinstance(self.task, SingleLabel):
            raise SettingError("class_weight needs one class for each row. Use sample_weight.")
        classes = self.task.classes.tolist()
        if isinstance(class_weight, str) and class_weight == "balanced":
            totals = np.bincount(self.targets.places, weights, len(classes))
            return np.divide(1, totals, out=np.zeros(len(classes)), where=totals > 0)
        if not isinstance(class_weight, Mapping):
            raise SettingError(f"class_weight is {class_weight!r}, but it must be 'balanced' or a dict by label.")
        # A fold of a cross-validation may lack a class, so a spare key is a fault only if some class has none.
        if (spare := class_weight.keys() - classes) and set(classes) - class_weight.keys():
            raise SettingError(f"class_weight has {spare.pop()!r}, which is not a label. Some are {classes[:5]}.")
        return _checked_weights([class_weight.get(label, 1) for label in classes], len(classes), "class_weight")

    def hold_out(self, rows: Any, labels: Any) -> None:
        """Use these rows, and never train on them, in place of a share of the training rows."""
        count = len(rows := self._read(rows)[0])
        self.targets = self.targets.followed_by(self.task.targets_of(labels, count))
        self.rows, self.texts, self.bags = self._read(stored(chain(self.rows, rows)))
        self.weights = np.append(self.weights, np.ones(count, np.float32))
        self.dev_rows, self._duplicates = self.dev_rows + count, None

    def split(self, random: np.random.Generator | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The numbers of the rows that a run first trains on, and of those that it holds out."""
        used, random = np.flatnonzero(self.weights), random or np.random.default_rng(self.options.seed)
        held = used >= len(self.rows) - self.dev_rows
        if not self.dev_rows:
            held = held_out_rows(self.groups(), self.targets.select(used), self.options.validation_fraction, random)
        return used[~held], used[held]

    def cross_validates(self) -> bool:
        """Whether the model is calibrated on out-of-fold predictions, as a tenth of a small set shows little.

        A teacher has seen the training rows, so its lessons would give the folds away.
        """
        has_own_way = self.is_trial or self.dev_rows or self.options.validation_fraction == 0
        if has_own_way or isinstance(self.task, Regression) or (self.lessons and not self.options.older):
            return False
        return (
            int(np.count_nonzero(self.weights)) < _MOST_FOR_FOLDS and len(np.unique(self.groups())) >= _FEWEST_FOR_FOLDS
        )

    def part(self, train: np.ndarray, dev: np.ndarray | None = None) -> "Job":
        """The same job on these rows alone, with the same classes."""
        part, chosen = copy.copy(self), train if dev is None else np.append(train, dev)
        part.rows, part.texts, part.bags = self._read([self.rows[row] for row in chosen.tolist()])
        part.is_trial, part._duplicates = True, None
        part.targets, part.weights, part.dev_rows = (
            self.targets.select(chosen),
            self.weights[chosen],
            len(chosen) - len(train),
        )
        return part

    def with_options(self, **changes: Any) -> "Job":
        changed = copy.copy(self)
        changed.options = replace(self.options, **changes)
        return changed

    def with_settings(self, settings: Mapping[str, Any]) -> "Job":
        return self.with_options(settings=self.options.settings | checked_settings(settings))

    def digest(self) -> str:
        """Of the rows, the labels and the weights."""
        bags = list(map(str, self.bags))
        facts = list(self.texts), bags, self.task.classes.tolist(), self.negative, self.dev_rows
        return digest_of(facts, (*self.targets, self.weights))

    def scores_of(self, model: Model, rows: np.ndarray) -> tuple[Task, np.ndarray]:
        """The task and the scores of a model that this job or a part of it made, in the order of the job's classes."""
        order = self.task.classes.argsort().argsort()
        scores = model.scores([self.rows[row] for row in rows.tolist()], self.options.threads)
        return model.task.reordered(order), scores[:, order]

    def headline(self, model: Model, rows: np.ndarray) -> Headline:
        task, scores = self.scores_of(model, rows)
        return headline(task, self.targets.select(rows), scores, self.negative)

    def run(
        self,
        progress: Callable[[float], None] = lambda done: None,
        say: Callable[[str], None] = lambda line: None,
        checkpoint: Checkpoint | None = None,
    ) -> Model:
        """`say` gets what a user may like to know before the training starts."""

        def train() -> Model:
            from convlet.training.fit import fit  # Brings in torch, so faults in the input are reported first.

            return fit(self, progress, say, checkpoint)

        return checkpoint.supervise(train) if checkpoint else train()


def _checked_weights(given: Any, rows: int, name: str = "sample_weight") -> np.ndarray:
    if given is None:
        return np.ones(rows)
    try:
        weights = np.asarray(given, np.float64)
    except (TypeError, ValueError):
        raise DataError(f"{name} holds something that is not a number. Give one number for each row.") from None
    if weights.shape != (rows,):
        raise DataError(f"{name} has the shape {weights.shape}. Give one number for each of the {rows:,} rows.")
    if len(wrong := np.flatnonzero(~np.isfinite(weights) | (weights < 0))):
        raise DataError(f"{name} is {weights[wrong[0]]} at position {wrong[0]}. Use finite numbers, 0 or more.")
    return weights
