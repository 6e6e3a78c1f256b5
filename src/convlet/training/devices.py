"""The setting `device`."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from convlet.errors import SettingError, TrainingError

if TYPE_CHECKING:
    import torch

TORCH_CPU = "torch-cpu"  # The GPU's back end on the CPU, to check it.


def checked_device(device: Any, local_rank: int = 0) -> str:
    """A GPU gets its number, which by default is the process's own on its machine."""
    name = str(device).strip().lower()
    if name in ("cpu", TORCH_CPU):
        return name
    if not (found := re.fullmatch(r"cuda(?::(\d+))?", name)):
        raise SettingError(f"The device is {device!r}, but it must be 'cpu', 'cuda' or one GPU such as 'cuda:1'.")
    import torch

    number, count = int(found[1] or local_rank), torch.cuda.device_count()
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
    """The one from which dropout draws on that device."""
    import torch

    if not device.startswith("cuda"):
        return torch.default_generator
    torch.cuda.init()
    return torch.cuda.default_generators[torch.device(device).index]


@contextmanager
def training_on(device: str, seed: int) -> Iterator[None]:
    """Seed torch's generators for the CPU and for `device`, put them back afterwards, and explain a lack of memory."""
    import torch

    with torch.random.fork_rng([torch.device(device).index] if device.startswith("cuda") else []):
        for own in "cpu", device:
            generator_of(own).manual_seed(seed % 2**63)
        try:
            yield
        except torch.OutOfMemoryError:
            raise TrainingError(
                f"The device {device!r} ran out of memory. Free some of it, use a smaller batch_size, network or "
                "teacher, or train on 'cpu'."
            ) from None


def has_bfloat16(device: str) -> bool:
    """Whether its matrix products are quicker in bfloat16, as they are by several times."""
    import torch

    if device.startswith("cuda"):
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return any(torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))
