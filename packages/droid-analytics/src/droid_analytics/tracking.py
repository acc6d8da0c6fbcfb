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
    energies = [np.einsum("ij,ij->i", each, each).cumsum() for each in (moved, asked)]
    if not 0 < energies[0][-1] * energies[1][-1] < math.inf:
        return Lag(math.nan, math.nan, 0.0)
    padded = _fast_length(len(moved) + reach)
    cross = (np.fft.rfft(moved.T, padded) * np.fft.rfft(asked.T, padded).conj()).sum(axis=0)
    # Dividing by what overlaps at each lag, not by the whole, keeps a short episode's lag from being drawn to zero.
    overlaps = _overlapping(energies[0], reach) * _overlapping(energies[1], reach)[::-1]
    scores = np.fft.irfft(cross, padded)[np.arange(-reach, reach + 1)] / np.sqrt(overlaps)
    best = int(scores.argmax())
    frames = float(best - reach)
    if 0 < best < 2 * reach:
        before, peak, after = scores[best - 1 : best + 2].tolist()
        frames += (before - after) / (2 * (before - 2 * peak + after))
    return Lag(frames, frames / fps, float(scores[best]))


def _overlapping(running: np.ndarray, reach: int) -> np.ndarray:
    """A signal's energy without its last `reach` to 0 steps, then without its first 1 to `reach`; at least half."""
    return np.maximum(np.concatenate([running[-reach - 1 :], running[-1] - running[:reach]]), running[-1] / 2)


def _fast_length(length: int) -> int:
    """The next of 4, 5, 6 or 8 times a power of two."""
    power = 2 ** max(length.bit_length() - 3, 0)
    return next(factor * power for factor in (4, 5, 6, 8) if factor * power >= length)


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
