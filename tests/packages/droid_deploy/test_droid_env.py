"""The adapter on a double that behaves as DROID's RobotEnv is documented to."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest
from droid_deploy import Lockstep, MismatchError, Safety, rollout
from droid_deploy.droid import GRIPPER, JOINTS, WRIST
from droid_deploy.franka import RESET_JOINTS, forward_kinematics
from droid_deploy.robots.droid_env import connect
from support.robots import ScriptedPolicy


class RobotEnv:
    def __init__(self, action_space="cartesian_velocity", gripper_action_space=None, camera_kwargs=None, do_reset=True):
        self.action_space, self.gripper_action_space, self.was_reset = action_space, gripper_action_space, do_reset
        self.joints, self.gripper, self.steps, self.frames = RESET_JOINTS.copy(), 0.0, [], 0

    def step(self, action):
        assert len(action) == (7 if "cartesian" in self.action_space else 8)
        assert action.min() >= -1 and action.max() <= 1
        self.joints, self.gripper = self.joints + 0.2 * action[:7], float(action[7])
        self.steps.append(action)

    def get_observation(self):
        self.frames += 1
        state = {"joint_positions": self.joints.tolist(), "gripper_position": self.gripper}
        state |= {"cartesian_position": forward_kinematics(self.joints).tolist(), "prev_command_successful": True}
        bgra = np.broadcast_to(np.array([10, self.frames, 200, 255], np.uint8), (720, 1280, 4))
        return {"robot_state": state, "image": {"1234_left": bgra, "1234_right": 0 * bgra}}


@pytest.fixture(autouse=True)
def droid_package(monkeypatch):
    monkeypatch.setitem(sys.modules, "droid.robot_env", SimpleNamespace(RobotEnv=RobotEnv))


def test_it_drives_the_rig_in_rgb_and_leaves_it_holding():
    windows, robot = [], connect("joint_velocity", wrist=1234)
    inputs = {JOINTS: [0], GRIPPER: [0], WRIST: [0]}
    policy = ScriptedPolicy(lambda window: windows.append(window) or [5, 0, 0, 0, 0, 0, 0, 1.2], inputs=inputs)
    rollout(policy, robot, ticks=6, safety=Safety(enable_motion=True), clock=Lockstep())
    assert windows[-1][WRIST].shape == (1, 720, 1280, 3) and windows[-1][WRIST][0, 0, 0, ::2].tolist() == [200, 10]
    assert windows[-1][GRIPPER].tolist() == [[1]]
    assert robot.env.joints[0] == pytest.approx(6 * 2.075 / 15)
    assert robot.env.steps[-1].tolist() == [0] * 7 + [1]


def test_a_dry_run_neither_steps_nor_resets_the_arm():
    robot = connect("joint_velocity", wrist=1234)
    rollout(ScriptedPolicy(lambda window: np.ones(8)), robot, ticks=3, clock=Lockstep())
    assert not robot.env.steps and not robot.env.was_reset


def test_a_wrong_serial_lists_the_cameras():
    with pytest.raises(MismatchError, match="1234_left, 1234_right"):
        connect("joint_velocity", wrist=99).observe()
