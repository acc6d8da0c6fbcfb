"""What a caller asks of a stream."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from droid_data.dataset import Dataset
from droid_data.errors import UnknownKeyError, UsageError
from droid_data.keep import Keep
from droid_data.video import Fit


@dataclass(frozen=True)
class Part:
    """One source of a stream."""

    dataset: Dataset
    weight: float | None = None
    """Its share of the samples, relative to the other parts. Without weights, every frame comes once an epoch."""
    episodes: Iterable[int] | None = None
    keep: Keep | None = None
    """Which frames are sampled. A window still reaches the frames around them."""


@dataclass(frozen=True)
class StreamOptions:
    batch_size: int = 256
    image_size: tuple[int, int] | None = None
    """(height, width); None keeps each camera's own."""
    fit: Fit = "stretch"
    seed: int = 0
    shuffle: bool = True
    """False gives episodes in order of index, and their frames in order of time."""
    camera_groups: Mapping[str, Sequence[str]] | None = None
    """Names that windows may use for one camera drawn at random from several. The others are not fetched."""
    rank: int = 0
    world_size: int = 1
    drop_last: bool = False
    """Leave out what does not fill a batch on every rank."""
    equal_steps: bool = True
    """Give every rank the same number of batches."""
    memory_gb: float = 4.0
    """The one budget for decoded frames, columns, indexes and waiting batches."""
    threads: int | None = None
    """Decoding threads; by default one for each core. They never change the order."""
    run_length: int | None = None
    """Consecutive frames fetched and decoded together; by default 32, more for sparse keyframes, or what fits."""
    pool_runs: int = 200
    """How many runs the samples are shuffled across, as far as the memory budget allows."""
    on_error: Literal["raise", "skip"] = "raise"
    """With "skip", samples whose data is damaged or missing are left out and counted in `stream.skipped`."""

    def __post_init__(self) -> None:
        for name in ("batch_size", "world_size", "memory_gb", "threads", "run_length", "pool_runs"):
            if (value := getattr(self, name)) is not None and not 0 < value < math.inf:
                raise UsageError(f"{name} must be positive, not {value}")
        if not 0 <= self.rank < self.world_size:
            raise UsageError(f"rank must be from 0 to {self.world_size - 1}, not {self.rank}")
        if self.seed < 0:
            raise UsageError(f"seed must not be negative, but is {self.seed}")
        if self.on_error not in ("raise", "skip"):
            raise UnknownKeyError(f"unknown on_error {self.on_error!r}", ("raise", "skip"))
