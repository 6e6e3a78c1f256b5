"""Shipping a model: smaller, as ONNX, or behind a server."""
