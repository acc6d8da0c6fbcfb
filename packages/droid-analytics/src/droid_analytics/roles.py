"""Which features of a dataset are its joints, pose and grippers, as the robot profile tells it."""

import math
import re
from dataclasses import dataclass

import numpy as np
from droid_data import Dataset, Episode
from droid_data.errors import DataError

from droid_analytics.arrays import as_signal
from droid_analytics.trajectory import unwrap

MAX_DIMENSIONS = 512
"""A larger feature is a picture or an embedding, not a trajectory."""
_POSE_NAME = re.compile(r"[._](cartesian|eef?|tcp|end_effector)[._]pos(e|ition)?$")
_POSITION_KINDS = ("joint_position", "cartesian_position", "unknown")


@dataclass(frozen=True)
class Channel:
    """The dimensions of one state or action feature that belong to the arm: all but its grippers."""

    key: str
    kind: str
    is_action: bool
    dimensions: tuple[int, ...]
    labels: tuple[str, ...]
    units: tuple[str, ...]
    wraps: tuple[int, ...]
    """Positions within `dimensions`."""
    period: float
    target_of: str | None

    @property
    def is_position(self) -> bool:
        """Whether it may be one: an undeclared feature counts."""
        return self.kind in _POSITION_KINDS

    @property
    def unit(self) -> str:
        """The unit that all dimensions share, if they do."""
        return self.units[0] if len(set(self.units)) == 1 else ""

    def name(self, at: int) -> str:
        """One dimension, for a message."""
        return f"{self.labels[at]} of {self.key}" if len(self.labels) > 1 else self.key

    def amount(self, value: float, at: int) -> str:
        return f"{value:.3g} {self.units[at]}".removesuffix("normalised").strip()

    def select(self, values: np.ndarray) -> np.ndarray:
        """The arm's dimensions of the whole feature, with angles unwrapped."""
        signal = as_signal(values)
        if signal.shape[1] > len(self.dimensions):
            signal = as_signal(signal[:, list(self.dimensions)])
        return unwrap(signal, self.wraps, self.period) if self.wraps else signal


@dataclass(frozen=True)
class Gripper:
    key: str
    dimension: int
    label: str
    is_action: bool
    ends: tuple[float, float] | None
    """The values at open and at closed, where the profile gives them."""
    span: float | None
    """The distance from one end to the other, where the profile or the statistics give it."""

    def closure(self, values: np.ndarray) -> np.ndarray:
        """From 0 (open) to 1 (closed); with undeclared ends, its height above its lowest, in spans."""
        position = values.reshape(len(values), -1)[:, self.dimension].astype(np.float64)
        if self.ends:
            return (position - self.ends[0]) / (self.ends[1] - self.ends[0])
        position -= position.min()
        return position / (self.span or position.max() or 1.0)


@dataclass(frozen=True)
class Roles:
    channels: dict[str, Channel]
    grippers: tuple[Gripper, ...]
    """Measured ones first."""
    joints: Channel | None
    """The joint positions or, for an undeclared robot, the first state feature."""
    pose: Channel | None

    @property
    def arm(self) -> Channel | None:
        return self.joints or self.pose


def find_roles(dataset: Dataset) -> Roles:
    profile = dataset.profile
    channels, grippers = {}, []
    for key in (*profile.states, *profile.actions):
        if dataset.features[key].size > MAX_DIMENSIONS:
            continue
        signal, labels, is_action = profile.signal(key), dimension_labels(dataset, key), key in profile.actions
        declared = signal.grippers(len(labels))
        # A name is enough to tell a gripper from the arm, though not which way it closes.
        named = [
            at for at, label in enumerate(labels) if signal.kind == "unknown" and "grip" in f"{key} {label}".lower()
        ]
        fingers = declared or named
        grippers += [_gripper(dataset, key, at, labels[at], is_action, bool(declared)) for at in fingers]
        arm = tuple(at for at in range(len(labels)) if at not in fingers)
        if arm and signal.kind != "gripper_velocity":
            units = tuple(map(signal.unit_of, arm))
            wraps = tuple(arm.index(at) for at in signal.wraps if at in arm)
            period = signal.period_of(arm[wraps[0]]) if wraps else math.tau
            names = tuple(labels[at] for at in arm)
            channels[key] = Channel(key, signal.kind, is_action, arm, names, units, wraps, period, signal.target_of)

    def states(kind: str) -> list[Channel]:
        return [each for each in channels.values() if each.kind == kind and not each.is_action]

    poses, joints, others = states("cartesian_position"), states("joint_position"), states("unknown")
    named_poses = [each for each in others if _is_named_pose(each)]
    joints += [] if poses else [each for each in others if each not in named_poses] + named_poses
    return Roles(channels, tuple(grippers), next(iter(joints), None), next(iter(poses + named_poses), None))


def _is_named_pose(channel: Channel) -> bool:
    """Enough to draw a path by, though it gives the feature no unit."""
    axes = [re.split(r"[._ ]", label.lower()) for label in channel.labels[:3]]
    named_xyz = all(axis in parts for axis, parts in zip("xyz", axes, strict=False))
    return len(axes) == 3 and (named_xyz or bool(_POSE_NAME.search(channel.key)))


def dimension_labels(dataset: Dataset, key: str) -> list[str]:
    feature, kind = dataset.features[key], dataset.profile.signal(key).kind
    if feature.names and len(feature.names) == feature.size:
        return [str(name) for name in feature.names]
    if kind.startswith("cartesian") and feature.size in (3, 6):
        return ["x", "y", "z", "roll", "pitch", "yaw"][: feature.size]
    if kind.startswith("gripper") and feature.size == 1:
        return ["gripper"]
    return [f"joint {at + 1}" if kind.startswith("joint") else f"dimension {at}" for at in range(feature.size)]


def closures(grippers: tuple[Gripper, ...], episode: Episode | dict[str, np.ndarray]) -> np.ndarray | None:
    """(frames, grippers), or None for a robot that has none."""
    return np.array([each.closure(episode[each.key]) for each in grippers]).T if grippers else None


def declared_spans(dataset: Dataset, key: str) -> np.ndarray:
    """Maximum less minimum of each dimension by the dataset's own statistics; zeros where it has none that fit."""
    size = dataset.features[key].size
    try:
        stats = dataset.stats.get(key, {})
    except DataError:  # the checks report it
        stats = {}
    if any(np.size(stats.get(name, ())) != size for name in ("min", "max")):
        return np.zeros(size)
    return np.nan_to_num(np.ravel(stats["max"]).astype(np.float64) - np.ravel(stats["min"]), posinf=0, neginf=0)


def _gripper(dataset: Dataset, key: str, dimension: int, label: str, is_action: bool, declared: bool) -> Gripper:
    opened, closed = dataset.profile.gripper_open, dataset.profile.gripper_closed
    if declared and opened is not None and closed is not None and opened != closed:
        return Gripper(key, dimension, label, is_action, (opened, closed), abs(closed - opened))
    return Gripper(key, dimension, label, is_action, None, float(declared_spans(dataset, key)[dimension]) or None)
