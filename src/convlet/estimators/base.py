"""What the estimators share: their parameters, `fit`, and what a fitted one can do whatever its task."""

import copy
import logging
import time
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import KW_ONLY, dataclass
from functools import partial
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn import exceptions
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import check_random_state

from convlet.errors import ConvletError, ConvletWarning, SettingError
from convlet.explaining import Explanations, explain
from convlet.model import Model
from convlet.networks.settings import SETTINGS, Settings
from convlet.support.extras import import_extra
from convlet.support.messages import counted, say
from convlet.support.progress import progress_bar
from convlet.text.inputs import Kind

if TYPE_CHECKING:
    from convlet.analysis.audit import Finding
    from convlet.analysis.report import Report
    from convlet.deploy.torch_module import TorchModule
    from convlet.training import Dataset, Monitor, TrainingConfig
    from convlet.training.relabelling import Relabelling


class NotFittedError(ConvletError, exceptions.NotFittedError):
    """An estimator was used before `fit`."""


class Epoch(NamedTuple):
    """The task's metric and the mean loss on the validation rows, after an epoch."""

    epoch: int
    score: float
    loss: float


@dataclass(eq=False, repr=False)
class Estimator(Settings[None], TransformerMixin, BaseEstimator):
    """See `TextClassifier` for the parameters."""

    _kind: ClassVar[Kind] = "text"
    _regresses: ClassVar = False

    model: str = "auto"
    _: KW_ONLY
    validation_fraction: float | None = None
    random_state: int | np.random.RandomState | None = None
    n_jobs: int | None = None
    device: str = "cpu"
    warm_start: bool = False
    teacher: str | PathLike[str] | None = None
    copies: int | None = None
    verbose: bool = False

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.string = self._kind == "pair", True
        tags.transformer_tags.preserves_dtype = []
        return tags

    def _config(self, relabelling: "Relabelling | None" = None) -> "TrainingConfig":
        from convlet.training import TrainingConfig

        seed: Any = self.random_state
        if seed is None or isinstance(seed, np.random.RandomState):
            seed = check_random_state(seed).randint(2**31 - 1)
        return TrainingConfig.checked(
            self.model,
            self._kind,
            {name: getattr(self, name, None) for name in SETTINGS},
            validation_fraction=self.validation_fraction,
            seed=seed,
            n_jobs=self.n_jobs,
            device=self.device,
            initial_model=getattr(self, "model_", None) if self.warm_start else None,
            relabelling=relabelling,
        )

    def _checked(
        self, X: Any, y: Any, sample_weight: Any, dev: tuple[Any, Any] | None, relabelling: "Relabelling | None" = None
    ) -> tuple["Dataset", "TrainingConfig"]:
        from convlet.training import Dataset

        config = self._config(relabelling)
        class_weight, negative = getattr(self, "class_weight", None), getattr(self, "negative", None)
        dataset = Dataset.checked(config, X, y, sample_weight, class_weight, self._regresses, negative)
        return dataset if dev is None else dataset.with_dev(*dev), config

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        dev: tuple[Any, Any] | None = None,
        unlabelled: Any = None,
        descriptions: Any = None,
        rename: Mapping[Any, Any] | None = None,
        drop: Collection[Any] = (),
        checkpoints: str | PathLike[str] | None = None,
    ) -> Self:
        """Learn from the rows `X` and their labels `y`. Lists of labels, or a 0/1 matrix, mean several per row.

        `dev` is (rows, labels) to hold out in place of a part of `X`. They are never trained on. `unlabelled` is more
        rows, which the `teacher` labels if there is one. `descriptions` maps each label to a sentence, or lists their
        names; `y` may then be None, or have None for the rows that are unlabelled. `rename` and `drop` change the
        labels of the model that a `warm_start` continues from. `checkpoints` is a folder in which the run keeps its
        state, so that the same call resumes after a stop. That needs a `random_state`.
        """
        from convlet.distillation import distil
        from convlet.distillation.self_training import checked_sources, self_train
        from convlet.training import fit
        from convlet.training.relabelling import Relabelling

        if self.teacher is None and self.copies is not None:
            raise SettingError("copies are for a teacher to label. Set teacher too.")
        if checkpoints is not None and self.random_state is None:
            raise SettingError("A run can resume from its checkpoints only with the same seed. Set random_state.")
        if (rename or drop) and not (self.warm_start and hasattr(self, "model_")):
            raise SettingError("rename and drop change the labels of a fitted model. Set warm_start on one.")
        run: Callable[[Monitor], Model]
        if descriptions is not None or (unlabelled is not None and self.teacher is None):
            if self._regresses or self.teacher is not None:
                raise SettingError("Descriptions, and unlabelled rows alone, are for a classifier without a teacher.")
            config, class_weight = self._config(), getattr(self, "class_weight", None)
            sources = checked_sources(config, X, y, descriptions, unlabelled, sample_weight, class_weight)
            dataset = sources.dataset if dev is None else sources.dataset.with_dev(*dev)
            run = partial(self_train, sources._replace(dataset=dataset), config)
        else:
            dropped = [drop] if isinstance(drop, str) else drop
            relabelling = Relabelling(rename or {}, dropped) if rename or drop else None
            dataset, config = self._checked(X, y, sample_weight, dev, relabelling)
            if relabelling:
                relabelling.check_absent(dataset.task.classes.tolist())
            run = partial(fit, dataset, config)
            if self.teacher:
                run = partial(distil, dataset, config, fspath(self.teacher), unlabelled, self.copies)
        return self._train(run, dataset, checkpoints)

    def _train(
        self, run: "Callable[[Monitor], Model]", dataset: "Dataset", checkpoints: str | PathLike[str] | None
    ) -> Self:
        """Call `run` with messages, a progress bar and checkpoints, and keep its model."""
        from convlet.training import Checkpoint, Monitor
        from convlet.training.leaks import revealing_columns
        from convlet.training.monitor import SILENT

        checkpoint = None if checkpoints is None else Checkpoint(Path(checkpoints).expanduser(), lambda line: None)
        if dataset.inputs.schema:
            self._say(f"Columns: {dataset.inputs.schema}.")
        for finding in revealing_columns(dataset):
            warnings.warn(finding, ConvletWarning, stacklevel=3)
        with progress_bar(f"Training {self.model}") if self.verbose else nullcontext(SILENT.progress) as progress:
            self._adopt(run(Monitor(progress, self._say, checkpoint)))
        if checkpoint:
            checkpoint.discard()
        record = self.model_.record
        self._say(f"Trained on {counted(record.rows, 'row')}. Held-out score: {record.validation_score or 'none'}.")
        return self

    def _say(self, message: str) -> None:
        logging.getLogger("convlet").info(message)
        if self.verbose:
            say(message)

    def tune(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        minutes: float,
        dev: tuple[Any, Any] | None = None,
        max_size: float | None = None,
        max_latency: float | None = None,
        storage: str | PathLike[str] | None = None,
    ) -> Self:
        """Search for better settings and then `fit`, all within `minutes`. Those that are set stay fixed.

        `max_size` is in bytes, and `max_latency` in microseconds for one row. What was found is in `best_params_`.
        Workers that make the same call with one `storage`, a database URL or a file, share their trials.
        """
        from convlet.analysis.bounds import Bounds
        from convlet.analysis.tuning import tune

        if self.teacher is not None:
            raise SettingError("Tuning trains without a teacher. Tune first, and then fit with best_params_.")
        started, bounds = time.monotonic(), Bounds(max_size, max_latency)
        dataset, config = self._checked(X, y, sample_weight, dev)
        if storage and not isinstance(self.random_state, int | np.integer):
            raise SettingError("Workers can share trials only if they hold out the same rows. Set random_state.")
        self._adopt(tune(dataset, config, minutes, bounds, started, self._say, fspath(storage) if storage else None))
        assert self.model_.record.tuning
        self.best_params_ = self.model_.record.tuning["settings"]
        return self

    def _adopt(self, model: Model) -> Self:
        model.predictor(self.n_jobs)  # So that the first prediction is as quick as the rest.
        self.model_, score = model, model.record.validation_score
        self.held_out_score_, self.n_iter_ = score and score.value, model.record.epochs
        self.learning_curve_ = [Epoch(number, *scores) for number, scores in enumerate(model.record.learning_curve, 1)]
        self.__dict__.pop("feature_names_in_", None)
        if model.inputs.schema:
            self.feature_names_in_ = np.array(model.inputs.schema.names, object)
        return self

    def _fitted(self) -> Model:
        try:
            return self.model_
        except AttributeError:
            name = type(self).__name__
            raise NotFittedError(f"This {name} is not fitted yet. Call fit, or use convlet.load.") from None

    def predict(self, X: Any) -> Any:
        """Return an answer for each row, of the type that `fit` was given. Several labels are lists or a 0/1 matrix."""
        return self._fitted().predict(X, self.n_jobs)

    def explain(self, X: Any, label: Any = None, phrases: bool = True) -> Explanations:
        """Return each text's phrases as (start, end, weight): what each adds to the log-odds of the likeliest label,
        or of `label`. A pair gets two such lists, and a record a dict of them by column. Without `phrases`, each word
        is a span of its own."""
        return explain(self._fitted(), X, label, phrases, self.n_jobs)

    def _rows(self, X: Any) -> Sequence[Any]:
        return self._fitted().inputs.checked(X).rows

    def report(self, X: Any, y: Any, train: Any = None) -> "Report":
        """Return a page on how the model does on these rows. With the `train` rows, it shows which are in both."""
        from convlet.analysis.assessment import Assessment
        from convlet.analysis.report import report_of

        model, rows = self._fitted(), self._rows(X)
        assessment = Assessment(model, rows, model.task.checked_labels(y, len(rows)), self.n_jobs)
        return report_of(
            assessment, "the given rows", "position {}".format, None if train is None else self._rows(train)
        )

    def audit(self, X: Any, y: Any, folds: int = 5) -> "list[Finding]":
        """Return a finding for each row, the most suspect first, and leave the estimator as it is.

        Each has the row's position, its label's probability under a model that did not see it, the suggested label,
        and whether the given one looks wrong.
        """
        from convlet.analysis.audit import audit

        return audit(*self._checked(X, y, None, None), folds)

    def compress(self, size: float, dev: tuple[Any, Any] | None = None) -> Self:
        """Return a copy whose file takes at most `size` bytes. It can keep a `precision` only if it is calibrated
        again, on the (rows, labels) of `dev`, which the model was not trained on."""
        from convlet.deploy.compress.search import compressed

        model = self._fitted()
        labelled = None if dev is None else (rows := self._rows(dev[0]), model.task.checked_labels(dev[1], len(rows)))
        return copy.copy(self)._adopt(compressed(model, size, labelled))

    def export(self, path: str | PathLike[str]) -> None:
        """Write the model as ONNX, with its labels and its tokeniser's tables."""
        from convlet.deploy.onnx.export import export

        export(self._fitted(), Path(path).expanduser())

    def transform(self, X: Any) -> np.ndarray:
        """Return the vectors that the output layer sees, shape (rows, features)."""
        return self._fitted().embed(X, self.n_jobs)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return a name for each column of `transform`, as scikit-learn would make them up."""
        prefix = type(self).__name__.lower()
        return np.array([f"{prefix}{index}" for index in range(self._fitted().network.size)], object)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model as one file, which needs no other to be loaded."""
        self._fitted().save(path)

    def to_torch(self) -> "TorchModule":
        """Return the network as a `torch.nn.Module` over padded batches, without the n-gram term."""
        import_extra("torch", "train", "A torch module")
        from convlet.deploy.torch_module import TorchModule

        return TorchModule(self._fitted())
