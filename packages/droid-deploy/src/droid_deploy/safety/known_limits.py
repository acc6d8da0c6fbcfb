"""The limits of the Franka arms, and those that a file states for another robot."""

import json
import math
from pathlib import Path

import numpy as np

from droid_deploy import franka
from droid_deploy.droid import JOINTS, POSE
from droid_deploy.errors import DeployError
from droid_deploy.safety.limits import Bounds, Limits

LIMITS_VERSION = 1

# The speeds are for each axis, so that all three at once stay under a Franka's 1.7 m/s and 2.5 rad/s. The box keeps
# the flange in front of the base and above it; it knows nothing of the table or the gripper.
_POSE = Bounds(
    low=(0.15, -0.7, 0.05) + (-math.inf,) * 3,
    high=(0.85, 0.7, 0.95) + (math.inf,) * 3,
    speed=(0.98,) * 3 + (1.44,) * 3,
    step=(0.075,) * 3 + (0.15,) * 3,
)


def _arm(ranges: np.ndarray) -> Limits:
    low, high = (ranges + np.array([[franka.RANGE_MARGIN], [-franka.RANGE_MARGIN]])).tolist()
    return {JOINTS: Bounds(tuple(low), tuple(high), tuple(franka.SPEED_CAPS.tolist()), (0.2,) * 7), POSE: _POSE}


PANDA, FR3, FRANKA = _arm(franka.PANDA_RANGE), _arm(franka.FR3_RANGE), _arm(franka.COMMON_RANGE)
KNOWN_LIMITS = {"franka": FRANKA, "panda": PANDA, "fr3": FR3}


def load_limits(name: str) -> Limits:
    """Those of a known arm, or of a JSON file as docs/deploying.md describes it."""
    if name in KNOWN_LIMITS:
        return KNOWN_LIMITS[name]
    if not (path := Path(name).expanduser()).is_file():
        raise DeployError(f"--limits takes a JSON file or one of {', '.join(KNOWN_LIMITS)}, not {name!r}")
    try:
        document = json.loads(path.read_bytes())
        if (version := document.pop("version", LIMITS_VERSION)) != LIMITS_VERSION:
            raise DeployError(f"its version is {version!r}, and this release reads version {LIMITS_VERSION}")
        return {key: _bounds(entry) for key, entry in document.items()}
    except (DeployError, ValueError, TypeError, AttributeError) as error:
        raise DeployError(f"cannot read the limits in {name}: {error}") from error


def _bounds(entry: dict[str, list[float | None]]) -> Bounds:
    if set(entry) != {"low", "high", "speed", "step"}:
        raise DeployError(f"each feature needs exactly low, high, speed and step, not {', '.join(entry)}")
    none = {"low": -math.inf, "high": math.inf, "speed": math.nan, "step": math.nan}
    return Bounds(
        **{name: tuple(none[name] if each is None else float(each) for each in entry[name]) for name in entry}
    )
