"""The one control loop, a tick at a time: `sense`, then `move`. Whoever drives it does the waiting."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from droid_deploy.clock import Clock, Pending
from droid_deploy.ensembler import TemporalEnsembler
from droid_deploy.errors import SafetyError
from droid_deploy.execution import Execution
from droid_deploy.history import History
from droid_deploy.robot import Observation, Robot
from droid_deploy.spec import ActionSpec, Policy

OnTick = Callable[[Observation, np.ndarray], None]
"""Called at each tick with what was seen and what is about to be sent. It runs in the loop, so it must be quick."""


@dataclass
class Report:
    ticks: int = 0
    ticks_without_action: int = 0
    """Ticks that no chunk covered, at which the robot was told to hold."""
    missed_deadlines: int = 0
    """Ticks that were skipped because an earlier one ran past their time."""
    worst_lateness_ms: float = 0.0
    """The longest time from a tick's deadline to its action being sent, which includes `observe`."""
    limited: Counter[str] = field(default_factory=Counter)
    """For each limit, the ticks at which it changed the action."""
    moved: bool = True
    """False in a dry run."""


class Guard(Protocol):
    """Stands between the policy and the robot."""

    def check(self, observation: Observation) -> None: ...
    def limit(self, action: np.ndarray, observation: Observation, planned: bool) -> np.ndarray: ...


class ControlLoop:
    def __init__(
        self,
        policy: Policy,
        robot: Robot,
        clock: Clock,
        execution: Execution,
        *,
        guard: Guard | None = None,
        on_tick: OnTick | None = None,
        report: Report | None = None,
    ) -> None:
        self.policy, self.robot, self.clock, self.guard, self.on_tick = policy, robot, clock, guard, on_tick
        self.spec, self.report = robot.action_spec, report or Report()
        self.tick = 0
        self._every, m = execution.resolve(policy.horizon)
        self._ensembler = TemporalEnsembler(m, periods=self.spec.periods, grippers=self.spec.grippers)
        self._history = History(policy)
        self._observation: Observation = {}
        self._pending: Pending | None = None
        self._asked_at = -self._every
        self._slowest = 0
        self._last = np.zeros(self.spec.size)

    def sense(self) -> None:
        """Observe, and ask for a chunk if one is due."""
        self._observation = self.robot.observe()
        if self.guard:
            self.guard.check(self._observation)
        self._history.add(self._observation)
        self._collect()
        # Early enough for the slowest answer so far to arrive before the present chunk runs out.
        if self._pending is None and self.tick - self._asked_at >= min(
            self._every, self.policy.horizon - self._slowest
        ):
            self._pending, self._asked_at = self.clock.submit(self.policy, self._history.window()), self.tick

    def plan_first(self) -> None:
        """Wait for the first chunk. The robot is still at rest, so it stays good however long that takes."""
        self._collect(wait=True)

    def move(self) -> None:
        """Send this tick's action, from whichever chunks have arrived."""
        self._collect(wait=self.tick == 0)
        planned = self._ensembler.action(self.tick)
        action = self.spec.holding(self._last) if planned is None else planned
        if self.guard:
            action = self.guard.limit(action, self._observation, planned is not None)
        if self.on_tick:
            self.on_tick(self._observation, action)
        self.robot.act(action)
        self._last = action
        self.report.ticks += 1
        self.report.ticks_without_action += planned is None
        self.tick += 1

    def _collect(self, wait: bool = False) -> None:
        if self._pending is None or not (wait or self._pending.done()):
            return
        chunk, self._pending = self._pending.result(), None
        if not np.isfinite(chunk).all():
            raise SafetyError(f"the policy gave NaN or infinity at tick {self._asked_at}")
        self._ensembler.add(self._asked_at, chunk)
        self._slowest = max(self._slowest, self.tick - self._asked_at)


def check_fit(policy: Policy, robot: Robot) -> None:
    ActionSpec.of(policy).check_executed_by(robot.action_spec)
