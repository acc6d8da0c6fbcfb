"""The checks of every tick, and their settings."""

import math
from dataclasses import dataclass

import numpy as np

from droid_deploy.clock import Clock
from droid_deploy.errors import DeployError, SafetyError
from droid_deploy.loop import Report
from droid_deploy.robot import Observation, Robot
from droid_deploy.safety.limits import Limiter, Limits
from droid_deploy.safety.sensors import SensorCheck
from droid_deploy.spec import Policy


@dataclass(frozen=True)
class Safety:
    enable_motion: bool = False
    """Without it a real robot gets a dry run: everything happens except `act` and `stop`."""
    limits: Limits | None = None
    """In place of the robot's own."""
    max_camera_age: float = 0.5
    """Seconds."""
    watchdog: float = 0.5
    """The seconds that a tick may be late, or that the robot may hold for want of a chunk, before it is stopped."""

    def __post_init__(self) -> None:
        if not (0 < self.max_camera_age < math.inf and 0 < self.watchdog < math.inf):
            raise DeployError("--max-camera-age and --watchdog must be seconds above 0")

    def moves(self, robot: Robot) -> bool:
        return self.enable_motion or _is_simulated(robot)


def _is_simulated(robot: Robot) -> bool:
    return getattr(robot, "simulated", False) is True


class SafetyGuard:
    def __init__(self, policy: Policy, robot: Robot, safety: Safety, clock: Clock, report: Report) -> None:
        self.live = not _is_simulated(robot)
        limits = getattr(robot, "limits", None) if safety.limits is None else safety.limits
        if self.live and safety.enable_motion:
            if limits is None:
                raise SafetyError("the robot states no limits, so it may not move: give it `limits`, or pass --limits")
            if not hasattr(policy, "state_ranges"):
                raise SafetyError("only a bundle knows its training range, so only a bundle may move a real robot")
        self._limiter = Limiter(robot.action_spec, limits)
        self.sensors = SensorCheck(policy, self._limiter.states, safety.max_camera_age, self.live)
        self._patience, self._clock, self._report = safety.watchdog, clock, report
        self._planned_at = math.inf

    def check(self, observation: Observation) -> None:
        self.sensors.check(observation, self._clock.now())

    def limit(self, action: np.ndarray, observation: Observation, planned: bool) -> np.ndarray:
        if planned:
            self._planned_at = self._clock.now()
        elif self._clock.now() - self._planned_at > self._patience:
            raise SafetyError(f"the policy has given no action for over {self._patience:g} s")
        allowed, acted = self._limiter.apply(action, observation)
        self._report.limited.update(acted)
        return allowed
