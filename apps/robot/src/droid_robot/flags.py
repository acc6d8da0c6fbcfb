"""Flags that several commands share."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Runtime:
    provider: Literal["auto", "cpu", "cuda", "tensorrt"] = "auto"
    """auto is CUDA where this build of ONNX Runtime has it. One that is missing or fails to start is an error."""
    threads: int | None = None
    """For inference on the CPU; by default one for each core, or just one for a small model."""


DEFAULT_RUNTIME = Runtime()
