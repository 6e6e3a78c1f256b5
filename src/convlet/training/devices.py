"""The setting `device`, and what a run holds while it trains."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

from convlet.errors import SettingError, TrainingError
from convlet.training.library_threads import library_threads

if TYPE_CHECKING:
    import torch

TORCH_CPU = "torch-cpu"  # The GPU's back end on the CPU, to check it.


def checked_device(device: Any, local_rank: int = 0, local_size: int = 1) -> str:
    """Return the device's full name. By default, each of a machine's processes takes the GPU of its local rank."""
    name = str(device).strip().lower()
    if name in ("cpu", TORCH_CPU):
        return name
    if not (match := re.fullmatch(r"cuda(?::(\d+))?", name)):
        raise SettingError(f"The device is {device!r}, but it must be 'cpu', 'cuda' or one GPU such as 'cuda:1'.")
    if match[1] and local_size > 1:
        raise SettingError(
            f"The device is {name!r}, which would put all {local_size} processes on one GPU. Use 'cuda', and choose "
            "the GPUs with CUDA_VISIBLE_DEVICES."
        )
    import torch

    number, count = int(match[1] or local_rank), torch.cuda.device_count()
    if not torch.backends.cuda.is_built():
        fault = f"this PyTorch ({torch.__version__}) is built without CUDA. Install a CUDA build"
    elif not torch.cuda.is_available():
        fault = "PyTorch finds no GPU. Check the driver with nvidia-smi"
    elif number >= count:
        fault = f"there is no GPU {number}. Use cuda:0 to cuda:{count - 1}, and at most one process for each"
    else:
        return f"cuda:{number}"
    raise SettingError(f"The device is {name!r}, but {fault}, or train on 'cpu'.")


def in_torch(device: str) -> str:
    return "cpu" if device == TORCH_CPU else device


def generator_of(device: str) -> "torch.Generator":
    """Return the generator from which dropout draws on that device."""
    import torch

    if not device.startswith("cuda"):
        return torch.default_generator
    torch.cuda.init()
    return torch.cuda.default_generators[torch.device(device).index]


@contextmanager
def _seeded(device: str, seed: int) -> Iterator[None]:
    """Seed torch's generators for the CPU and for `device`, put them back afterwards, and explain a lack of memory."""
    import torch

    with torch.random.fork_rng([torch.device(device).index] if device.startswith("cuda") else []):
        for name in "cpu", device:
            generator_of(name).manual_seed(seed % 2**63)
        try:
            yield
        except torch.OutOfMemoryError:
            raise TrainingError(
                f"The device {device!r} ran out of memory. Free some of it, use a smaller batch_size, network or "
                "teacher, or train on 'cpu'."
            ) from None


@contextmanager
def resources_for(device: str, seed: int, threads: int, with_torch: bool, seeds_torch: bool = False) -> Iterator[None]:
    """Limit the libraries' threads. Off the CPU's kernels, or with `seeds_torch`, also seed torch's generators."""
    # The CPU's dropout does not use torch's generator, which other threads' fits may be sharing.
    seeding = _seeded(device, seed) if seeds_torch or device != "cpu" else nullcontext()
    with library_threads(threads, with_torch), seeding:
        yield


def has_bfloat16(device: str) -> bool:
    """Return whether the device has bfloat16 matrix products, which are several times quicker."""
    import torch

    if device.startswith("cuda"):
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return any(torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))
