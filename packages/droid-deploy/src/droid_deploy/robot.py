"""What the control loop needs of a robot."""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np

from droid_deploy.spec import ActionSpec

Observation = Mapping[str, Any]
TASK, TIMESTAMPS = "task", "timestamps"


class Robot(Protocol):
    """A robot may also have these attributes:

    - `limits`, a `Limits`. A real robot must state them before it may move.
    - `simulated = True`, if nothing physical moves. It then needs no `enable_motion`.
    - `done`, which ends the rollout once it is true.
    - `close()`, which `droid-robot run` calls last.
    """

    @property
    def action_spec(self) -> ActionSpec:
        """What `act` executes. The loop refuses a policy that gives anything else."""

    def observe(self) -> Observation:
        """The present, by dataset feature name: states as (size,), cameras as uint8 RGB (height, width, 3).

        "task" may hold the instruction, and "timestamps" the `time.monotonic()` at which each camera was exposed.
        """

    def act(self, action: np.ndarray) -> None:
        """Start executing one row, (action size,), and return at once: the loop does the pacing."""

    def stop(self) -> None:
        """Stop moving and keep the grip. The watchdog may call this from its own thread while another call hangs."""
