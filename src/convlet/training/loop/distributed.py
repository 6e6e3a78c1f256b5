"""The processes that train one model together. Each has all the rows and weights, and takes a part of each batch."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from convlet.errors import DataError
from convlet.training.devices import checked_device

_TIMEOUT = timedelta(days=1)  # The other ranks wait while rank 0 fits the n-gram term or a teacher.


class ProcessGroup:
    """A single process."""

    rank, size, local_rank, local_size = 0, 1, 0, 1

    def from_rank_zero[Result](self, compute: Callable[[], Result]) -> Result:
        """Compute on rank 0 alone, and return the result on every rank."""
        return compute()

    def all_reduce(self, values: Any) -> None:
        """Make each rank's array or tensor the sum of all."""

    def check_same(self, digest: str) -> None:
        if self.from_rank_zero(lambda: digest) != digest:
            raise DataError(
                f"Process {self.rank} has other rows or settings than process 0. Give every machine the same file, "
                "command and version of convlet."
            )


@contextmanager
def _as_connection_errors() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise ConnectionError(f"Lost touch with another process ({str(error).splitlines()[0][:200]})") from None


class _TorchrunGroup(ProcessGroup):
    """The processes that `torchrun` has started. They talk through gloo and, for tensors on GPUs, NCCL."""

    def __init__(self, device: str) -> None:
        import torch

        self._torch, distributed = torch, torch.distributed
        self.local_rank, self.local_size = (int(os.environ[f"LOCAL_{name}"]) for name in ("RANK", "WORLD_SIZE"))
        # Before joining, or the others would be left waiting for a process that cannot train.
        if on_gpus := (device := checked_device(device, self.local_rank, self.local_size)).startswith("cuda"):
            torch.cuda.set_device(device)
        with _as_connection_errors():
            store, self.rank, self.size = next(distributed.rendezvous("env://", timeout=_TIMEOUT))
            # The store outlives a restart, and would hand out the addresses of the processes that have died.
            store = distributed.PrefixStore(f"convlet/{os.environ.get('TORCHELASTIC_RESTART_COUNT')}", store)
            backend = "cpu:gloo,cuda:nccl" if on_gpus else "gloo"
            distributed.init_process_group(backend, None, _TIMEOUT, self.size, self.rank, store)

    def from_rank_zero[Result](self, compute: Callable[[], Result]) -> Result:
        box: list[Any] = [None if self.rank else compute()]
        with _as_connection_errors():
            self._torch.distributed.broadcast_object_list(box, device=self._torch.device("cpu"))
        return box[0]

    def all_reduce(self, values: Any) -> None:
        tensor = self._torch.as_tensor(values)
        with _as_connection_errors():
            work: Any = self._torch.distributed.all_reduce(tensor, async_op=True)
            # NCCL's `wait` only queues all later work behind the collective. If a peer had died, the copy of the
            # weights for the last checkpoint would then never finish.
            while tensor.is_cuda and not work.is_completed():
                time.sleep(0)
            work.wait()

    def close(self) -> None:
        self._torch.distributed.destroy_process_group()


@contextmanager
def process_group(device: str) -> Iterator[ProcessGroup]:
    """Join any other processes that `torchrun` has started."""
    if "TORCHELASTIC_RUN_ID" not in os.environ or os.environ.get("WORLD_SIZE", "1") == "1":
        yield ProcessGroup()
        return
    group = _TorchrunGroup(device)
    yield group
    group.close()
