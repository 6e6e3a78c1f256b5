"""The operations that networks are written in, and their back ends.

`tables` and `eager` predict without torch, `autograd` and `taped` train on the CPU, and `padded` is plain torch.
"""

from convlet.ops.interface import Filters, Ops, Parameter

__all__ = ["Filters", "Ops", "Parameter"]
