"""Distilling a Hugging Face model into one of our networks."""

from convlet.distillation.student import distil

__all__ = ["distil"]
