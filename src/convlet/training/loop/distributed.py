"""The processes that train one model together. Each has all the rows and weights, and takes a share of each batch."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from convlet.errors import DataError

_PATIENCE = timedelta(days=1)  # The others wait while the leader fits the n-gram term or a teacher.


class Team:
    """One process alone. The leader has the rank 0."""

    rank, size, local_rank, local_size = 0, 1, 0, 1

    def from_leader[Result](self, compute: Callable[[], Result]) -> Result:
        """Only the leader computes."""
        return compute()

    def add(self, tensor: Any) -> None:
        """Make each member's tensor the sum of all."""

    def check_same(self, digest: str) -> None:
        if self.from_leader(lambda: digest) != digest:
            raise DataError(
                f"Process {self.rank} has other rows or settings than process 0. Give every machine the same file, "
                "command and version of convlet."
            )


class _Torchrun(Team):
    """Talks through gloo and, for tensors on GPUs, NCCL."""

    def __init__(self, on_gpus: bool) -> None:
        from torch import distributed

        self.local_rank, self.local_size = (int(os.environ[f"LOCAL_{name}"]) for name in ("RANK", "WORLD_SIZE"))
        self._library = distributed
        with self._talking():
            store, self.rank, self.size = next(distributed.rendezvous("env://", timeout=_PATIENCE))
            # The store outlives a restart, and would hand out the addresses of the processes that have died.
            store = distributed.PrefixStore(f"convlet/{os.environ.get('TORCHELASTIC_RESTART_COUNT')}", store)
            backend = "cpu:gloo,cuda:nccl" if on_gpus else "gloo"
            distributed.init_process_group(backend, None, _PATIENCE, self.size, self.rank, store)

    @contextmanager
    def _talking(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            raise ConnectionError(f"Lost touch with another process ({str(error).splitlines()[0][:200]})") from None

    def from_leader[Result](self, compute: Callable[[], Result]) -> Result:
        box: list[Any] = [None if self.rank else compute()]
        with self._talking():
            self._library.broadcast_object_list(box)
        return box[0]

    def add(self, tensor: Any) -> None:
        with self._talking():
            self._library.all_reduce(tensor)


@contextmanager
def joined(on_gpus: bool) -> Iterator[Team]:
    """This process with any others that `torchrun` has started."""
    if "TORCHELASTIC_RUN_ID" not in os.environ or os.environ.get("WORLD_SIZE", "1") == "1":
        yield Team()
        return
    team = _Torchrun(on_gpus)
    yield team
    team._library.destroy_process_group()
