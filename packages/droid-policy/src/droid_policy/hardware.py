"""The device, the number format, and this process's place among those that torchrun started."""

import ctypes
import os
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
import torch.distributed as dist
from droid_data.errors import UnknownKeyError, UsageError

from droid_policy.config import Runtime

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32}


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    precision: str
    rank: int = 0
    world_size: int = 1

    def autocast(self) -> torch.autocast:
        mixed = self.precision != "fp32"
        return torch.autocast(self.device.type, _DTYPES[self.precision] if mixed else None, enabled=mixed)

    def mean(self, values: torch.Tensor) -> torch.Tensor:
        """The mean over all processes, each of which must call it."""
        if self.world_size > 1:
            dist.all_reduce(values)
        return values / self.world_size


def choose_device(name: str) -> torch.device:
    present = {"cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available()), "cpu": 1}
    choices = [kind for kind, count in present.items() if count]
    match = re.fullmatch(r"(cuda|mps|cpu)(?::(\d+))?", choices[0] if name == "auto" else name)
    if not match or int(match[2] or 0) >= present[match[1]]:
        raise UnknownKeyError(f"there is no device {name!r} on this machine", ["auto", *choices])
    if match[0] == "cuda":
        return torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
    return torch.device(match[0])


def choose_precision(name: str, device: torch.device) -> str:
    if name == "fp16" and device.type != "cuda":
        raise UsageError("fp16 training needs CUDA; choose from: auto, bf16, fp32")
    if name != "auto":
        return name
    if device.type == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    # Without these instructions bf16 is emulated, and slower than fp32.
    return "bf16" if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported() else "fp32"


def keep_freed_memory() -> None:
    """glibc hands large blocks back to the system, so every step would page in its activations and gradients anew."""
    if platform.libc_ver()[0] == "glibc":
        for option in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(option, 2**30)


@contextmanager
def claim_hardware(runtime: Runtime) -> Iterator[Hardware]:
    """Under torchrun, this also joins the other processes, and leaves them at the end."""
    device = choose_device(runtime.device)
    precision = choose_precision(runtime.precision, device)
    if device.type == "cpu":
        keep_freed_memory()
    if device.type == "cuda":
        torch.cuda.set_device(device)
        torch.backends.cudnn.benchmark = True
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield Hardware(device, precision)
        return
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield Hardware(device, precision, dist.get_rank(), dist.get_world_size())
    finally:
        dist.destroy_process_group()
