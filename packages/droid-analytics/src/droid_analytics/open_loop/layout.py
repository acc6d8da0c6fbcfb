"""What each number of several features, laid side by side, means."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from droid_data import Dataset

from droid_analytics.roles import dimension_labels


@dataclass(frozen=True)
class Dimension:
    key: str
    position: int
    label: str
    unit: str
    period: float
    """A full turn for an angle that wraps, else 0."""
    gripper: bool
    group: str
    """Dimensions of one group share a unit, so that a distance between them means something."""


@dataclass(frozen=True)
class Layout:
    dimensions: tuple[Dimension, ...]

    @property
    def periods(self) -> np.ndarray:
        return np.array([each.period for each in self.dimensions])

    @property
    def groups(self) -> dict[str, list[int]]:
        names = [each.group for each in self.dimensions]
        return {group: [at for at, name in enumerate(names) if name == group] for group in names}

    def difference(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """`first - second` along the last axis, with angles taken the short way round."""
        difference, angles = np.subtract(first, second, dtype=np.float64), np.flatnonzero(self.periods)
        difference[..., angles] -= self.periods[angles] * np.rint(difference[..., angles] / self.periods[angles])
        return difference

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Over the first axis. An angle's is circular."""
        mean, angles = values.mean(axis=0, dtype=np.float64), np.flatnonzero(self.periods)
        radians = math.tau / self.periods[angles]
        mean[..., angles] = np.angle(np.exp(1j * values[..., angles] * radians).mean(axis=0)) / radians
        return mean


def describe_features(dataset: Dataset, keys: Sequence[str]) -> Layout:
    dimensions = []
    for key in keys:
        signal = dataset.profile.signal(key)
        for at, label in enumerate(dimension_labels(dataset, key)):
            unit, period = signal.unit_of(at), signal.period_of(at)
            if at in signal.gripper and signal.kind != "gripper_position":
                part = "gripper"
            elif signal.kind.startswith("cartesian"):
                part = "xyz" if at < 3 else "rotation"
            else:
                part = unit if isinstance(signal.unit, tuple) else ""
            gripper = at in signal.grippers(dataset.features[key].size)
            dimensions.append(Dimension(key, at, label, unit, period, gripper, f"{key} {part}".strip()))
    return Layout(tuple(dimensions))
