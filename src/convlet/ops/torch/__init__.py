"""The back ends that need PyTorch."""
