"""DROID's feature names and action spaces, for the robots that speak them.

A robot states these on its own and never copies them from a policy: comparing the two is the start-up check.
"""

import math

from droid_deploy.errors import MismatchError
from droid_deploy.spec import Action, ActionSpec

FPS = 15.0
JOINTS = "observation.state.joint_positions"
GRIPPER = "observation.state.gripper_position"
POSE = "observation.state.cartesian_position"
WRIST = "observation.image.wrist_image_left"
EXTERIOR = "observation.image.exterior_image_1_left"
EXTERIOR_2 = "observation.image.exterior_image_2_left"


def _velocity(kind: str, state: str, step: tuple[float, ...]) -> Action:
    size = len(step)
    return Action(f"action.{kind}", size, kind, "normalised", (), (), None, state, step, (-1.0,) * size, (1.0,) * size)


_POSE_UNITS, _POSE_PERIODS = ("m",) * 3 + ("rad",) * 3, (0.0,) * 3 + (math.tau,) * 3
_ARMS = (
    _velocity("joint_velocity", JOINTS, (0.2,) * 7),
    Action("action.joint_position", 7, "joint_position", "rad", target_of=JOINTS),
    _velocity("cartesian_velocity", POSE, (0.075,) * 3 + (0.15,) * 3),
    Action("action.cartesian_position", 6, "cartesian_position", _POSE_UNITS, _POSE_PERIODS, target_of=POSE),
)
_GRIP = Action(
    "action.gripper_position", 1, "gripper_position", "fraction closed", (), (0,), GRIPPER, low=(0.0,), high=(1.0,)
)
ACTION_SPACES = tuple(arm.kind for arm in _ARMS)


def droid_action_spec(action_space: str) -> ActionSpec:
    """One of DROID's four action spaces, with the gripper's position last, at 15 Hz."""
    if action_space not in ACTION_SPACES:
        raise MismatchError(f"DROID has no action space {action_space!r}; choose from: {', '.join(ACTION_SPACES)}")
    return ActionSpec((_ARMS[ACTION_SPACES.index(action_space)], _GRIP), FPS, gripper_open=0.0, gripper_closed=1.0)
