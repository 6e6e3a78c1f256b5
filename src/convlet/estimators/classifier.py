"""What the estimators that give labels share."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin

from convlet.errors import ConvletWarning, SettingError
from convlet.estimators.base import Estimator
from convlet.explaining.overview import Filter, filters_of, typical_phrases
from convlet.model import Model
from convlet.model.answers import Answerer


@dataclass(eq=False, repr=False, kw_only=True)
class Classifier(ClassifierMixin, Estimator):
    class_weight: str | Mapping[Any, float] | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = self._kind != "relation"
        return tags

    def _adopt(self, model: Model) -> Self:
        self.classes_ = model.task.classes
        return super()._adopt(model)

    def predict(
        self,
        X: Any,
        precision: float | None = None,
        parents: str | None = None,
        threshold: float | None = None,
        abstain: Any = None,
    ) -> Any:
        """Return a label for each row, of the type that `fit` was given. Several labels are lists or a 0/1 matrix.

        With a `precision`, the model abstains with None unless it is sure enough for that fraction of its labels to be
        right, and the text is on topic. With a `threshold`, it abstains under that confidence. Several labels then
        always come as lists. `parents` is the separator in labels such as "LOC:city", of which the start is given where
        only that is sure. `abstain` is a label to give in place of None, which scikit-learn's metrics do not take.
        """
        if precision is None and parents is None and threshold is None:
            return self._fitted().predict(X, self.n_jobs)
        model = self._fitted()
        if (answerer := Answerer(model, 1, precision, parents, threshold)).shortfall:
            warnings.warn(answerer.shortfall, ConvletWarning, stacklevel=2)
        answers = answerer.answers(answerer.run(X, self.n_jobs))[0]
        if model.task.is_multi_label:
            return answers
        if abstain is None:
            return np.array(answers, object)
        if abstain in model.task.class_indices():
            raise SettingError(f"abstain is {abstain!r}, which is one of the labels. Give a value that is not.")
        answers = [abstain if answer is None else answer for answer in answers]
        are_numbers = all(isinstance(label, Real) for label in {*answers, abstain})
        return np.array(answers, None if are_numbers else object)

    def score_samples(self, X: Any) -> np.ndarray:
        """Return how like the training texts each row is, shape (rows,). Higher is more typical, and 0 is average."""
        typicality = self._fitted().run(X, self.n_jobs, typicality=True).typicality
        assert typicality is not None
        return typicality

    def suggest(self, X: Any, n: int = 50) -> np.ndarray:
        """Return the positions of the `n` rows that are most worth labelling next, the most useful first.

        They are uncertain and varied, have no near-duplicates among them, and favour the rare classes.
        """
        from convlet.analysis.suggestions import suggest

        return suggest(self._fitted(), self._rows(X), n, self.n_jobs)

    def typical_phrases(self, X: Any, top: int = 5) -> dict[Any, list[str]]:
        """Return, for each label, the phrases of these rows that speak for it most."""
        return typical_phrases(self._fitted(), self._rows(X), top, self.n_jobs)

    def filters(self, X: Any, top: int = 5) -> list[Filter]:
        """Return each filter of `auto` or Kim's models with the phrases of these rows that it responds to most."""
        return filters_of(self._fitted(), self._rows(X), top, self.n_jobs)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probabilities, shape (rows, classes). A text with no tokens gets the class prior."""
        return self._fitted().probabilities(X, self.n_jobs)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the fraction of rows whose labels are exactly right. A label that training never saw is wrong."""
        model = self._fitted()
        predicted = model.label_lists(X, self.n_jobs)
        pairs = zip(model.task.checked_labels(y, len(predicted)), predicted, strict=True)
        return float(np.average([set(truth) == set(answer) for truth, answer in pairs], weights=sample_weight))
