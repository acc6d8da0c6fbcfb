"""`rollout`: the control loop at a fixed rate, behind every safety check."""

import math
from contextlib import closing

from droid_deploy.clock import Clock, RealTime
from droid_deploy.errors import DeployError, SafetyError
from droid_deploy.execution import Execution
from droid_deploy.history import History
from droid_deploy.loop import ControlLoop, OnTick, Report, check_fit
from droid_deploy.robot import Robot
from droid_deploy.safety.guard import Safety, SafetyGuard
from droid_deploy.safety.sensors import check_first_observation
from droid_deploy.safety.stop import Gate, stopping
from droid_deploy.spec import Policy

_WARM_UP_RUNS = 2


def rollout(
    policy: Policy,
    robot: Robot,
    *,
    task: str | None = None,
    ticks: int | None = None,
    execution: Execution | None = None,
    safety: Safety | None = None,
    clock: Clock | None = None,
    on_tick: OnTick | None = None,
    report: Report | None = None,
) -> Report:
    """Run until `ticks` have passed or the robot is `done`, in real time unless `clock` is a `Lockstep`.

    The robot is stopped however this ends; exceptions and Ctrl-C then carry on. Pass a `report` to have it even so.
    """
    safety, clock, report = safety or Safety(), clock or RealTime(), report or Report()
    if ticks is not None and ticks < 1:
        raise DeployError(f"--ticks must be at least 1, not {ticks}")
    check_fit(policy, robot)
    guard = SafetyGuard(policy, robot, safety, clock, report)
    report.moved = safety.moves(robot)
    gate, period = Gate(robot, report.moved, task), 1 / policy.fps
    loop = ControlLoop(policy, gate, clock, execution or Execution(), guard=guard, on_tick=on_tick, report=report)
    with closing(clock), stopping(gate):
        _prepare(policy, gate, guard, clock)
        loop.sense()
        loop.plan_first()
        start = clock.now()
        if isinstance(clock, RealTime):
            gate.start_watchdog(safety.watchdog + period)
        while True:
            if (lateness := clock.now() - (start + loop.tick * period)) > safety.watchdog:
                raise SafetyError(f"tick {loop.tick} came {lateness:.2f} s late; the most is {safety.watchdog:g} s")
            loop.move()
            report.worst_lateness_ms = max(report.worst_lateness_ms, 1000 * lateness)
            # Ticks whose time is half gone are dropped: catching up would send their actions in a burst.
            missed = max(round((clock.now() - start) / period) - loop.tick, 0)
            if missed * period > safety.watchdog:
                raise SafetyError(f"the robot took {missed * period:.2f} s to accept an action")
            loop.tick += missed
            report.missed_deadlines += missed
            # The last action too gets its whole tick.
            clock.wait_until(start + loop.tick * period)
            if getattr(robot, "done", False) or loop.tick >= (math.inf if ticks is None else ticks):
                return report
            loop.sense()


def _prepare(policy: Policy, robot: Robot, guard: SafetyGuard, clock: Clock) -> None:
    """Before anything moves: sane sensors, cameras seen to be alive, and the slow first inferences out of the way."""
    observation = robot.observe()
    guard.check(observation)
    check_first_observation(policy, observation, guard.live)
    history = History(policy)
    history.add(observation)
    window = history.window()
    for _ in range(_WARM_UP_RUNS):
        clock.submit(policy, window).result()
    while guard.sensors.unproven:
        clock.wait_until(clock.now() + 1 / policy.fps)
        guard.check(robot.observe())
