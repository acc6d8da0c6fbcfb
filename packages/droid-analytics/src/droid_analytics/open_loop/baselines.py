"""What a policy must beat: holding still, and a linear fit."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from droid_data import Profile

from droid_analytics.open_loop.layout import Layout

RIDGE_PENALTY = 1e-3
"""For each sample, on standardised inputs, so that it weighs the same at any size of dataset."""


def hold_still(
    layout: Layout, profile: Profile, states: Mapping[str, np.ndarray], previous_action: np.ndarray
) -> np.ndarray:
    """The action, (samples, size), that keeps the robot where it is.

    It is the current state for a position target and zero for a velocity. Where the profile says neither, it is the
    previous action, which a policy does not see. `states` are (samples, size).
    """
    still = previous_action.astype(np.float64)
    for at, dimension in enumerate(layout.dimensions):
        signal = profile.signal(dimension.key)
        if signal.target_of:
            still[:, at] = states[signal.target_of][:, dimension.position]
        elif signal.kind.endswith("velocity") and not dimension.gripper:
            still[:, at] = 0
    return still


def linear_features(window: np.ndarray, layout: Layout) -> np.ndarray:
    """From (samples, frames, size): the last frame with each angle as a sine and a cosine, and the differences."""
    angles, now = layout.periods > 0, window[:, -1]
    phase = now[:, angles] * 2 * np.pi / layout.periods[angles]
    differences = layout.difference(window[:, 1:], window[:, :-1]).reshape(len(window), -1)
    return np.hstack([now[:, ~angles], np.sin(phase), np.cos(phase), differences])


@dataclass(frozen=True)
class Ridge:
    weights: np.ndarray
    intercept: np.ndarray

    @classmethod
    def fit(cls, features: np.ndarray, targets: np.ndarray, penalty: float = RIDGE_PENALTY) -> "Ridge":
        """`features` are (samples, size) and `targets` (samples, ...)."""
        centre, scale = features.mean(axis=0), features.std(axis=0)
        scale = np.where(scale > 1e-9, scale, np.inf)
        standard = (features - centre) / scale
        gram = standard.T @ standard + penalty * len(features) * np.eye(len(centre))
        weights = np.linalg.solve(gram, standard.T @ targets.reshape(len(targets), -1)) / scale[:, None]
        return cls(weights, targets.mean(axis=0) - (centre @ weights).reshape(targets.shape[1:]))

    def predict(self, features: np.ndarray) -> np.ndarray:
        return (features @ self.weights).reshape(len(features), *self.intercept.shape) + self.intercept
