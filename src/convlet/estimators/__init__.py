"""The scikit-learn estimators."""

from convlet.estimators.loading import load
from convlet.estimators.pairs import PairClassifier, PairRegressor
from convlet.estimators.text_classifier import TextClassifier

__all__ = ["PairClassifier", "PairRegressor", "TextClassifier", "load"]
