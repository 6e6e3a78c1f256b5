"""Fitting a model into a given number of bytes."""
