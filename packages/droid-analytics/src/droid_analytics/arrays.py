"""Array conventions shared by the measures: time runs along axis 0, and frame ranges are half-open."""

import numpy as np
from numpy.typing import ArrayLike

Ranges = list[tuple[int, int]]


def as_signal(values: ArrayLike) -> np.ndarray:
    """(frames, dimensions) float64, with each dimension contiguous: reductions over time are several times faster."""
    array = np.asarray(values, dtype=np.float64, order="F")
    return array if array.ndim == 2 else array.reshape(len(array), int(np.prod(array.shape[1:])))


def steps(signal: np.ndarray) -> np.ndarray:
    """The change from each frame to the next; np.diff spends longer on its arguments than on an episode."""
    return signal[1:] - signal[:-1]


def norms(signal: np.ndarray) -> np.ndarray:
    """The Euclidean length of each frame."""
    return np.sqrt(np.einsum("ij,ij->i", signal, signal))


def true_ranges(mask: np.ndarray, min_length: int = 1) -> Ranges:
    """The runs of True that are at least `min_length` long."""
    padded = np.zeros(len(mask) + 2, dtype=bool)
    padded[1:-1] = mask
    edges = (padded[1:] != padded[:-1]).nonzero()[0].tolist()
    return [(start, stop) for start, stop in zip(edges[::2], edges[1::2], strict=True) if stop - start >= min_length]


def ranges_mask(ranges: Ranges, length: int) -> np.ndarray:
    mask = np.zeros(length, dtype=bool)
    for start, stop in ranges:
        mask[start:stop] = True
    return mask
