"""DROID's `RobotEnv` as a `Robot`. It has been tested only on a double of that class, never on an arm."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from droid_deploy.droid import EXTERIOR, EXTERIOR_2, GRIPPER, JOINTS, POSE, WRIST, droid_action_spec
from droid_deploy.errors import MismatchError, import_extra
from droid_deploy.robot import Observation
from droid_deploy.safety.known_limits import FRANKA

_STATE = "observation.state."


class DroidRobot:
    """`cameras` gives the serial number of each camera feature. The limits are those that suit a Panda and an FR3."""

    limits = FRANKA

    def __init__(self, env: Any, cameras: Mapping[str, str]) -> None:
        if env.gripper_action_space != "position":
            raise MismatchError('the RobotEnv must be made with gripper_action_space="position"')
        self.env, self._cameras = env, {key: f"{serial}_left" for key, serial in cameras.items()}
        self.action_spec = droid_action_spec(env.action_space)
        self._last: np.ndarray | None = None

    def observe(self) -> Observation:
        seen = self.env.get_observation()
        observation: dict[str, Any] = {_STATE + name: value for name, value in seen["robot_state"].items()}
        for key in (JOINTS, POSE, GRIPPER):
            observation[key] = np.array(observation[key], dtype=np.float32).reshape(-1)
        for key, name in self._cameras.items():
            if name not in seen["image"]:
                raise MismatchError(f"{key} is bound to {name}, but the robot's images are {', '.join(seen['image'])}")
            observation[key] = seen["image"][name][..., 2::-1]  # from BGRA
        return observation

    def act(self, action: np.ndarray) -> None:
        self._last = action
        self.env.step(action)

    def stop(self) -> None:
        """`RobotEnv` has no stop of its own."""
        if self._last is not None:
            self.env.step(self.action_spec.holding(self._last))


def connect(
    action_space: str, wrist: str | None = None, exterior: str | None = None, exterior_2: str | None = None
) -> DroidRobot:
    """The rig that the `droid` package is set up for. Each camera is named by its serial number."""
    droid_action_spec(action_space)
    # By default the constructor drives the arm to its reset pose, which a dry run must not do.
    env = import_extra("droid.robot_env").RobotEnv(action_space, gripper_action_space="position", do_reset=False)
    serials = {WRIST: wrist, EXTERIOR: exterior, EXTERIOR_2: exterior_2}
    return DroidRobot(env, {key: serial for key, serial in serials.items() if serial is not None})
