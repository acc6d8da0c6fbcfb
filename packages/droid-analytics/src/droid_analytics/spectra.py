"""Spectra from 0 Hz to Nyquist, and oscillation.

Welch's method is spelt out on NumPy's FFT, and tested against SciPy's: scipy.signal takes longer to import than a
small dataset takes to check, and several times as long for each of a large dataset's episodes.
"""

import functools
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from droid_analytics.arrays import as_signal, steps, true_ranges

SEGMENT_SECONDS = 4.0
OSCILLATION_HZ = 3.0
"""Deliberate motion of a teleoperated arm lies below this."""
_WINDOW_SECONDS = 0.8


@dataclass(frozen=True)
class Spectrum:
    frequencies: np.ndarray
    """(bins,), in Hz."""
    values: np.ndarray
    """(bins,) or (bins, dimensions), like the signal."""

    def dominant_frequency(self, min_hz: float = 0.0) -> float:
        """Where the sum over dimensions peaks above `min_hz`; NaN for a constant signal."""
        above = self.frequencies > min_hz
        total = as_signal(self.values).sum(axis=1)[above]
        return float(self.frequencies[above][total.argmax()]) if total.any() else np.nan


@dataclass(frozen=True)
class PowerDensity(Spectrum):
    """Values are in the signal's unit squared per Hz."""

    def band_energy(self, low_hz: float = 0.0, high_hz: float = np.inf) -> np.ndarray:
        """The variance that lies in [low_hz, high_hz), for each dimension, in the signal's unit squared."""
        width = self.frequencies[1] if len(self.frequencies) > 1 else 0.0
        return self.values[(self.frequencies >= low_hz) & (self.frequencies < high_hz)].sum(axis=0) * width


@dataclass(frozen=True)
class Oscillation:
    dimension: int
    start: int
    stop: int
    frequency: float
    """In Hz."""
    amplitude: float
    """Half of peak to peak, in the signal's unit."""


def amplitude_spectrum(values: ArrayLike, fps: float) -> Spectrum:
    """The FFT of the signal less its mean, in the signal's unit: a sine of amplitude A on a bin reads A."""
    array = np.asarray(values, dtype=np.float64)
    amplitudes = np.abs(np.fft.rfft(array - array.mean(axis=0), axis=0)) / len(array)
    return Spectrum(np.fft.rfftfreq(len(array), 1 / fps), _one_sided(amplitudes, len(array)))


def power_density(values: ArrayLike, fps: float, segment: int | None = None) -> PowerDensity:
    """Welch's estimate, over half-overlapping Hann windows of `segment` frames (4 s, or all of a shorter signal)."""
    signal = as_signal(values)
    segment = min(segment or segment_frames(fps), len(signal))
    window = _hann(segment)
    pieces = _windows(signal, segment, hop=segment - segment // 2)
    transform = np.fft.rfft((pieces - pieces.mean(axis=2, keepdims=True)) * window)
    power = (transform.real**2 + transform.imag**2).sum(axis=1).T / (pieces.shape[1] * fps * (window @ window))
    density = _one_sided(power, segment).reshape(-1, *np.shape(values)[1:])
    return PowerDensity(np.arange(len(density)) * (fps / segment), density)


def segment_frames(fps: float) -> int:
    return 2 * max(2, round(SEGMENT_SECONDS * fps / 2))  # even, so that the last bin is Nyquist


def find_oscillations(
    values: ArrayLike, fps: float, min_amplitude: ArrayLike, *, min_hz: float = OSCILLATION_HZ, limit: int | None = None
) -> list[Oscillation]:
    """Stretches where a dimension swings by `min_amplitude` at one frequency above `min_hz`, for about 1.5 s or more.

    The strongest come first. The second difference is searched, so that large slow motion does not leak into the
    band, and the tone must fill windows that do not overlap, which a spike or a step cannot do.
    """
    curvature = steps(steps(as_signal(values)))
    hop = max(2, round(_WINDOW_SECONDS * fps / 4))
    size = 4 * hop
    if len(curvature) < 2 * size or min_hz >= fps / 2:
        return []
    frequencies, basis = _tones(size, fps, min_hz)
    parts = np.square(basis @ _windows(curvature, size, hop).transpose(0, 2, 1))
    power = parts[:, : len(frequencies)] + parts[:, len(frequencies) :]
    sustained = np.minimum(np.minimum(power[..., :-4], power[..., 2:-2]), power[..., 4:]).max(axis=1)
    loudness = sustained / np.square(min_amplitude).reshape(-1, 1)
    found: list[Oscillation] = []
    while len(found) != limit and loudness.flat[peak := loudness.argmax()] > 1:
        dimension, window = divmod(int(peak), loudness.shape[1])
        first, last = next(each for each in true_ranges(loudness[dimension] > 1) if each[1] > window)
        loudness[dimension, first:last] = 0
        start, stop = first * hop, (last - 1) * hop + 2 * size
        found.append(_describe(curvature[start:stop, dimension], fps, min_hz, dimension, start + 1))
    return found


def _describe(curvature: np.ndarray, fps: float, min_hz: float, dimension: int, start: int) -> Oscillation:
    window, padded = _hann(len(curvature)), 8 * len(curvature)
    frequencies = np.fft.rfftfreq(padded, 1 / fps)
    amplitudes = np.abs(np.fft.rfft(curvature * window, padded)) * 2 / window.sum()
    peak = np.where(frequencies >= min_hz, amplitudes, 0).argmax()
    amplitude = amplitudes[peak] / _curvature_gain(frequencies[peak], fps)
    # A tone's amplitude cannot pass the largest swing; near Nyquist its mirror image would double it.
    amplitude = min(amplitude, np.abs(curvature).max() / _curvature_gain(frequencies[peak], fps))
    return Oscillation(dimension, start, start + len(curvature), float(frequencies[peak]), float(amplitude))


@functools.lru_cache
def _tones(size: int, fps: float, min_hz: float) -> tuple[np.ndarray, np.ndarray]:
    """Windowed cosines and sines, scaled so that a second difference projects onto them as the tone's amplitude."""
    frequencies = np.arange(min_hz, min(fps / 2, 50.0), fps / size * 0.75)
    phase = 2 * np.pi * np.outer(np.arange(size), frequencies / fps)
    weights = 2 * _hann(size)[:, None] / _hann(size).sum() / _curvature_gain(frequencies, fps)
    return frequencies, np.vstack([(np.cos(phase) * weights).T, (np.sin(phase) * weights).T])


def _curvature_gain(frequency: np.ndarray, fps: float) -> np.ndarray:
    return (2 * np.sin(np.pi * frequency / fps)) ** 2


@functools.lru_cache
def _hann(size: int) -> np.ndarray:
    return np.hanning(size + 1)[:-1] if size > 1 else np.ones(1)


def _windows(signal: np.ndarray, size: int, hop: int) -> np.ndarray:
    """(dimensions, windows, size)."""
    return signal.T.take(np.arange(0, len(signal) - size + 1, hop)[:, None] + np.arange(size), axis=1)


def _one_sided(values: np.ndarray, length: int) -> np.ndarray:
    values[1 : (length + 1) // 2] *= 2  # all but 0 Hz and Nyquist stand for a negative frequency too
    return values
