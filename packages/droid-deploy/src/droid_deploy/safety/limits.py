"""Position, velocity and step limits, stated for the robot's state and enforced on whatever action drives it."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from droid_deploy.errors import DeployError, SafetyError
from droid_deploy.history import read
from droid_deploy.robot import Observation
from droid_deploy.spec import Action, ActionSpec, wrap

_NOTICEABLE = 1e-6


@dataclass(frozen=True)
class Bounds:
    """For each dimension of one state feature, in its units. For a pose, `low` and `high` are the workspace box."""

    low: tuple[float, ...]
    high: tuple[float, ...]
    speed: tuple[float, ...]
    """How fast the target may move, a second."""
    step: tuple[float, ...]
    """How far the target may be from the measured state."""

    def __post_init__(self) -> None:
        if len({len(values) for values in vars(self).values()}) != 1:
            raise DeployError("low, high, speed and step must have one number each for every dimension")
        rates = np.array([self.speed, self.step], dtype=float)
        if not (np.less(self.low, self.high).all() and (rates > 0).all() and np.isfinite(rates).all()):
            raise DeployError("each low must be below its high, and each speed and step finite and above 0")


Limits = Mapping[str, Bounds]
"""By state feature."""


class Limiter:
    """With no `limits`, it enforces only the action's own range."""

    def __init__(self, spec: ActionSpec, limits: Limits | None) -> None:
        self._spec = spec
        self._low, self._high = action_range(spec)
        arms = [(feature, span) for feature, span in spec.spans() if feature.arm and limits is not None]
        self._arms = [(span, _Arm(feature, limits or {}, spec.fps)) for feature, span in arms]

    @property
    def states(self) -> dict[str, int]:
        """The size of each state feature that it reads."""
        return {arm.state: arm.feature.size for _, arm in self._arms}

    def apply(self, action: np.ndarray, observation: Observation) -> tuple[np.ndarray, set[str]]:
        """The nearest allowed action, and the names of the limits that changed it."""
        allowed = np.clip(action, self._low, self._high)
        # A regressed gripper overshoots its ends all the time, and to no effect.
        acted = {"range"} if np.delete(np.abs(allowed - action), self._spec.grippers).max(initial=0) > 0 else set()
        for span, arm in self._arms:
            state = np.asarray(read(observation, arm.state), dtype=np.float64).reshape(-1)
            allowed[span][arm.dimensions] = arm.apply(allowed[span][arm.dimensions], state[arm.dimensions], acted)
        # Again, for rounding: DROID's controller asserts that no velocity is over 1.
        return np.clip(allowed, self._low, self._high), acted


class _Arm:
    """Works on the target's offset from the measured state, which both positions and velocities come down to."""

    def __init__(self, feature: Action, limits: Limits, fps: float) -> None:
        self.feature, self.dimensions = feature, feature.arm
        self.state = feature.target_of or (feature.step and feature.rate_of) or ""
        if feature.kind == "unknown" or not self.state:
            raise SafetyError(
                f"no limit can be enforced on {feature}: its profile must give a kind, and `target_of` or `rate_of`"
                " with `step`"
            )
        if self.state not in limits or len(limits[self.state].low) != feature.size:
            raise SafetyError(f"{feature.name} needs limits for the {feature.size} dimensions of {self.state}")
        bounds = limits[self.state]
        self._low, self._high, speed, self._step = (np.array(each)[self.dimensions] for each in vars(bounds).values())
        self._stride = speed / fps
        self._periods = np.array(feature.periods or (0.0,) * feature.size)[self.dimensions]
        self._unit = None if feature.target_of else np.array(feature.step)[self.dimensions]
        self._last_target: np.ndarray | None = None
        self._pose = feature.kind.startswith("cartesian")

    def apply(self, action: np.ndarray, state: np.ndarray, acted: set[str]) -> np.ndarray:
        def note(name: str, before: np.ndarray, after: np.ndarray) -> np.ndarray:
            if np.abs(after - before).max() > _NOTICEABLE:
                acted.add(name)
            return after

        offset = wrap(action - state, self._periods) if self._unit is None else action * self._unit
        # An arm that is already outside may stay or come back, but is not pulled back unasked.
        inside = np.clip(offset, np.minimum(self._low - state, 0), np.maximum(self._high - state, 0))
        offset = note("workspace" if self._pose else "position", offset, inside)
        origin = np.zeros_like(state) if self._last_target is None else wrap(self._last_target - state, self._periods)
        offset = note("velocity", offset, origin + _shortened(offset - origin, self._stride))
        offset = note("step", offset, _shortened(offset, self._step))
        if self._unit is not None:
            return offset / self._unit
        self._last_target = wrap(state + offset, self._periods)
        return self._last_target


def _shortened(motion: np.ndarray, most: np.ndarray) -> np.ndarray:
    """Scaled as a whole, since clipping each dimension would send the arm in another direction."""
    return motion / max(np.abs(motion / most).max(), 1.0)


def action_range(spec: ActionSpec) -> tuple[np.ndarray, np.ndarray]:
    low, high = np.full(spec.size, -np.inf), np.full(spec.size, np.inf)
    if spec.gripper_open is not None and spec.gripper_closed is not None:
        low[spec.grippers], high[spec.grippers] = sorted((spec.gripper_open, spec.gripper_closed))
    for feature, span in spec.spans():
        low[span] = np.maximum(low[span], feature.low or -np.inf)
        high[span] = np.minimum(high[span], feature.high or np.inf)
    return low, high
