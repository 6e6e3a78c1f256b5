"""Fitting a model: losses, optimisers, the loop, the n-gram term and the blend of the two."""

from convlet.training.job import Job
from convlet.training.loop.checkpoint import Checkpoint
from convlet.training.options import Options

__all__ = ["Checkpoint", "Job", "Options"]
