"""One scene in motion."""

import math

import mujoco
import numpy as np
from droid_deploy import franka

from droid_sim.model import FINGER_TRAVEL, GRIP_DEPTH, SERVO_LAG, SUBSTEPS, build_model
from droid_sim.scene import HALF_SIZES, Scene

_LOWEST, _HIGHEST = franka.COMMON_RANGE + np.array([[franka.RANGE_MARGIN], [-franka.RANGE_MARGIN]])
_LONGEST_STEP = franka.SPEED_CAPS * SERVO_LAG


class World:
    def __init__(self, scene: Scene, joints: np.ndarray) -> None:
        self.scene = scene
        self.model = model = build_model(tuple(item.shape for item in scene.items))
        self.data = data = mujoco.MjData(model)
        self.bodies = [model.body(f"item{index}").id for index in range(len(scene.items))]
        self.flange_body = model.body("flange").id
        self._pads = [int(model.body(f"finger{index}").geomadr[0]) for index in range(2)]
        self._free = data.qpos[9:].reshape(-1, 7)
        self.joints = data.qpos[:7]
        """A live view, like `positions`."""
        self.positions = data.xpos[self.bodies[0] :]
        """(items, 3): their centres."""
        self.object_count = len(self._free)
        data.qpos[:7] = data.ctrl[:7] = joints
        poses = np.array(
            [
                (item.x, item.y, HALF_SIZES[item.shape][2], math.cos(item.yaw / 2), 0, 0, math.sin(item.yaw / 2))
                for item in scene.items
            ]
        )
        self._free[:], bowls = np.split(poses, [self.object_count])
        data.mocap_pos, data.mocap_quat = bowls[:, :3], bowls[:, 3:]
        mujoco.mj_forward(model, data)
        self._measure()

    def step(self, joint_target: np.ndarray, gripper_target: float) -> None:
        """Servo to the targets for one control step, within DROID's ranges and speed caps."""
        change = joint_target - self.joints
        change /= max(1.0, (abs(change) / _LONGEST_STEP).max())
        self.data.ctrl[:7] = np.minimum(np.maximum(self.joints + change, _LOWEST), _HIGHEST)
        self.data.ctrl[7:] = min(max(gripper_target, 0.0), 1.0) * FINGER_TRAVEL
        mujoco.mj_step(self.model, self.data, SUBSTEPS)
        mujoco.mj_kinematics(self.model, self.data)  # mj_step leaves the frames one substep behind the joints
        self._measure()

    def fingers_on(self, item: int) -> int:
        """How many of the two fingers touch an object."""
        geom = int(self.model.body_geomadr[self.bodies[item]])
        touching = {first + second - geom for first, second in self._contacts if geom in (first, second)}
        return len(touching.intersection(self._pads))

    def speed(self, item: int) -> float:
        """An object's, in m/s."""
        return math.hypot(*self.data.qvel[9 + 6 * item : 12 + 6 * item])

    def heading(self, item: int) -> float:
        """The direction of an item's x axis, which is a bar's long one."""
        matrix = self.data.xmat[self.bodies[item]]
        return math.atan2(matrix[3], matrix[0])

    def _measure(self) -> None:
        self.flange = np.eye(4)
        self.flange[:3, :3] = self.data.xmat[self.flange_body].reshape(3, 3)
        self.flange[:3, 3] = self.data.xpos[self.flange_body]
        self.pose = franka.pose_of(self.flange)
        self.grip = self.flange[:3, 3] + GRIP_DEPTH * self.flange[:3, 2]
        """The point between the finger pads."""
        self.closure = min(max(float(self.data.qpos[7] + self.data.qpos[8]) / (2 * FINGER_TRAVEL), 0.0), 1.0)
        """0 is open and 1 is closed."""
        self._contacts: list[list[int]] = self.data.contact.geom.tolist()
