"""Scores of predictions against true labels."""

from convlet.metrics.classification import Evaluation, evaluate
from convlet.metrics.regression import pearson, spearman

__all__ = ["Evaluation", "evaluate", "pearson", "spearman"]
