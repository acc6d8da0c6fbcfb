"""What `--robot` can name."""

import functools
import importlib
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from droid_deploy import ActionSpec, Bundle, DeployError, Robot
from droid_deploy.errors import import_extra
from droid_deploy.robots.droid_env import connect
from droid_deploy.robots.gym import GymRobot, make_env

_MEMBERS = ("action_spec", "observe", "act", "stop")


def open_robot(name: str, bundle: Bundle, options: dict[str, Any]) -> Robot:
    factory = _find(name, bundle)
    try:
        inspect.signature(factory).bind(**options)
    except TypeError as error:
        names = ", ".join(inspect.signature(factory).parameters) or "nothing"
        raise DeployError(f"--robot-kwargs: {error}; {name} takes {names}") from error
    robot = factory(**options)
    if missing := [member for member in _MEMBERS if not hasattr(robot, member)]:
        raise DeployError(f"{name} returned a {type(robot).__name__}, which lacks a Robot's {', '.join(missing)}")
    return robot


def _find(name: str, bundle: Bundle) -> Callable[..., Any]:
    if name == "sim":
        return functools.partial(_simulator, bundle)
    if name == "replay":
        return functools.partial(import_extra("droid_robot.replay", "data").Replay, bundle)
    if name == "droid":
        return connect
    module, _, factory = name.partition(":")
    if not factory or not all(part.isidentifier() for part in module.split(".")):
        raise DeployError(f"unknown robot {name!r}; choose from: sim, replay, droid, MODULE:FACTORY")
    sys.path.append(str(Path.cwd()))
    try:
        found = getattr(importlib.import_module(module), factory, None)
    except ImportError as error:
        raise DeployError(f"cannot import {module}: {error}") from error
    if not callable(found):
        raise DeployError(f"{module} has no function or class {factory}")
    return found


def _simulator(bundle: Bundle, /, env: str = "droid_sim:Tabletop-v0", seed: int = 0, **options: Any) -> GymRobot:
    spec = ActionSpec.of(bundle)
    robot = GymRobot(make_env(env, spec, **options), spec)
    robot.reset(seed)
    return robot
