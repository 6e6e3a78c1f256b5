"""The estimators for pairs of texts."""

from sklearn.base import RegressorMixin

from convlet.estimators.base import Estimator
from convlet.estimators.classifier import Classifier


class PairClassifier(Classifier):
    """Labels pairs of texts, as for paraphrase or entailment. `X` is a list of pairs or a table of two columns.

    Both texts go through the one network that `model` names. The parameters and attributes are `TextClassifier`'s.
    """

    _kind = "pair"


class PairRegressor(RegressorMixin, Estimator):
    """Gives pairs of texts a number, such as their similarity, within the range of those that it was trained on.

    It takes `PairClassifier`'s input and parameters, but for `class_weight`. As in scikit-learn, `score` is R squared.
    `held_out_score_` is Pearson's r.
    """

    _kind = "pair"
    _regresses = True
