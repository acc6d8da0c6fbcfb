"""The Gymnasium environments."""

import string
from typing import Any

import gymnasium
import numpy as np
from droid_data.errors import UnknownKeyError, UsageError
from droid_deploy import FRANKA, droid_action_spec, franka
from droid_deploy.droid import EXTERIOR, WRIST
from gymnasium import spaces

from droid_sim import actions, goals, wording
from droid_sim.cameras import Cameras, draw_look
from droid_sim.model import FPS
from droid_sim.scene import draw_scene
from droid_sim.world import World

IMAGE_SIZES = {"basic": 64, "full": 96}
STATE_SIZES = {
    "observation.state.joint_positions": 7,
    "observation.state.joint_velocities": 7,
    "observation.state.joint_torques_computed": 7,
    "observation.state.motor_torques_measured": 7,
    "observation.state.cartesian_position": 6,
    "observation.state.gripper_position": 1,
}
SETTLING_STEPS = 3
"""For how long the task must stay done."""

_START = franka.RESET_JOINTS + np.array([0, 0.66, 0, 0.28, 0, 0.38, 0])  # over the middle of the area, pointing down
_START_SPREAD = np.array([0.15, 0.08, 0.03, 0.08, 0.03, 0.08, 0.1])
_NEAR = 0.045  # metres between the grip and an object that it has gone for
_PICTURE_SIZE = 256

Observation = dict[str, Any]


class TabletopEnv(gymnasium.Env[Observation, np.ndarray]):
    """A Franka at a table, with DROID's features and actions. docs/simulation.md describes the arguments."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": FPS}  # noqa: RUF012
    fps, limits = FPS, FRANKA
    world: World

    def __init__(
        self,
        scene: str = "full",
        *,
        action_kind: str = "joint_velocity",
        held_out_wording: bool = False,
        held_out_combinations: bool = False,
        fixed_task: bool = False,
        other_object: bool = False,
        image_size: int | None = None,
        render_mode: str | None = None,
    ) -> None:
        if scene not in IMAGE_SIZES:
            raise UnknownKeyError(f"unknown scene {scene!r}", IMAGE_SIZES)
        if action_kind not in actions.RANGES:
            raise UnknownKeyError(f"unknown action_kind {action_kind!r}", actions.RANGES)
        if held_out_combinations and scene != "full":
            raise UsageError("only the full scene, Tabletop-v0, has held-out combinations")
        if fixed_task and (held_out_wording or held_out_combinations):
            raise UsageError("the fixed task has one sentence, so nothing of it is held out")
        self.image_size = IMAGE_SIZES[scene] if image_size is None else image_size
        if not (isinstance(self.image_size, int) and 16 <= self.image_size <= 1024):
            raise UsageError(f"the image size must be a whole number from 16 to 1024, not {image_size!r}")
        self.render_mode, self.action_kind = render_mode, action_kind
        self._full, self._fixed, self._other_object = scene == "full", fixed_task, other_object
        self._held_out_wording, self._held_out_combinations = held_out_wording, held_out_combinations

        low, high = actions.RANGES[action_kind]
        self.action_features = {f"action.{action_kind}": len(low), actions.GRIPPER: 1}
        """The features that an action joins, in order, with their sizes."""
        self.action_spec = droid_action_spec(action_kind)
        self.action_space = spaces.Box(np.r_[low, 0].astype(np.float32), np.r_[high, 1].astype(np.float32))
        picture = (self.image_size, self.image_size, 3)
        parts: dict[str, spaces.Space] = {key: spaces.Box(0, 255, picture, np.uint8) for key in (EXTERIOR, WRIST)}
        parts |= {key: spaces.Box(-1e3, 1e3, (size,)) for key, size in STATE_SIZES.items()}
        self.observation_space = spaces.Dict(parts | {"task": spaces.Text(200, charset=string.printable)})

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        rng = self.np_random
        scene = draw_scene(rng, full=self._full, held_out=self._held_out_combinations, fixed=self._fixed)
        scene = scene.swapped() if self._other_object else scene
        self.world = World(scene, _START + rng.uniform(-1, 1, 7) * _START_SPREAD)
        self._cameras = Cameras(self.world, draw_look(rng, varied=self._full))
        self.paraphrases = (
            [wording.plain_sentence(scene)]
            if self._fixed
            else wording.draw_sentences(rng, scene, 3, held_out=self._held_out_wording)
        )
        self._first_object, self._steps_done = "", 0
        return self._observe(), self._report()

    def step(self, action: np.ndarray) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        action, world = np.asarray(action, float), self.world
        if action.shape != self.action_space.shape or not np.isfinite(action).all():
            parts = " and ".join(f"{key} ({size})" for key, size in self.action_features.items())
            raise UsageError(f"an action is finite numbers for {parts}, not {action.tolist()}")
        world.step(actions.joint_target(world, self.action_kind, action[:-1]), action[-1])
        if not self._first_object:
            distances = np.linalg.norm(world.positions[: world.object_count] - world.grip, axis=1)
            self._first_object = world.scene.items[distances.argmin()].name if distances.min() < _NEAR else ""
        self._steps_done = self._steps_done + 1 if goals.is_done(world, world.scene.task) else 0
        info = self._report()
        return self._observe(), float(info["is_success"]), info["is_success"], False, info

    def render(self) -> Any:
        """Both cameras side by side, larger than the policy sees them."""
        return np.hstack(list(self._cameras.render(_PICTURE_SIZE).values()))

    def _observe(self) -> Observation:
        world, data = self.world, self.world.data
        servo = data.qfrc_actuator[:7]
        values = (world.joints, data.qvel[:7], servo, servo + data.qfrc_gravcomp[:7], world.pose, [world.closure])
        states = {key: np.array(value, np.float32) for key, value in zip(STATE_SIZES, values, strict=True)}
        return {**self._cameras.render(self.image_size), **states, "task": self.paraphrases[0]}

    def _report(self) -> dict[str, Any]:
        scene = self.world.scene
        named = scene.items[scene.task.moved].name
        return {
            "is_success": self._steps_done >= SETTLING_STEPS,
            "skill": scene.task.skill,
            "named_object": named,
            "first_object": self._first_object,
            "went_for_named": self._first_object == named,
        }
