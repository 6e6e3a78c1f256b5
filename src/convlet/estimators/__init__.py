"""The scikit-learn estimators."""

from convlet.data.read.facts import label_by_facts
from convlet.estimators.loading import load
from convlet.estimators.pairs import PairClassifier, PairRegressor
from convlet.estimators.relations import RelationClassifier
from convlet.estimators.text_classifier import TextClassifier
from convlet.text.mentions import Mention

__all__ = [
    "Mention",
    "PairClassifier",
    "PairRegressor",
    "RelationClassifier",
    "TextClassifier",
    "label_by_facts",
    "load",
]
