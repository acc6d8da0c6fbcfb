"""Paths, speeds and orientations. Positions are (frames,) or (frames, dimensions), sampled at `fps`."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from droid_analytics.arrays import as_signal, norms, steps


def unwrap(values: ArrayLike, dimensions: Sequence[int] | None = None, period: float = 2 * np.pi) -> np.ndarray:
    """Remove the whole turns by which angles jump, in the given dimensions (all by default)."""
    unwrapped = as_signal(values).copy(order="F")
    chosen = slice(None) if dimensions is None else list(dimensions)
    turns = np.rint(steps(unwrapped[:, chosen]) / period)
    if turns.any():
        turns[~np.isfinite(turns)] = 0  # one bad frame must not spoil all that follow it
        unwrapped[1:, chosen] -= period * turns.cumsum(axis=0)
    return unwrapped.reshape(np.shape(values))


def velocity(positions: ArrayLike, fps: float) -> np.ndarray:
    """Units a second at every frame, by central differences; the same shape as `positions`."""
    array = np.asarray(positions, dtype=np.float64)
    return np.gradient(array, 1 / fps, axis=0) if len(array) > 1 else np.zeros_like(array)


def speed(positions: ArrayLike, fps: float) -> np.ndarray:
    """Units a second over each step: (frames - 1,)."""
    return norms(steps(as_signal(positions))) * fps


def path_length(positions: ArrayLike) -> float:
    """The length of the polyline through the positions, in their unit."""
    return float(norms(steps(as_signal(positions))).sum())


def angular_speed(euler_angles: ArrayLike, fps: float) -> np.ndarray:
    """Radians a second turned over each step by extrinsic xyz Euler angles, whatever they wrap by: (frames - 1,)."""
    from scipy.spatial.transform import Rotation  # slow to import, and no check needs it

    angles = np.array(euler_angles, dtype=np.float64)
    if len(angles) < 2:
        return np.zeros(0)
    rotations = Rotation.from_euler("xyz", angles)
    return (rotations[:-1].inv() * rotations[1:]).magnitude() * fps
