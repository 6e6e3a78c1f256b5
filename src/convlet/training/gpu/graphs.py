"""Replaying a step as a CUDA graph. These networks are so small that launching their kernels is most of a step."""

from collections import Counter
from collections.abc import Callable

import torch

_WARM_UP_STEPS = 3  # The libraries allocate and choose their algorithms in these, which a capture forbids.


class Replayer:
    """`step(width)` may read only tensors that stay in place, and may not wait for the device."""

    def __init__(self, step: Callable[[int], None], device: torch.device) -> None:
        self._step, self._device, self._stream = step, device, torch.cuda.Stream(device)
        self._taken, self._graphs = Counter[int](), dict[int, torch.cuda.CUDAGraph]()

    def __call__(self, width: int) -> None:
        self._taken[width] += 1
        with torch.cuda.device(self._device):
            if self._taken[width] <= _WARM_UP_STEPS:
                self._stream.wait_stream(torch.cuda.current_stream())
                with torch.cuda.stream(self._stream):
                    self._step(width)
                torch.cuda.current_stream().wait_stream(self._stream)
                return
            if width not in self._graphs:
                self._graphs[width] = graph = torch.cuda.CUDAGraph()
                with torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"):
                    self._step(width)
            self._graphs[width].replay()  # A capture runs nothing.
