"""An episode's values as the rows of a data file, and as statistics."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from droid_data.info import Feature
from droid_data.statistics import Statistics

_PIXELS_SAMPLED = 1024
_IMAGE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])


@dataclass
class EpisodeValues:
    """All of an episode but its videos."""

    tasks: Sequence[str]
    """One for each frame."""
    columns: dict[str, Any]
    """(frames, *shape) arrays, and sequences of text or of image files."""
    statistics: dict[str, Statistics]

    @classmethod
    def of(
        cls,
        tasks: Sequence[str],
        columns: dict[str, Any],
        features: Mapping[str, Feature],
        pixels: dict[str, Statistics],
    ) -> EpisodeValues:
        numbers = {key: Statistics.of(column) for key, column in columns.items() if features[key].is_numeric}
        return cls(tasks, columns, numbers | pixels)


def to_table(columns: Mapping[str, Any], features: Mapping[str, Feature]) -> pa.Table:
    arrays = {key: _to_arrow(columns[key], feature) for key, feature in features.items() if feature.dtype != "video"}
    images = {key: {"_type": "Image"} for key, feature in features.items() if feature.dtype == "image"}
    # The Hub's viewer shows a column as pictures only when it is marked so.
    return pa.table(arrays, metadata={"huggingface": json.dumps({"info": {"features": images}})} if images else None)


def _to_arrow(values: Any, feature: Feature) -> pa.Array:
    if feature.dtype == "image":
        return pa.array([{"bytes": file, "path": None} for file in values], _IMAGE)
    if feature.dtype == "string":
        return pa.array(values, pa.string())
    array = pa.array(np.asarray(values, feature.dtype).ravel())
    if len(feature.shape) == 1:
        return array if feature.size == 1 else pa.FixedSizeListArray.from_arrays(array, feature.size)
    for extent in reversed(feature.shape):
        array = pa.ListArray.from_arrays(np.arange(0, len(array) + 1, extent, dtype=np.int32), array)
    return array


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
