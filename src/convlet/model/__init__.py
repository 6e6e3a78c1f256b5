"""The model file, and the `Model` that predicts from it without torch."""

from convlet.model.model import Model

__all__ = ["Model"]
