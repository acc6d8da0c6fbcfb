"""How chunks become actions."""

import math
from dataclasses import dataclass

from droid_deploy.errors import DeployError

PLAIN = -math.inf


@dataclass(frozen=True)
class Execution:
    every: int | None = None
    """Ticks from one plan to the next. By default half a chunk, or 1 with `m`."""
    m: float | None = None
    """Blend overlapping chunks with ACT's weights exp(-m * i), i = 0 the oldest; a negative m puts the newest first.
    By default nothing is blended, and the newest chunk alone is followed."""

    def resolve(self, horizon: int) -> tuple[int, float]:
        """`every` and `m` for chunks of this length."""
        default = max(horizon // 2, 1) if self.m is None else 1
        every = default if self.every is None else self.every
        if not 1 <= every <= horizon:
            raise DeployError(f"--every must be from 1 to {horizon}, the length of the policy's chunks, not {every}")
        if self.m is not None and math.isnan(self.m):
            raise DeployError("--m must be a number")
        return every, PLAIN if self.m is None else self.m
