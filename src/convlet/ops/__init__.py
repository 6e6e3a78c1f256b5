"""The operations that networks are written in, and their back ends.

`fused.tables` and `flat.eager` predict, and `fused.taped` trains, without PyTorch. `torch.autograd` trains the other
networks on the CPU, and `torch.padded` is plain PyTorch, for GPUs and export.
"""

from convlet.ops.interface import Filters, Ops, Parameter

__all__ = ["Filters", "Ops", "Parameter"]
