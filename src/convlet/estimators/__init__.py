"""The scikit-learn estimators."""

from convlet.data.read.facts import label_by_facts
from convlet.estimators.loading import load
from convlet.estimators.pairs import PairClassifier, PairRegressor
from convlet.estimators.relations import RelationClassifier
from convlet.estimators.texts import TextClassifier, TextRegressor
from convlet.text.mentions import Mention

__all__ = [
    "Mention",
    "PairClassifier",
    "PairRegressor",
    "RelationClassifier",
    "TextClassifier",
    "TextRegressor",
    "label_by_facts",
    "load",
]
