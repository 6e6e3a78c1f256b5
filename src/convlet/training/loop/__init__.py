"""The training loop: batches, gradient steps, the learning-rate schedule, checkpoints and process groups."""
