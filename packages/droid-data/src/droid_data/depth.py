"""Depth maps as the 12-bit codes that LeRobot's depth videos hold."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from droid_data.errors import UsageError

MAX_CODE = 4095
UNITS_PER_METRE = {"m": 1.0, "mm": 1000.0}


@dataclass(frozen=True)
class DepthScale:
    """How metres map to codes: evenly from `depth_min` to `depth_max`, or evenly in log(depth + shift)."""

    depth_min: float = 0.01
    depth_max: float = 10.0
    shift: float = 3.5
    use_log: bool = True

    def __post_init__(self) -> None:
        if not self.depth_min < self.depth_max:
            raise UsageError(f"depth_min ({self.depth_min}) must be below depth_max ({self.depth_max})")
        if self.use_log and self.depth_min + self.shift <= 0:
            raise UsageError(f"depth_min + shift must be positive, not {self.depth_min + self.shift}")

    @classmethod
    def from_info(cls, info: Mapping[str, Any] | None) -> DepthScale:
        """The scale that a feature's `info` block declares."""
        given = {field.name: (info or {}).get(f"video.{field.name}") for field in fields(cls)}
        return cls(**{name: value for name, value in given.items() if value is not None})

    def to_info(self) -> dict[str, Any]:
        return {f"video.{field.name}": getattr(self, field.name) for field in fields(self)}

    def ends(self) -> tuple[float, float]:
        """The first and last code's places on the axis along which codes are evenly spaced."""
        if self.use_log:
            return math.log(self.depth_min + self.shift), math.log(self.depth_max + self.shift)
        return self.depth_min, self.depth_max


def depth_unit(depth: np.ndarray) -> str:
    """Floating-point depth is in metres, and integer depth in millimetres."""
    return "m" if depth.dtype.kind == "f" else "mm"


def encode_depth(depth: np.ndarray, info: Mapping[str, Any] | None) -> np.ndarray:
    """Float metres or integer millimetres to uint16 codes. NaN becomes code 0, as a sensor's "no reading" does."""
    scale = DepthScale.from_info(info)
    metres = depth.astype(np.float32) / np.float32(UNITS_PER_METRE[depth_unit(depth)])
    metres = np.minimum(np.fmax(metres, scale.depth_min), scale.depth_max)
    low, high = scale.ends()
    place = np.log(metres + scale.shift) if scale.use_log else metres
    return np.rint((place - low) * (MAX_CODE / (high - low))).astype(np.uint16)


def decode_depth(codes: np.ndarray, info: Mapping[str, Any] | None) -> np.ndarray:
    """uint16 codes of any shape to float32 metres."""
    scale = DepthScale.from_info(info)
    places = np.linspace(*scale.ends(), MAX_CODE + 1)
    metres = np.exp(places) - scale.shift if scale.use_log else places
    return metres.astype(np.float32).take(codes, mode="clip")
