"""Closed-loop trials: many simulated episodes side by side on one lockstep clock, with the policy's calls batched."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from droid_deploy.clock import Lockstep
from droid_deploy.execution import Execution
from droid_deploy.loop import ControlLoop, OnTick, check_fit
from droid_deploy.robot import TASK
from droid_deploy.robots.gym import GymRobot
from droid_deploy.spec import Policy

SUCCESS_KEYS = ("is_success", "success")
_Z_95 = 1.959964


@dataclass(frozen=True)
class Trial:
    number: int
    seed: int
    task: str
    steps: int
    reward: float
    info: dict[str, Any]
    """What the environment said at the last step."""

    @property
    def success(self) -> bool | None:
        return next((bool(self.info[key]) for key in SUCCESS_KEYS if key in self.info), None)


def scene_seeds(seed: int, count: int) -> list[int]:
    """Scattered over 31 bits, so that they miss the small seeds that recordings use. More scenes extend the list."""
    return (np.random.SeedSequence(seed).generate_state(count) >> 1).tolist()


def run_trials(
    policy: Policy,
    robots: Sequence[GymRobot],
    seeds: Sequence[int],
    *,
    execution: Execution | None = None,
    latency: int = 0,
    max_steps: int = 1000,
    watch: Callable[[int, GymRobot], OnTick | None] = lambda number, robot: None,
) -> Iterator[Trial]:
    """One episode for each seed, as each ends. Chunks arrive `latency` ticks after their observation."""
    check_fit(policy, robots[0])
    execution = execution or Execution()
    every, _ = execution.resolve(policy.horizon)
    clock = Lockstep(lambda: latency / policy.fps)
    waiting, idle = list(enumerate(seeds))[::-1], list(robots)
    running: dict[ControlLoop, tuple[GymRobot, int, int, str]] = {}
    tick = 0
    while waiting or running:
        # Episodes start in step, so that they all plan at the same ticks and the batches stay full.
        while waiting and idle and tick % every == 0:
            (number, seed), robot = waiting.pop(), idle.pop()
            robot.reset(seed)
            loop = ControlLoop(policy, robot, clock, execution, on_tick=watch(number, robot))
            running[loop] = (robot, number, seed, str(robot.observe().get(TASK, "")))
        for loop in running:
            loop.sense()
        for loop, (robot, number, seed, task) in list(running.items()):
            loop.move()
            if robot.done or loop.tick >= max_steps:
                idle.append(running.pop(loop)[0])
                yield Trial(number, seed, task, loop.tick, robot.reward, dict(robot.info))
        tick += 1
        clock.wait_until(tick / policy.fps)


def summarise(trials: Sequence[Trial]) -> dict[str, Any]:
    """The success rate with its 95% interval, overall and by `info["skill"]`, and the mean of every other flag."""
    flags = {key for trial in trials for key, value in trial.info.items() if isinstance(value, bool | np.bool_)}
    skills = sorted({trial.info["skill"] for trial in trials if isinstance(trial.info.get("skill"), str)})
    return _rate(trials) | {
        "skills": {name: _rate([each for each in trials if each.info.get("skill") == name]) for name in skills},
        "info": {
            key: float(np.mean([trial.info[key] for trial in trials if key in trial.info]))
            for key in sorted(flags - set(SUCCESS_KEYS))
        },
        "mean_steps": float(np.mean([trial.steps for trial in trials])),
        "mean_reward": float(np.mean([trial.reward for trial in trials])),
    }


def _rate(trials: Sequence[Trial]) -> dict[str, Any]:
    if all(trial.success is None for trial in trials):
        return {"episodes": len(trials), "success_rate": None, "success_interval": None}
    count, wins = len(trials), sum(bool(trial.success) for trial in trials)
    return {"episodes": count, "success_rate": wins / count, "success_interval": wilson_interval(wins, count)}


def wilson_interval(wins: int, count: int) -> tuple[float, float]:
    """95%. Unlike the normal approximation, it is still honest at 0 and at 100%."""
    centre = (wins + _Z_95**2 / 2) / (count + _Z_95**2)
    half = _Z_95 * math.sqrt(wins * (count - wins) / count + _Z_95**2 / 4) / (count + _Z_95**2)
    return max(centre - half, 0.0), min(centre + half, 1.0)
