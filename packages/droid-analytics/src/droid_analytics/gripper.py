"""Gripper events: the steps at which the gripper moves, and the grasps and releases that they add up to."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from droid_data.errors import UsageError
from numpy.typing import ArrayLike

from droid_analytics.arrays import steps

EVENT_THRESHOLD = 0.05


@dataclass(frozen=True)
class GripperEvent:
    kind: Literal["grasp", "release"]
    start: int
    """The first frame whose position differs by more than the threshold from the one before."""
    stop: int
    """One past the last such frame."""
    change: float
    """Position after less position before."""


def gripper_steps(position: ArrayLike, threshold: float = EVENT_THRESHOLD) -> np.ndarray:
    """The frames whose position differs from the one before by more than `threshold`."""
    if not threshold >= 0:
        raise UsageError(f"the gripper threshold must be 0 or more, not {threshold}")
    return (np.abs(steps(np.ravel(position).astype(np.float64))) > threshold).nonzero()[0] + 1


def gripper_events(
    position: ArrayLike, threshold: float = EVENT_THRESHOLD, *, max_gap: int = 3, closes_upward: bool = True
) -> list[GripperEvent]:
    """Steps in one direction, with at most `max_gap` quieter frames between them, merged into one event."""
    values = np.ravel(position).astype(np.float64)
    frames = gripper_steps(values, threshold)
    if not len(frames):
        return []
    rising = values[frames] > values[frames - 1]
    breaks = ((steps(frames) > max_gap + 1) | (rising[1:] != rising[:-1])).nonzero()[0].tolist()
    events = []
    for first, last in zip([0] + [at + 1 for at in breaks], [*breaks, len(frames) - 1], strict=True):
        start, stop = int(frames[first]), int(frames[last]) + 1
        change = float(values[stop - 1] - values[start - 1])
        events.append(GripperEvent("grasp" if rising[first] == closes_upward else "release", start, stop, change))
    return events
