"""Robot conventions: what each feature means. No other module knows a robot's feature names."""

import dataclasses
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from droid_data.errors import UnknownKeyError, UsageError
from droid_data.info import Feature

PROFILE_VERSION = 1
KINDS = (
    "joint_position",
    "joint_velocity",
    "joint_torque",
    "cartesian_position",
    "cartesian_velocity",
    "gripper_position",
    "gripper_velocity",
    "unknown",
)


@dataclass(frozen=True)
class Signal:
    """The meaning of one state or action feature."""

    kind: str = "unknown"
    """One of KINDS. A Cartesian position is xyz, then extrinsic xyz Euler angles."""
    unit: str | tuple[str, ...] = ""
    """One unit for all dimensions, or one for each."""
    wraps: tuple[int, ...] = ()
    """Dimensions that are angles and wrap at a half turn: pi, or 180 where the unit is "deg"."""
    gripper: tuple[int, ...] = ()
    """Dimensions that are a gripper's position, whatever the kind of the others."""
    target_of: str | None = None
    """For an action: the state feature that it is an absolute target for, dimension by dimension."""
    rate_of: str | None = None
    """For an action: the state feature that it is a velocity of."""
    step: tuple[float, ...] = ()
    """With `rate_of`: how far one unit of each dimension moves the target in one frame, in the state's units."""
    low: tuple[float, ...] = ()
    high: tuple[float, ...] = ()

    def unit_of(self, dimension: int) -> str:
        return self.unit if isinstance(self.unit, str) else self.unit[dimension] if self.unit else ""

    def period_of(self, dimension: int) -> float:
        """A full turn for an angle that wraps, else 0."""
        return (360.0 if self.unit_of(dimension) == "deg" else math.tau) if dimension in self.wraps else 0.0

    def grippers(self, size: int) -> tuple[int, ...]:
        """Which of a feature's `size` dimensions are a gripper's position."""
        return tuple(range(size)) if self.kind == "gripper_position" else self.gripper


@dataclass(frozen=True)
class Profile:
    """A robot's conventions. `signals` covers every state and action feature; the rest are default choices."""

    name: str
    signals: Mapping[str, Signal] = field(default_factory=dict)
    states: tuple[str, ...] = ()
    actions: tuple[str, ...] = ()
    default_state: tuple[str, ...] = ()
    default_action: tuple[str, ...] = ()
    """Empty where the choice among `actions` is not evident."""
    default_cameras: tuple[str, ...] = ()
    exterior_cameras: tuple[str, ...] = ()
    """Views that can stand in for one another."""
    gripper_open: float | None = None
    gripper_closed: float | None = None
    idle_signal: str | None = None
    """The commanded joint velocity that openpi's idle rule reads."""
    paraphrase_separator: str | None = None

    def signal(self, key: str) -> Signal:
        return self.signals.get(key, Signal())

    def find(self, kind: str, among: Sequence[str]) -> str | None:
        """The first feature of this kind among `states` or `actions`."""
        return next((key for key in among if self.signal(key).kind == kind), None)

    def paraphrases(self, task: str) -> list[str]:
        """The instructions in a task string; none where the episode has no annotation."""
        parts = task.split(self.paraphrase_separator) if self.paraphrase_separator else [task]
        return [part.strip() for part in parts if part.strip()]

    def to_json(self) -> dict[str, Any]:
        return json.loads(json.dumps({"version": PROFILE_VERSION, **dataclasses.asdict(self)}))

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> "Profile":
        fields = dict(document)
        if (version := fields.pop("version", PROFILE_VERSION)) != PROFILE_VERSION:
            raise UsageError(f"profile version {version!r} is unknown; this release reads version {PROFILE_VERSION}")
        signals = {key: _build(Signal, entry) for key, entry in fields.get("signals", {}).items()}
        return _build(cls, {"name": "custom", **fields, "signals": signals})


def load_profile(path: str | Path) -> Profile:
    """Read a profile from a JSON file, as docs/profiles.md describes it."""
    try:
        return Profile.from_json(json.loads(Path(path).expanduser().read_bytes()))
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise UsageError(f"cannot read the profile {path}: {error}") from error


def _build(kind: Any, entries: Mapping[str, Any]) -> Any:
    defaults = {entry.name: entry.default for entry in dataclasses.fields(kind)}
    for name, value in entries.items():
        if name not in defaults:
            raise UnknownKeyError(f"unknown profile field {name!r}", defaults)
        if isinstance(defaults[name], tuple) and not isinstance(value, list | tuple):
            raise UsageError(f"profile field {name!r} must be a list, not {value!r}")
    return kind(**{name: tuple(value) if isinstance(value, list) else value for name, value in entries.items()})


def check_profile(profile: Profile, features: Mapping[str, Feature]) -> None:
    """Refuse a declared profile that does not fit the dataset: a typo there would move a robot wrongly."""
    named = [*profile.signals, *profile.states, *profile.actions, *profile.default_state, *profile.default_action]
    named += [*profile.default_cameras, *profile.exterior_cameras, profile.idle_signal or ""]
    named += [key or "" for signal in profile.signals.values() for key in (signal.target_of, signal.rate_of)]
    for key in filter(None, named):
        if key not in features:
            raise UnknownKeyError(f"the profile names {key!r}, which the dataset lacks", features)
    for key, signal in profile.signals.items():
        size = features[key].size
        if signal.kind not in KINDS:
            raise UnknownKeyError(f"the profile gives {key} the unknown kind {signal.kind!r}", KINDS)
        if any(type(each) is not int or not 0 <= each < size for each in signal.wraps + signal.gripper):
            raise UsageError(f"the profile's `wraps` and `gripper` for {key} must be integers from 0 to {size - 1}")
        for name in ("unit", "step", "low", "high"):
            value = getattr(signal, name)
            if isinstance(value, tuple) and len(value) not in (0, size):
                raise UsageError(f"the profile's `{name}` for {key} has {len(value)} entries; the feature has {size}")
        for value in signal.step + signal.low + signal.high:
            if not isinstance(value, int | float) or math.isnan(value):
                raise UsageError(f"the profile's `step`, `low` and `high` for {key} must be numbers, not {value!r}")
        for unit in {signal.unit_of(dimension) for dimension in signal.wraps} - {"rad", "deg", ""}:
            raise UnknownKeyError(f"the profile wraps an angle of {key} whose unit is {unit!r}", ("rad", "deg"))
        for state in filter(None, (signal.target_of, signal.rate_of)):
            if features[state].size != size:
                raise UsageError(f"the profile ties {key} ({size} numbers) to {state} ({features[state].size})")
