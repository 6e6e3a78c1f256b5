"""Scores of predictions against true labels."""

from convlet.metrics.classification import Evaluation, Outcomes, evaluate
from convlet.metrics.regression import Agreement, pearson, spearman
from convlet.metrics.relations import Curve, held_out_curve, semeval_f1

__all__ = [
    "Agreement",
    "Curve",
    "Evaluation",
    "Outcomes",
    "evaluate",
    "held_out_curve",
    "pearson",
    "semeval_f1",
    "spearman",
]
