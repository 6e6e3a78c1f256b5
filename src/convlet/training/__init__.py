"""From labelled rows to a model. Start reading at `fit`."""

from convlet.training.config import TrainingConfig
from convlet.training.dataset import Dataset
from convlet.training.fit import fit
from convlet.training.loop.checkpoint import Checkpoint
from convlet.training.monitor import Monitor

__all__ = ["Checkpoint", "Dataset", "Monitor", "TrainingConfig", "fit"]
