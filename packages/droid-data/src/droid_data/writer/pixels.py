"""A camera's statistics, from a sample of each frame's pixels."""

import math

import numpy as np

from droid_data.info import Feature
from droid_data.statistics import Statistics

_PIXELS_SAMPLED = 1024


def pixels_per_frame(camera: Feature) -> int:
    """How many pixels of each frame go into a camera's statistics."""
    return min(camera.shape[0] * camera.shape[1], _PIXELS_SAMPLED)


class PixelSampler:
    """Gathers the statistics of each channel from a lattice of pixels that moves on with every frame."""

    def __init__(self, camera: Feature) -> None:
        self._camera = camera
        self._area, count = camera.shape[0] * camera.shape[1], pixels_per_frame(camera)
        # A stride near the golden ratio that shares no factor with the area spreads evenly and visits every pixel.
        stride = next(
            step for step in range(round(self._area * 0.618), self._area + 2) if math.gcd(step, self._area) == 1
        )
        self._places, self._shift = np.arange(count) * stride % self._area, count * stride % self._area
        self._waiting: list[np.ndarray] = []
        self._statistics = Statistics((camera.shape[2], 1, 1))

    def add(self, image: np.ndarray) -> None:
        self._waiting.append(image.reshape(self._area, -1).take(self._places, axis=0))
        self._places = (self._places + self._shift) % self._area
        if len(self._waiting) == 64:
            self.statistics()

    def statistics(self) -> Statistics:
        """Colour from 0 to 1, and depth in the unit it came in."""
        if self._waiting:
            pixels, self._waiting = np.concatenate(self._waiting), []
            self._statistics.add(pixels if self._camera.is_depth else pixels / 255)
        return self._statistics
