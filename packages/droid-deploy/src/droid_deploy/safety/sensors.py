"""Checks that an observation is what the policy was trained on, and is of the present."""

import itertools
from collections.abc import Mapping

import numpy as np

from droid_deploy.errors import MismatchError, SafetyError
from droid_deploy.history import read
from droid_deploy.robot import TIMESTAMPS, Observation
from droid_deploy.spec import Policy

_MARGIN = 0.5
"""How far outside the training range a first observation may be, as a share of that range."""
_ASPECT_TOLERANCE = 1.2
_SAMPLED = (slice(None, None, 4), slice(None, None, 4))


class SensorCheck:
    """A `live` camera has noise, so one that repeats its picture is frozen. A simulated one may rightly do so."""

    def __init__(self, policy: Policy, states: Mapping[str, int], max_age: float, live: bool) -> None:
        self._cameras, self._max_age, self._live = policy.cameras, max_age, live
        self._states = {key: None for key in policy.inputs if key not in policy.cameras} | dict(states)
        self._pictures: dict[str, np.ndarray] = {}
        self._shapes: dict[str, tuple[int, ...]] = {}
        self._changed_at: dict[str, float] = {}
        self.unproven = set(policy.cameras if live else ())
        """Cameras that have not yet been seen to change."""

    def check(self, observation: Observation, now: float) -> None:
        for key, size in self._states.items():
            values = np.asarray(read(observation, key), dtype=np.float64)
            if size not in (None, values.size):
                raise MismatchError(f"{key} must have {size} numbers, not {values.size}")
            if not np.isfinite(values).all():
                raise SafetyError(f"{key} holds NaN or infinity")
        for key in self._cameras:
            self._check_camera(key, np.asarray(read(observation, key)), now)
            age = now - observation.get(TIMESTAMPS, {}).get(key, now)
            if not abs(age) <= self._max_age:
                hint = " (timestamps must be on the clock of time.monotonic)" if not 0 < age < 3600 else ""
                raise SafetyError(f"the picture from {key} is {age:.2f} s old; the most is {self._max_age:g} s{hint}")

    def _check_camera(self, key: str, image: np.ndarray, now: float) -> None:
        if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] != 3 or not image.size:
            raise MismatchError(f"{key} must be uint8 RGB of shape (height, width, 3), not {image.dtype} {image.shape}")
        if image.shape != self._shapes.setdefault(key, image.shape):
            raise SafetyError(f"{key} changed its shape from {self._shapes[key]} to {image.shape}")
        if not self._live:
            return
        if key not in self._pictures or not np.array_equal(image[_SAMPLED], self._pictures[key]):
            if key in self._pictures:
                self.unproven.discard(key)
            self._pictures[key], self._changed_at[key] = image[_SAMPLED].copy(), now
        elif now - self._changed_at[key] > self._max_age:
            raise SafetyError(f"{key} is frozen: it has shown the same picture for over {self._max_age:g} s")


def check_first_observation(policy: Policy, observation: Observation, live: bool) -> None:
    """Catches degrees for radians, another joint order, a camera on its side and one camera under two names."""
    for key, (low, high) in getattr(policy, "state_ranges", {}).items():
        values = np.asarray(read(observation, key), dtype=np.float64).reshape(-1)
        if values.size != len(low):
            raise MismatchError(f"{key} must have {len(low)} numbers, not {values.size}")
        # A gripper may start anywhere in the range that its profile declares, even if it never moved in training.
        declared = policy.profile.to_json().get("signals", {}).get(key, {})
        if declared.get("kind") == "gripper_position" and declared.get("low") and declared.get("high"):
            low, high = np.array(declared["low"]), np.array(declared["high"])
        # A dimension that hardly moved in training gets the room of a typical one.
        margin = _MARGIN * np.maximum(high - low, max(np.median(high - low) / 2, 1e-3))
        if (outside := np.flatnonzero((values < low - margin) | (values > high + margin))).size:
            at = outside[0]
            raise SafetyError(
                f"{key}[{at}] is {values[at]:.4g}, far outside the training range {low[at]:.4g} to {high[at]:.4g}:"
                " check its unit and the order of the joints, and start from a pose like those in the data"
            )
    for key, (height, width) in getattr(policy, "camera_shapes", {}).items():
        given = np.shape(read(observation, key))
        stretch = given[1] * height / (given[0] * width)
        if getattr(policy, "fit", "") == "stretch" and max(stretch, 1 / stretch) > _ASPECT_TOLERANCE:
            raise MismatchError(f"{key} is {given[1]}x{given[0]}, another shape than the {width}x{height} of training")
    for first, second in itertools.combinations(policy.cameras if live else (), 2):
        if np.array_equal(observation[first], observation[second]):
            raise SafetyError(f"{first} and {second} show the same picture: bind each name to its own camera")
