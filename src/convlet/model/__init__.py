"""A trained model, its file, and prediction without torch."""

from convlet.model.model import Model
from convlet.model.prediction import Prediction

__all__ = ["Model", "Prediction"]
