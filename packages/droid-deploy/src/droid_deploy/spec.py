"""What the numbers that pass between a policy and a robot mean."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from droid_deploy.errors import MismatchError


class Policy(Protocol):
    """What `load_policy` and `load_bundle` both return."""

    @property
    def inputs(self) -> Mapping[str, Sequence[int]]: ...
    @property
    def outputs(self) -> Sequence[Any]: ...
    @property
    def cameras(self) -> Sequence[str]: ...
    @property
    def reads_text(self) -> bool: ...
    @property
    def horizon(self) -> int: ...
    @property
    def fps(self) -> float: ...
    @property
    def profile(self) -> Any: ...
    def predict_batch(self, batch: Mapping[str, Any]) -> np.ndarray: ...


@dataclass(frozen=True)
class Action:
    """One feature of an action. The fields after `size` are those of a signal in the robot's profile."""

    name: str
    size: int
    kind: str = "unknown"
    unit: str | tuple[str, ...] = ""
    periods: tuple[float, ...] = ()
    """For each dimension, a full turn if it is an angle that wraps, else 0."""
    grippers: tuple[int, ...] = ()
    """Dimensions that are a gripper's position."""
    target_of: str | None = None
    """The state feature that this is an absolute target for."""
    rate_of: str | None = None
    """The state feature that this is a velocity of."""
    step: tuple[float, ...] = ()
    """With `rate_of`: how far one unit moves the target in one tick, in the state's units."""
    low: tuple[float, ...] = ()
    high: tuple[float, ...] = ()

    @property
    def units(self) -> tuple[str, ...]:
        return (self.unit,) * self.size if isinstance(self.unit, str) else self.unit

    @property
    def arm(self) -> list[int]:
        """The dimensions that do not drive a gripper."""
        return [] if self.kind.startswith("gripper") else [at for at in range(self.size) if at not in self.grippers]

    def __str__(self) -> str:
        units = ", ".join(dict.fromkeys(filter(None, self.units)))
        return f"{self.name} ({self.size} x {self.kind}{f' in {units}' if units else ''})"


@dataclass(frozen=True)
class ActionSpec:
    """An action row: its features in order, the rate at which rows are sent, and the gripper's direction."""

    features: tuple[Action, ...]
    fps: float
    gripper_open: float | None = None
    gripper_closed: float | None = None

    @classmethod
    def of(cls, policy: Policy) -> "ActionSpec":
        profile = policy.profile.to_json()
        features = tuple(describe_action(vars(output), profile) for output in policy.outputs)
        return cls(features, policy.fps, profile.get("gripper_open"), profile.get("gripper_closed"))

    @property
    def size(self) -> int:
        return sum(feature.size for feature in self.features)

    @property
    def kind(self) -> str:
        """The kind of the arm's part."""
        return next((feature for feature in self.features if feature.arm), self.features[0]).kind

    @property
    def periods(self) -> list[float]:
        return [period for feature in self.features for period in feature.periods or (0.0,) * feature.size]

    @property
    def grippers(self) -> list[int]:
        return [span.start + at for feature, span in self.spans() for at in feature.grippers]

    def spans(self) -> Iterator[tuple[Action, slice]]:
        """Each feature, with its place in the row."""
        start = 0
        for feature in self.features:
            yield feature, slice(start, start + feature.size)
            start += feature.size

    def holding(self, last: np.ndarray) -> np.ndarray:
        """The action that follows `last` with no motion: positions and the grip stay, velocities go to zero."""
        action = last.copy()
        for feature, span in self.spans():
            if feature.kind.endswith("velocity"):
                action[span][[at for at in range(feature.size) if at not in feature.grippers]] = 0
        return action

    def check_executed_by(self, robot: "ActionSpec") -> None:
        """Refuse a robot that would read these rows in any other way."""
        if self._meanings() != robot._meanings():
            raise MismatchError(f"the policy gives {self}, but the robot executes {robot}")
        for ours, theirs in zip(self.features, robot.features, strict=True):
            if ours.step and theirs.step and not np.allclose(ours.step, theirs.step):
                raise MismatchError(f"one unit of {ours.name} is {ours.step} to the policy, {theirs.step} to the robot")
        if not math.isclose(self.fps, robot.fps, rel_tol=0.01):
            raise MismatchError(f"the policy runs at {self.fps:g} Hz, but the robot at {robot.fps:g} Hz")
        grips = [(each.gripper_open, each.gripper_closed) for each in (self, robot)]
        if self.grippers and grips[0] != grips[1]:
            raise MismatchError(f"the gripper's (open, closed) is {grips[0]} to the policy, {grips[1]} to the robot")

    def _meanings(self) -> list[tuple[Any, ...]]:
        return [(each.name, each.size, each.kind, each.units, each.grippers) for each in self.features]

    def __str__(self) -> str:
        return " + ".join(map(str, self.features))


def describe_action(output: Mapping[str, Any], profile: Mapping[str, Any]) -> Action:
    """One of a policy's outputs, with what its profile, as JSON, says of it."""
    signal = profile.get("signals", {}).get(output["name"], {})
    fields = {name: output[name] for name in ("name", "size", "kind", "unit", "periods", "grippers")}
    fields |= {name: signal[name] for name in ("target_of", "rate_of", "step", "low", "high") if name in signal}
    fields |= {name: tuple(value) for name, value in fields.items() if isinstance(value, list)}
    return Action(**fields)


def wrap(angles: np.ndarray, periods: Sequence[float] | np.ndarray) -> np.ndarray:
    """Within a half turn of zero; a dimension with period 0 passes through."""
    turns = np.asarray(periods, dtype=np.float64)
    return angles - turns * np.round(angles / np.where(turns > 0, turns, np.inf)) if turns.size else angles
