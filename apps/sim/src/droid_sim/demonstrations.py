"""Episodes of the expert, shaken by noise and, for failures, misled."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from droid_sim import actions, expert, goals
from droid_sim.env import SETTLING_STEPS, TabletopEnv
from droid_sim.expert import Belief
from droid_sim.scene import HALF_SIZES
from droid_sim.world import World

_LONGEST = 120
_JOINT_NOISE = np.array([0.022, 0.018, 0.008, 0.022, 0.016, 0.026, 0.05])  # rad, on the servos' targets
_NOISE_MEMORY = 0.8  # the correlation between one step's noise and the next's


@dataclass(frozen=True)
class Demonstration:
    frames: list[dict[str, Any]]
    """Observations, each with the expert's clean action in all of DROID's action spaces."""
    succeeded: bool
    finished: bool
    """Whether the expert believed that it was done before time ran out."""


def demonstrate(env: TabletopEnv, seed: int, *, noise: float = 1.0, fault: str | None = None) -> Demonstration:
    """The arm executes noisy actions and the frames hold clean ones, so they show how to recover from errors."""
    observation, _ = env.reset(seed=seed)
    world, rng = env.world, env.np_random
    task = world.scene.other_task if fault == "wrong_object" else world.scene.task
    mistake = _Mistake(world, fault, rng) if fault in ("missed_grasp", "drop") else None
    shaker = _Shaker(rng, noise)
    frames, steps_done = [], 0
    for _ in range(_LONGEST):
        belief = mistake.mislead() if mistake else expert.perceive(world, task)
        joints, gripper = expert.act(world, task, belief)
        frames.append(observation | actions.describe(world, joints, gripper) | {"task": " | ".join(env.paraphrases)})
        joints, gripper = shaker.shake(world, joints, gripper, belief.held)
        gripper = 0.0 if mistake and mistake.slipping else gripper
        observation, _, succeeded, _, _ = env.step(np.append((joints - world.joints) / actions.JOINT_STEP, gripper))
        steps_done = steps_done + 1 if (mistake.seems_done if mistake else goals.is_done(world, task)) else 0
        if succeeded or steps_done >= SETTLING_STEPS:
            return Demonstration(frames, succeeded, finished=True)
    return Demonstration(frames, succeeded=False, finished=False)


class _Shaker:
    """Correlated noise on the joints, and a gripper that is sometimes late or closes too early."""

    def __init__(self, rng: np.random.Generator, level: float) -> None:
        self._rng, self._level = rng, level * rng.uniform(0.3, 1.3)
        self._drift = rng.standard_normal(7)
        self._gripper, self._clenched_for = 0.0, 0

    def shake(self, world: World, joints: np.ndarray, gripper: float, held: bool) -> tuple[np.ndarray, float]:
        rng = self._rng
        self._drift = _NOISE_MEMORY * self._drift + math.sqrt(1 - _NOISE_MEMORY**2) * rng.standard_normal(7)
        if not held and not gripper and world.grip[2] < 0.09 and world.closure < 0.05:
            self._clenched_for = 3 if rng.random() < 0.04 * self._level else 0
        if self._clenched_for:
            self._gripper, self._clenched_for = 1.0, self._clenched_for - 1
        elif rng.random() >= min(0.25 * self._level, 0.5):
            self._gripper = gripper
        # Full noise during slow, fine motion would keep the expert from ever finishing it.
        pace = 0.5 + 1.5 * (abs(joints - world.joints) / actions.JOINT_STEP).max()
        return joints + self._drift * _JOINT_NOISE * (self._level * pace), self._gripper


class _Mistake:
    """The expert misses or loses its object and does not notice, so the episode takes as long as a success."""

    def __init__(self, world: World, fault: str, rng: np.random.Generator) -> None:
        self._world, self._task = world, world.scene.task
        start, item = world.positions[self._task.moved], world.scene.items[self._task.moved]
        # The miss is in front or behind. To one side, a finger would land on the object and stall there.
        angle = item.yaw if item.shape == "bar" else math.atan2(item.y, item.x)
        reach = rng.choice((-1, 1)) * (HALF_SIZES[item.shape][0] + rng.uniform(0.025, 0.04))
        aside = reach * np.array([math.cos(angle), math.sin(angle), 0])
        self._imagined = Belief(start + aside, held=False) if fault == "missed_grasp" else None
        self._drop_distance = rng.uniform(0.6, 1.0) * self._distance(start)
        self._slip_steps = 0
        self.slipping = self.seems_done = False

    def mislead(self) -> Belief:
        """Call this once a step."""
        world = self._world
        if self._imagined is None:
            truth = expert.perceive(world, self._task)
            if not (truth.held and truth.position[2] > 0.05 and self._distance(truth.position) < self._drop_distance):
                return truth
            self._imagined, self._slip_steps = truth, 2
        self.slipping, self._slip_steps = self._slip_steps > 0, self._slip_steps - 1
        position, held = self._imagined.position, self._imagined.held
        if held:
            position = world.grip.copy()
            self.seems_done = world.closure < 0.6 and self._slip_steps < -3
            held = not self.seems_done
        elif not self.seems_done:
            held = world.closure > 0.5 and math.dist(position, world.grip) < 0.025
        self._imagined = Belief(position, held)
        return self._imagined

    def _distance(self, position: np.ndarray) -> float:
        return math.dist(position[:2], goals.destination(self._world, self._task)[:2])
