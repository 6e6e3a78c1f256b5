"""Scores of predictions against true labels."""

from convlet.metrics.classification import Evaluation, evaluate

__all__ = ["Evaluation", "evaluate"]
