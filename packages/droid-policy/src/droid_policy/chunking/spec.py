"""What a chunking policy reads and predicts."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from droid_data import Dataset, Profile
from droid_data.errors import UnknownKeyError, UsageError
from droid_data.video import Fit


@dataclass(frozen=True)
class Output:
    """One action feature of a predicted row."""

    name: str
    size: int
    kind: str
    unit: str | tuple[str, ...]
    periods: tuple[float, ...]
    """For each dimension, a full turn if it is an angle that wraps, else 0."""
    grippers: tuple[int, ...]


@dataclass(frozen=True)
class PolicySpec:
    profile: Profile
    fps: float
    """0 where it is not known."""
    states: tuple[str, ...]
    actions: tuple[str, ...]
    sizes: dict[str, int]
    """Of every state, action and anchor."""
    cameras: dict[str, tuple[str, ...]]
    """Each input camera, with the views that training draws from in its place."""
    history: int
    horizon: int
    image_size: tuple[int, int]
    fit: Fit = "stretch"
    relative: bool = True
    """Whether position targets are learnt as offsets from the current state."""

    @property
    def anchors(self) -> dict[str, str]:
        """The state that each relative action is measured from. A gripper stays absolute, so a grip cannot drift."""
        targets = {key: self.profile.signal(key).target_of for key in self.actions if self.relative}
        return {key: state for key, state in targets.items() if state and len(self.grippers(key)) < self.sizes[key]}

    @property
    def inputs(self) -> dict[str, list[int]]:
        now = {key: [0] for key in (*self.anchors.values(), *self.cameras) if key not in self.states}
        return {key: list(range(1 - self.history, 1)) for key in self.states} | now

    @property
    def outputs(self) -> tuple[Output, ...]:
        signals = {key: self.profile.signal(key) for key in self.actions}
        return tuple(
            Output(key, self.sizes[key], signal.kind, signal.unit, self.periods(key), self.grippers(key))
            for key, signal in signals.items()
        )

    @property
    def action_size(self) -> int:
        return sum(self.sizes[key] for key in self.actions)

    def periods(self, *keys: str) -> tuple[float, ...]:
        """For each dimension of these features, a full turn if it wraps, else 0."""
        return tuple(self.profile.signal(key).period_of(at) for key in keys for at in range(self.sizes[key]))

    def grippers(self, key: str) -> tuple[int, ...]:
        return self.profile.signal(key).grippers(self.sizes[key])

    def arm_mask(self, *keys: str) -> list[bool]:
        """For each dimension of these features, whether it is anything but a gripper's position."""
        return [at not in self.grippers(key) for key in keys for at in range(self.sizes[key])]

    def check_dataset(self, dataset: Dataset) -> None:
        """Refuse data whose features or rate are not those that the policy was made for."""
        for key in (*self.inputs, *self.actions):
            if key not in dataset.features:
                raise UnknownKeyError(f"the policy needs {key}, which {dataset.source} lacks", dataset.features)
            if key not in self.sizes:
                continue
            if (size := dataset.features[key].size) != self.sizes[key]:
                raise UsageError(f"{key} has {size} numbers in {dataset.source}, and {self.sizes[key]} in the policy")
            ours, theirs = self.profile.signal(key), dataset.profile.signal(key)
            if "unknown" not in (ours.kind, theirs.kind) and (ours.kind, ours.unit) != (theirs.kind, theirs.unit):
                meanings = [f"{signal.kind} in {signal.unit or 'no unit'}" for signal in (theirs, ours)]
                raise UsageError(f"{key} is {meanings[0]} in {dataset.source}, and {meanings[1]} in the policy")
        if self.fps and not math.isclose(dataset.fps, self.fps, rel_tol=0.01):
            raise UsageError(f"{dataset.source} runs at {dataset.fps:g} fps, and the policy at {self.fps:g}")

    def to_plain(self) -> dict[str, Any]:
        return vars(self) | {"profile": self.profile.to_json()}

    @classmethod
    def from_plain(cls, document: Mapping[str, Any]) -> "PolicySpec":
        return cls(**{**document, "profile": Profile.from_json(document["profile"])})
