"""`TextClassifier`, and `load` to get one back from its file."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn import exceptions
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils import check_random_state

from convlet.errors import ConvletError
from convlet.networks.recipe import SETTINGS
from convlet.runtime import Model
from convlet.runtime.explain import Span, explain

if TYPE_CHECKING:
    from convlet.training.torch_module import TorchModule


class NotFittedError(ConvletError, exceptions.NotFittedError):
    """An estimator was used before `fit`."""


class TextClassifier(ClassifierMixin, TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Labels texts with a small convolutional network. A setting left at None takes the model's own default.

    Parameters
    ----------
    model : "auto", "kim-rand", "kim-static", "kim-non-static" or "kim-multichannel"
    vectors : "default" or "random"
        The word vectors to start from.
    epochs : int
        The most passes over the rows, or the exact number if none are held out.
    validation_fraction : float
        The share of rows to hold out, for choosing when to stop. By default a tenth, up to 5,000 rows, and none of
        fewer than about 100. `auto` trains on them too once they have chosen.
    class_weight : "balanced" or dict
        Multiplies the weight of each class's rows.
    random_state : int, RandomState or None
        One seed, thread count and machine give one model.
    n_jobs : int
        The most threads to use, in `fit` and in prediction. By default all cores.
    device : "cpu"
    dimensions : int
        The size of random word vectors.
    max_words : int
        How many of the commonest words get a vector of their own. The rest count as unseen.
    widths : sequence of int
        The filters' widths, in tokens.
    maps : int
        Filters of each width.
    dropout : float
        The share of the sentence vector that is dropped in training.
    max_norm : float
        The greatest length of each class's output weights, or 0 for no limit.
    weight_decay : float
        Each step shrinks the filters and output weights by this times the learning rate, as in AdamW.
    optimiser : "adam" or "adadelta"
    learning_rate : float
    decay : bool
        Whether the learning rate falls in a line to 0.
    batch_size : int
    stopping : "best" or "adaptive"
        "best" runs every epoch and keeps the one with the best held-out score. "adaptive" stops when the held-out
        loss clearly rises, then finishes on all rows with a falling learning rate.
    adversarial : float
        How far each word vector is moved against the model for a second pass over each batch, or 0 for no such pass.
    ngrams : bool
        Whether to add a linear term over words, pairs of words and runs of letters.

    Attributes
    ----------
    classes_ : ndarray
        The labels in sorted order, which is the order of the columns of `predict_proba`.
    held_out_score_ : float or None
        Accuracy on the held-out rows, or micro-F1 with several labels per text.
    n_iter_ : int
        The epochs behind the kept weights.
    """

    def __init__(
        self,
        model: str = "auto",
        *,
        vectors: str | None = None,
        epochs: int | None = None,
        validation_fraction: float | None = None,
        class_weight: str | Mapping[Any, float] | None = None,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
        device: str = "cpu",
        dimensions: int | None = None,
        max_words: int | None = None,
        widths: Sequence[int] | None = None,
        maps: int | None = None,
        dropout: float | None = None,
        max_norm: float | None = None,
        weight_decay: float | None = None,
        optimiser: str | None = None,
        learning_rate: float | None = None,
        decay: bool | None = None,
        batch_size: int | None = None,
        stopping: str | None = None,
        adversarial: float | None = None,
        ngrams: bool | None = None,
    ) -> None:
        self.model = model
        self.vectors = vectors
        self.epochs = epochs
        self.validation_fraction = validation_fraction
        self.class_weight = class_weight
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.device = device
        self.dimensions = dimensions
        self.max_words = max_words
        self.widths = widths
        self.maps = maps
        self.dropout = dropout
        self.max_norm = max_norm
        self.weight_decay = weight_decay
        self.optimiser = optimiser
        self.learning_rate = learning_rate
        self.decay = decay
        self.batch_size = batch_size
        self.stopping = stopping
        self.adversarial = adversarial
        self.ngrams = ngrams

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.string = False, True
        tags.classifier_tags.multi_label = True
        tags.transformer_tags.preserves_dtype = []
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, dev: tuple[Any, Any] | None = None) -> Self:
        """Learn from the texts `X` and their labels `y`. Lists of labels, or a 0/1 matrix, mean several per text.

        `dev` is (texts, labels) to hold out in place of a share of `X`. They are never trained on.
        """
        from convlet.training import Job, Options

        seed: Any = self.random_state
        if seed is None or isinstance(seed, np.random.RandomState):
            seed = check_random_state(seed).randint(2**31 - 1)
        settings = {name: getattr(self, name) for name in SETTINGS}
        options = Options.checked(self.model, self.validation_fraction, seed, self.n_jobs, self.device, settings)
        job = Job(X, y, sample_weight, self.class_weight)
        if dev is not None:
            job.hold_out(*dev)
        return self._adopt(job.run(options))

    def _adopt(self, model: Model) -> Self:
        record = model.header["training"]
        self.model_, self.classes_ = model, model.task.classes
        self.held_out_score_, self.n_iter_ = record.get("held_out", {}).get("value"), record.get("epochs")
        return self

    def _fitted(self) -> Model:
        try:
            return self.model_
        except AttributeError:
            raise NotFittedError("This TextClassifier is not fitted yet. Call fit, or use convlet.load.") from None

    def predict(self, X: Any) -> Any:
        """A label for each text, of the type that `fit` was given. With several per text, lists or a 0/1 matrix."""
        return self._fitted().predict(X, self.n_jobs)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Shape (texts, classes). A text with no tokens gets the classes' shares of the training rows."""
        return self._fitted().probabilities(X, self.n_jobs)

    def transform(self, X: Any) -> np.ndarray:
        """A sentence vector for each text."""
        return self._fitted().embed(X, self.n_jobs)

    def explain(self, X: Any) -> list[list[Span]]:
        """For each text, its words as (start, end, weight): how far the top label's log-odds fall without that word."""
        return explain(self._fitted(), X, self.n_jobs)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of texts whose labels are exactly right. A label that training never saw counts as wrong."""
        model = self._fitted()
        predicted = model.label_lists(X, self.n_jobs)
        pairs = zip(model.task.lists_of(y, len(predicted)), predicted, strict=True)
        return float(np.average([set(truth) == set(answer) for truth, answer in pairs], weights=sample_weight))

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model as one file, which needs no other to be loaded."""
        self._fitted().save(path)

    def to_torch(self) -> "TorchModule":
        """The network as a `torch.nn.Module` over padded batches, without the n-gram term."""
        from convlet.training.torch_module import TorchModule

        return TorchModule(self._fitted())


def load(path: str | PathLike[str]) -> TextClassifier:
    """Open a model file. Loading runs no code from it and needs no torch."""
    model = Model.load(path)
    asked = model.header["training"].get("asked", {})
    known = TextClassifier().get_params()
    parameters = {name: tuple(value) if name == "widths" else value for name, value in asked.items() if name in known}
    if isinstance(parameters.get("class_weight"), list):
        parameters["class_weight"] = dict(parameters["class_weight"])
    return TextClassifier(model.header["model"]).set_params(**parameters)._adopt(model)
