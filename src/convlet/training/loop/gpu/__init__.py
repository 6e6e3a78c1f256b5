"""Training through the padded torch back end, on a GPU."""

from convlet.training.loop.gpu.trainer import GpuTrainer

__all__ = ["GpuTrainer"]
