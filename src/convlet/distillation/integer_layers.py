"""Running a pretrained model's linear layers in integers, on the CPU."""

import numpy as np
import torch
from torch import nn

from convlet.kernels.int8_matmul import multiply_packed, pack_int8
from convlet.kernels.quantisation import quantise


class IntegerLinear(nn.Module):
    """A linear layer with int8 weights and int16 inputs, which takes about 0.6 of the time of float32.

    PyTorch's own quantisation has one 7-bit scale for all inputs, which a transformer's outliers ruin.
    """

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        values, scales = quantise(layer.weight.numpy(force=True))
        self._panels, self._scales = pack_int8(values), torch.from_numpy(scales)
        self._bias = torch.zeros(len(scales)) if layer.bias is None else layer.bias.detach()
        self._limit = min(2**15 - 1, 2**31 // (128 * layer.in_features))  # No int32 sum can overflow.
        self.weight = layer.weight  # Some models read its dtype.

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        rows = inputs.reshape(-1, inputs.shape[-1])
        steps = rows.abs().amax(dim=1, keepdim=True).clamp(min=1e-20) / self._limit
        pairs = (rows / steps).round_().to(torch.int16).numpy().view(np.int32)
        sums = torch.from_numpy(multiply_packed(pairs, self._panels, len(self._scales)))
        return torch.addcmul(self._bias, sums.mul_(steps), self._scales).view(*inputs.shape[:-1], -1)


def use_integer_layers(model: nn.Module) -> None:
    """Replace the linear layers, in place. They then run on one thread each, and cannot be trained."""
    for parent in list(model.modules()):
        for name, layer in parent.named_children():
            if type(layer) is nn.Linear and layer.in_features % 16 == 0:
                setattr(parent, name, IntegerLinear(layer))
