"""How long a bundle takes on this machine, from a raw observation to its output."""

import time
from typing import Any

import numpy as np

from droid_deploy.bundle.policy import Bundle
from droid_deploy.errors import DeployError

_WARM_UP_RUNS = 5
_LARGEST_SIDE = 8192


def time_bundle(bundle: Bundle, runs: int = 200, camera_size: tuple[int, int] | None = None) -> dict[str, Any]:
    """On its reference sample, with the cameras at `camera_size` (height, width) or else as in the training data."""
    if runs < 1 or not all(1 <= side <= _LARGEST_SIDE for side in camera_size or ()):
        raise DeployError(f"--runs must be at least 1, and each side of --camera-size from 1 to {_LARGEST_SIDE}")
    sample, _ = bundle.graphs.reference()
    for key in bundle.cameras if camera_size else ():
        sample[key] = np.resize(sample[key], (len(sample[key]), *(camera_size or ()), 3))
    moments = []
    for _ in range(_WARM_UP_RUNS + runs + 1):
        bundle.graphs.run(sample)
        moments.append(time.perf_counter())
    p50, p99, worst = 1000 * np.percentile(np.diff(moments[_WARM_UP_RUNS:]), [50, 99, 100])
    cameras = {key: list(sample[key].shape[1:3]) for key in bundle.cameras}
    timing = {"runs": runs, "p50_ms": p50, "p99_ms": p99, "max_ms": worst, "tick_ms": 1000 / bundle.fps}
    return {"provider": bundle.provider, "precision": bundle.precision, "cameras": cameras, **timing}
