"""How late and how closely a state follows its command. Unwrap angles first."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from droid_analytics.arrays import as_signal, steps


@dataclass(frozen=True)
class Lag:
    frames: float
    """Positive where the state follows the command, negative where it comes first; NaN where either is still."""
    seconds: float
    correlation: float
    """Of the two velocities at that lag. Under about 0.5 the lag means little."""


def command_lag(
    command: ArrayLike, state: ArrayLike, fps: float, *, max_seconds: float = 2.0, is_velocity: bool = False
) -> Lag:
    """The delay at which the state's velocity best matches the commanded one, to a fraction of a frame.

    `command` holds position targets, or with `is_velocity` the velocity asked for over the next step.
    """
    moved = steps(as_signal(state))
    asked = as_signal(command)[:-1] if is_velocity else steps(as_signal(command))
    reach = min(round(max_seconds * fps), len(moved) // 2)
    if reach < 1:
        return Lag(math.nan, math.nan, 0.0)
    # With silence between the dimensions, one correlation of two flat arrays sums over all of them.
    flat = np.zeros((2, moved.shape[1] * (len(moved) + reach) + 2 * reach))
    body = flat[:, reach:-reach].reshape(2, moved.shape[1], -1)
    body[0, :, : len(moved)], body[1, :, : len(moved)] = moved.T, asked.T
    energy = math.sqrt((flat[0] @ flat[0]) * (flat[1] @ flat[1]))
    if not 0 < energy < math.inf:
        return Lag(math.nan, math.nan, 0.0)
    scores = np.correlate(flat[0], flat[1, reach:-reach])
    best = int(scores.argmax())
    frames = float(best - reach)
    if 0 < best < 2 * reach:
        before, peak, after = scores[best - 1 : best + 2].tolist()
        frames += (before - after) / (2 * (before - 2 * peak + after))
    return Lag(frames, frames / fps, float(scores[best]) / energy)


def tracking_error(
    command: ArrayLike, state: ArrayLike, lag: int = 0, *, wraps: Sequence[int] = (), period: float = 2 * np.pi
) -> np.ndarray:
    """Root-mean-square of command[t] - state[t + lag] for each dimension; angles in `wraps` go the short way round."""
    asked, reached = as_signal(command), as_signal(state)
    overlap = len(asked) - abs(lag)
    if overlap < 1:
        return np.full(asked.shape[1], np.nan)
    error = asked[max(-lag, 0) :][:overlap] - reached[max(lag, 0) :][:overlap]
    if len(wraps):
        error[:, list(wraps)] -= period * np.rint(error[:, list(wraps)] / period)
    return np.sqrt(np.einsum("ij,ij->j", error, error) / overlap)
