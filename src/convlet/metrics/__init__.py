"""Scores of predictions against true labels."""

from convlet.metrics.classification import Evaluation, LabelCounts, evaluate
from convlet.metrics.regression import RunningRegressionScores, pearson, spearman
from convlet.metrics.relations import Curve, held_out_curve, semeval_f1
from convlet.metrics.score import Score, format_metric

__all__ = [
    "Curve",
    "Evaluation",
    "LabelCounts",
    "RunningRegressionScores",
    "Score",
    "evaluate",
    "format_metric",
    "held_out_curve",
    "pearson",
    "semeval_f1",
    "spearman",
]
