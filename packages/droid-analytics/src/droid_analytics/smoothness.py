"""How smooth a movement is (Balasubramanian et al., 2015). Nearer zero is smoother; a still signal gives NaN."""

import math

import numpy as np
from numpy.typing import ArrayLike

from droid_analytics.arrays import as_signal, norms, steps


def jerk(positions: ArrayLike, fps: float) -> np.ndarray:
    """The third derivative, in units a second cubed; three frames shorter than `positions`."""
    return steps(steps(steps(np.asarray(positions, dtype=np.float64)))) * fps**3


def log_dimensionless_jerk(positions: ArrayLike, fps: float) -> float:
    """-ln(duration³ / peak speed² x the integral of squared jerk). A minimum-jerk reach gives -5.32."""
    signal = as_signal(positions)
    if len(signal) < 4:
        return math.nan
    peak_speed = norms(steps(signal)).max() * fps
    integral = np.square(jerk(signal, fps)).sum() / fps
    duration = (len(signal) - 1) / fps
    return -math.log(duration**3 / peak_speed**2 * integral) if peak_speed > 0 and integral > 0 else math.nan


def spectral_arc_length(speed: ArrayLike, fps: float, cutoff_hz: float = 10.0, threshold: float = 0.05) -> float:
    """Minus the arc length of a speed profile's normalised spectrum (SPARC).

    The arc ends at the last frequency that reaches `threshold` of the peak, within `cutoff_hz` and Nyquist.
    """
    profile = np.ravel(speed).astype(np.float64)
    if len(profile) < 2 or not profile.any() or not np.isfinite(profile).all():
        return math.nan
    padded = 2 ** (math.ceil(math.log2(len(profile))) + 4)
    magnitude = np.abs(np.fft.rfft(profile, padded))
    magnitude = magnitude[: int(cutoff_hz * padded / fps) + 1] / magnitude.max()
    strong = (magnitude >= threshold).nonzero()[0]
    if len(strong) < 2:
        return math.nan
    rises = steps(magnitude[strong[0] : strong[-1] + 1])
    return -float(np.sqrt(rises * rises + len(rises) ** -2.0).sum())
