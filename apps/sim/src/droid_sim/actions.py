"""DROID's action spaces, to and from the targets of the joint servos."""

import mujoco
import numpy as np
from droid_data.known_profiles import DROID
from droid_deploy import franka

from droid_sim.world import World

GRIPPER = "action.gripper_position"
JOINT_STEP = np.array(DROID.signal("action.joint_velocity").step)
POSE_STEP = np.array(DROID.signal("action.cartesian_velocity").step)
_POSE_LIMIT = np.array([1.2] * 3 + [np.pi] * 3)
RANGES = {
    "joint_velocity": (-np.ones(7), np.ones(7)),
    "joint_position": tuple(franka.PANDA_RANGE),
    "cartesian_velocity": (-np.ones(6), np.ones(6)),
    "cartesian_position": (-_POSE_LIMIT, _POSE_LIMIT),
}
"""The low and high of the arm's part of each kind of action."""

# The arm has one joint too many for a pose. A weak pull on joint 3 settles it, with the elbow up.
_ELBOW_PULL = np.diag([0, 0, 1e-3, 0, 0, 0, 0])
_REGULARISER = _ELBOW_PULL + 1e-5 * np.eye(7)


def joint_target(world: World, kind: str, action: np.ndarray) -> np.ndarray:
    """Where the arm's part of an action sends the joints. Velocities are steps from the measured state."""
    if kind.endswith("velocity"):
        action = np.minimum(np.maximum(action, -1), 1)
    if kind == "joint_velocity":
        return world.joints + action * JOINT_STEP
    if kind == "joint_position":
        return action
    if kind == "cartesian_velocity":
        step = action * POSE_STEP
        position, rotation = world.pose[:3] + step[:3], franka.rotation_of(step[3:]) @ world.flange[:3, :3]
    else:
        position, rotation = action[:3], franka.rotation_of(action[3:])
    return world.joints + joint_step(world.joints, world.flange, position, rotation)


def joint_step(joints: np.ndarray, flange: np.ndarray, position: np.ndarray, rotation: np.ndarray) -> np.ndarray:
    """One damped least-squares step of the joints, from the frame `flange` towards a position and rotation."""
    twist, quaternion = np.empty(6), np.empty(4)
    twist[:3] = position - flange[:3, 3]
    mujoco.mju_mat2Quat(quaternion, (rotation @ flange[:3, :3].T).ravel())
    mujoco.mju_quat2Vel(twist[3:], quaternion, 1.0)
    jacobian = franka.jacobian(joints)
    return np.linalg.solve(jacobian.T @ jacobian + _REGULARISER, twist @ jacobian - _ELBOW_PULL @ joints)


def describe(world: World, joints: np.ndarray, gripper: float) -> dict[str, np.ndarray]:
    """A joint target and a gripper target as each of DROID's action features."""
    flange = franka.frames(joints)[-1]
    change = flange.copy()
    change[:3, :3] = flange[:3, :3] @ world.flange[:3, :3].T
    change[:3, 3] -= world.flange[:3, 3]
    features = {
        "action.joint_position": joints,
        "action.joint_velocity": (joints - world.joints) / JOINT_STEP,
        "action.cartesian_position": franka.pose_of(flange),
        "action.cartesian_velocity": np.minimum(np.maximum(franka.pose_of(change) / POSE_STEP, -1), 1),
        GRIPPER: [gripper],
        "action.gripper_velocity": [gripper - world.closure],
    }
    return {key: np.array(value, np.float32) for key, value in features.items()}
