"""A run's numbers, once the policy's defaults have filled in what the user left open."""

import dataclasses
import math
from dataclasses import dataclass

from droid_data.errors import UsageError

from droid_policy.config import Runtime, TrainConfig

MAX_WINDOW = 1000
_POSITIVE, _NOT_NEGATIVE = (1, math.inf), (0, math.inf)
_RANGES = {
    **dict.fromkeys(("steps", "batch_size", "accumulate"), _POSITIVE),
    **dict.fromkeys(("vision_rate", "weight_decay", "state_noise", "folds", "fold", "seed"), _NOT_NEGATIVE),
    **dict.fromkeys(("validations", "checkpoint_minutes"), _NOT_NEGATIVE),
    **dict.fromkeys(("history", "horizon"), (1, MAX_WINDOW)),
    **dict.fromkeys(("learning_rate", "clip"), (1e-12, math.inf)),
    **dict.fromkeys(("colour", "state_dropout"), (0, 1)),
    "crop": (0, 0.5),
}


@dataclass(frozen=True)
class Scale:
    """What a policy's defaults may depend on."""

    episodes: int
    frames: int
    accelerated: bool


@dataclass(frozen=True)
class Settings:
    """Fields that `TrainConfig` also has are described there, and yield to it."""

    epochs: float
    """The default run length, in passes over the training frames, held within `sample_range`."""
    sample_range: tuple[int, int]
    batch_size: int
    learning_rate: float
    steps: int = 0
    accumulate: int = 1
    vision_rate: float = 1.0
    """It applies to the parameters of a network's `cameras` module."""
    weight_decay: float = 0.01
    clip: float = 1.0
    crop: float = 0.0
    colour: float = 0.0
    state_dropout: float = 0.0
    state_noise: float = 0.0

    def resolve(self, config: TrainConfig, samples: int, processes: int) -> "Settings":
        """The user's choices over these defaults, for an epoch of this many samples."""
        chosen = {name: value for name, value in vars(config).items() if name in vars(self) and value is not None}
        # A quarter leaves whole batches even after idle frames are left out.
        chosen.setdefault("batch_size", max(1, min(self.batch_size, samples // (4 * processes))))
        settings = dataclasses.replace(self, **chosen)
        wanted = min(max(self.epochs * samples, self.sample_range[0]), self.sample_range[1])
        steps = math.ceil(wanted / (settings.batch_size * settings.accumulate * processes))
        return dataclasses.replace(settings, steps=settings.steps or steps)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def check_ranges(config: TrainConfig, runtime: Runtime) -> None:
    values = vars(config) | vars(runtime)
    for name, (low, high) in _RANGES.items():
        if values[name] is not None and not low <= values[name] <= high:
            allowed = f"at least {low}" if high == math.inf else f"from {low} to {high}"
            raise UsageError(f"{flag(name)} must be {allowed}, not {values[name]}")
