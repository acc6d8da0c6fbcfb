"""Which frames of an episode are worth training on, as half-open ranges. Operators pause; policies learn to."""

import numpy as np
from numpy.typing import ArrayLike

from droid_analytics.arrays import Ranges, as_signal, ranges_mask, steps, true_ranges

_GRIPPER_NOISE = 1e-3


def openpi_keep_ranges(
    joint_velocity: ArrayLike,
    gripper: ArrayLike | None = None,
    *,
    tolerance: float = 1e-3,
    min_idle: int = 7,
    min_kept: int = 16,
    trim: int = 10,
) -> Ranges:
    """openpi's DROID filter, plus every frame at which a column of `gripper` (0 to 1) moves.

    A frame is idle when no commanded joint velocity differs by `tolerance` from the frame before. Idle runs of
    `min_idle` frames go; what remains is kept in runs of `min_kept` or more, less the last `trim` frames of each.
    """
    command = as_signal(joint_velocity)
    idle = np.zeros(len(command), dtype=bool)
    idle[1:] = (np.abs(steps(command)) < tolerance).all(axis=1)
    active = true_ranges(~ranges_mask(true_ranges(idle, min_idle), len(idle)), min_kept)
    kept = ranges_mask([(start, max(start, stop - trim)) for start, stop in active], len(idle))
    return _with_gripper_motion(kept, gripper)


def moving_ranges(
    values: ArrayLike, fps: float, tolerance: ArrayLike, gripper: ArrayLike | None = None, *, min_seconds: float = 0.5
) -> Ranges:
    """All frames but pauses, in which every dimension stays within its `tolerance` for `min_seconds` or longer.

    The frames at which motion ends and begins are kept, as is every frame at which a column of `gripper` moves.
    """
    signal = as_signal(values)
    span = max(2, round(min_seconds * fps))
    # The extremes of every window of span + 1 frames, by doubling the window.
    low, high, covered = signal, signal, 0
    while covered < span:
        shift = min(covered + 1, span - covered)
        low, high = np.minimum(low[:-shift], low[shift:]), np.maximum(high[:-shift], high[shift:])
        covered += shift
    kept = np.ones(len(signal), dtype=bool)
    for first, stop in true_ranges((high - low <= tolerance).all(axis=1)):
        last = stop - 1 + span
        kept[first + (first > 0) : last + (last == len(signal) - 1)] = False
    return _with_gripper_motion(kept, gripper)


def idle_ranges(kept: Ranges, length: int) -> Ranges:
    """The frames that `kept` leaves out."""
    return true_ranges(~ranges_mask(kept, length))


def _with_gripper_motion(kept: np.ndarray, gripper: ArrayLike | None) -> Ranges:
    if gripper is not None:
        moves = (np.abs(steps(as_signal(gripper))) > _GRIPPER_NOISE).any(axis=1)
        kept[1:] |= moves
        kept[:-1] |= moves
    return true_ranges(kept)
