"""What to record. This module is light, so that --help can show it at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from droid_data.errors import UsageError

_MOST_EPISODES = 1_000_000


@dataclass(frozen=True)
class RecordSettings:
    scene: Literal["full", "basic"] = "full"
    """full is Tabletop-v0's scene, and basic is TabletopBasic-v0's."""
    episodes: int = 4000
    """Successful episodes."""
    failures: int | None = None
    """Failed episodes, on top of those. The default is a tenth as many."""
    fault_weights: tuple[int, int, int] = (7, 7, 1)
    """How the failures divide into missed grasps, drops and wrong objects."""
    fixed_task: bool = False
    """Record only "put the red block in the blue bowl"."""
    image_size: int | None = None
    """The side of each picture in pixels. The default is the environment's: 96 for full, 64 for basic."""
    noise: float = 1.0
    """How hard the arm is shaken, from 0 to 3. Policies learn to recover only from errors that they have seen."""
    seed: int = 0
    """Different seeds give different scenes."""
    workers: int | None = None
    """Simulating processes. The default is one a core, up to 8."""

    def check(self) -> None:
        for name, value, low, high in (
            ("episodes", self.episodes, 1, _MOST_EPISODES),
            ("failures", self.failures, 0, _MOST_EPISODES),
            ("each fault weight", min(self.fault_weights), 0, 100),
            ("the sum of the fault weights", sum(self.fault_weights), 1, 300),
            ("noise", self.noise, 0, 3),
            ("seed", self.seed, 0, 2**30),
            ("workers", self.workers, 1, 61),
        ):
            if value is not None and not low <= value <= high:
                raise UsageError(f"{name} must be from {low} to {high:,}, not {value}")

    def plan(self) -> list[str | None]:
        """Each episode's fault, or None. Failures are spread evenly, so that any day holds both outcomes."""
        failures = self.episodes // 10 if self.failures is None else self.failures
        weights = dict(zip(("missed_grasp", "drop", "wrong_object"), self.fault_weights, strict=True))
        cycle = _interleave(*([fault] * weight for fault, weight in weights.items()))
        return _interleave([None] * self.episodes, [cycle[n % len(cycle)] for n in range(failures)])


def _interleave(*groups: Sequence[str | None]) -> list[str | None]:
    places = [((n + 0.5) / len(group), entry) for group in groups for n, entry in enumerate(group)]
    return [entry for _, entry in sorted(places, key=lambda place: place[0])]
