"""Errors whose message is written for the user: commands print it without a traceback."""

import importlib
from typing import Any


class DeployError(Exception):
    """A bundle, a robot or an argument is not what the job needs."""


class MismatchError(DeployError, ValueError):
    """The policy does not fit the robot, or an observation does not fit the policy."""


class SafetyError(DeployError):
    """Going on would be unsafe, so the robot was stopped, or never started."""


def import_extra(module: str, extra: str | None = None) -> Any:
    """A module that only some jobs need."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        source = f"; it comes with the `{extra}` extra" if extra else ""
        raise DeployError(f"this needs {error.name}, which is not installed{source}") from error
