"""The scikit-learn estimators."""

from convlet.estimators.text_classifier import TextClassifier, load

__all__ = ["TextClassifier", "load"]
