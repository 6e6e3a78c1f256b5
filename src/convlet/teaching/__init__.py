"""Distilling a Hugging Face model into one of our networks."""

from convlet.teaching.distillation import distil

__all__ = ["distil"]
