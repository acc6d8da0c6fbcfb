"""droid-robot run"""

import json as json_module
import sys
from contextlib import ExitStack
from pathlib import Path

import tyro
from droid_deploy import DeployError, Execution, Report, Safety, load_limits, rollout
from droid_deploy.bundle.policy import load_policy_bundle
from droid_deploy.errors import import_extra
from droid_deploy.options import parse_values
from droid_deploy.robots.gym import GymRobot

from droid_robot.flags import DEFAULT_RUNTIME, Runtime
from droid_robot.robots import open_robot

_DEFAULT_EXECUTION = Execution()


def run(
    bundle: Path,
    /,
    robot: str,
    robot_kwargs: tuple[str, ...] = (),
    task: str | None = None,
    enable_motion: bool = False,
    ticks: int | None = None,
    limits: str | None = None,
    max_camera_age: float = Safety.max_camera_age,
    watchdog: float = Safety.watchdog,
    record: Path | None = None,
    json: bool = False,
    execution: tyro.conf.OmitArgPrefixes[Execution] = _DEFAULT_EXECUTION,
    runtime: tyro.conf.OmitArgPrefixes[Runtime] = DEFAULT_RUNTIME,
) -> None:
    """Drive a robot in real time, behind limits and a watchdog. Ctrl-C stops it.

    Args:
        bundle: A folder that `export` wrote.
        robot: sim, replay, droid, or MODULE:FACTORY for a function that returns your own Robot.
        robot_kwargs: The robot's keyword arguments, each NAME=VALUE.
        task: The instruction, in place of the robot's.
        enable_motion: Let a real robot move. Without it, it is read but sent nothing.
        ticks: Stop after this many; by default when the robot is done.
        limits: franka, panda, fr3 or a JSON file, in place of the robot's own.
        max_camera_age: Stop if a picture is older than this many seconds, or unchanged for as long.
        watchdog: Stop if the loop hangs, or the policy gives no action, for this many seconds.
        record: Add the rollout, as one episode, to the LeRobot dataset in this folder.
        json: Print the report as JSON.
    """
    safety = Safety(enable_motion, None if limits is None else load_limits(limits), max_camera_age, watchdog)
    policy, report = load_policy_bundle(bundle, runtime.provider, runtime.threads), Report()
    with ExitStack() as stack:
        arm = open_robot(robot, policy, parse_values("--robot-kwargs", robot_kwargs))
        stack.callback(getattr(arm, "close", lambda: None))
        moving, on_tick = safety.moves(arm), None
        if record and not moving:
            raise DeployError("a dry run would record actions that were never executed; --record needs --enable-motion")
        if record:
            recording = import_extra("droid_robot.recording", "data").recording
            on_tick = stack.enter_context(recording(record, arm, policy.graphs.manifest.robot_type, task))
        mode = "Running" if moving else "Dry run (pass --enable-motion to move)"
        print(f"{mode}: {policy.fps:g} Hz, {policy.precision} on the {policy.provider} provider", file=sys.stderr)
        try:
            rollout(
                policy, arm, task=task, ticks=ticks, execution=execution, safety=safety, on_tick=on_tick, report=report
            )
        finally:
            if report.ticks:
                _show(report, arm.info.get("is_success") if isinstance(arm, GymRobot) else None, json)


def _show(report: Report, success: bool | None, json: bool) -> None:
    if json:
        print(json_module.dumps(vars(report) | {"success": None if success is None else bool(success)}))
        return
    limited = ", ".join(f"{name} {count}" for name, count in sorted(report.limited.items()))
    print(f"{report.ticks} ticks{'' if report.moved else ', none sent'}; {report.ticks_without_action} had no action")
    print(f"Missed deadlines: {report.missed_deadlines}; the latest action was {report.worst_lateness_ms:.1f} ms late")
    print(f"Ticks at which a limit acted: {limited or 'none'}")
    if success is not None:
        print(f"The task {'succeeded' if success else 'did not succeed'}")
