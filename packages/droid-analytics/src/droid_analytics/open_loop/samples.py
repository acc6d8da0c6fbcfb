"""The numbers that the baselines and the errors need, gathered from the stream's batches."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from droid_data import Dataset
from droid_data.errors import CorruptDataError

from droid_analytics.open_loop.baselines import hold_still, linear_features
from droid_analytics.open_loop.layout import describe_features

Arrays = dict[str, np.ndarray]


@dataclass
class SampleReader:
    dataset: Dataset
    inputs: Mapping[str, Sequence[int]]
    actions: Sequence[str]
    horizon: int

    def __post_init__(self) -> None:
        self.layout, profile = describe_features(self.dataset, self.actions), self.dataset.profile
        self.states = {
            key: describe_features(self.dataset, [key]) for key in self.inputs if key not in self.dataset.cameras
        }
        self._targets = [state for key in self.actions if (state := profile.signal(key).target_of)]
        self._is_target = np.array([bool(profile.signal(each.key).target_of) for each in self.layout.dimensions])

    @property
    def windows(self) -> dict[str, list[int]]:
        """Without cameras. An action's starts a frame early, for the baseline that repeats it."""
        windows = {key: [0] for key in self._targets} | {key: list(self.inputs[key]) for key in self.states}
        return windows | {key: list(range(-1, self.horizon)) for key in self.actions}

    def read(self, batch: Mapping[str, Any]) -> Arrays:
        count = len(batch["frame_index"])
        values = {
            key: batch[key].reshape(count, len(offsets), -1).astype(np.float64) for key, offsets in self.windows.items()
        }
        for key, window in values.items():
            if not (finite := np.isfinite(window).all(axis=(1, 2))).all():
                raise CorruptDataError(f"{key} holds NaN or infinity in episode {batch['episode_index'][~finite][0]}")
        actions = np.concatenate([values[key] for key in self.actions], axis=2)
        still = hold_still(
            self.layout, self.dataset.profile, {key: values[key][:, -1] for key in self._targets}, actions[:, 0]
        )
        features = [linear_features(values[key], layout) for key, layout in self.states.items()]
        return {
            "episode": batch["episode_index"],
            "frame": batch["frame_index"],
            "true": actions[:, 1:],
            "whole": ~batch[f"{self.actions[0]}_is_pad"][:, -1],
            "still": still[:, None],
            "origin": (still * self._is_target)[:, None],
            "features": np.hstack([np.empty((count, 0)), *features]),
        }


def concatenate(parts: Iterable[Arrays]) -> Arrays:
    parts = list(parts)
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def select(samples: Arrays, which: np.ndarray) -> Arrays:
    return {name: values[which] for name, values in samples.items()}
