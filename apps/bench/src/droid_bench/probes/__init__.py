"""Functions that run in a fresh process, take JSON arguments and return a dict of figures.

Some run in lerobot's environment, so a module here imports only the standard library at its top.
"""

import json
import os
import time
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.request import urlopen

STARTED = "DROID_BENCH_STARTED"
STATE, ACTION = "observation.state.joint_positions", "action.joint_velocity"
CAMERAS = tuple(f"observation.image.{name}_left" for name in ("exterior_image_1", "exterior_image_2", "wrist_image"))


def windows(history: int) -> dict[str, list[int]]:
    """The sample that every loader is asked for: two states, eight actions, and `history` frames of each camera."""
    images = {camera: list(range(1 - history, 1)) for camera in CAMERAS if history}
    return {STATE: [-1, 0], ACTION: list(range(8)), **images}


def since_start() -> float:
    """Seconds since this process was launched."""
    return time.time() - float(os.environ[STARTED])


def hub_control(**order: Any) -> dict[str, int]:
    """The stand-in Hub's Traffic since this process was launched. `outage=seconds` also takes it down."""
    with urlopen(f"{os.environ['HF_ENDPOINT']}/_control", json.dumps(order).encode()) as response:
        return json.load(response)


def consume(
    batches: Iterable[Mapping[str, Any]], samples: int = 0, seconds: float = 0, pace: float | None = None
) -> dict[str, Any]:
    """Take a first batch, go on to `samples`, then measure a rate over `seconds`.

    With `pace`, the consumer rests as if it worked through that many samples a second, until it has rested `seconds`.
    """
    batches = iter(batches)
    taken = len(next(batches)["episode_index"])
    figures: dict[str, Any] = {"first_batch_s": since_start()}
    while taken < samples:
        taken += len(next(batches)["episode_index"])
    figures |= {"warm_s": since_start(), **hub_control()}
    if not seconds:
        return figures
    start, taken, mixing = time.perf_counter(), 0, []
    while (taken / pace if pace else time.perf_counter() - start) < seconds:
        episodes = next(batches)["episode_index"]
        taken += len(episodes)
        if taken <= 16_384:
            mixing += episodes.tolist()
        if pace:
            time.sleep(len(episodes) / pace)
    elapsed = time.perf_counter() - start
    later = {f"later_{name}": count - figures[name] for name, count in hub_control().items()}
    return figures | later | {"samples_per_s": taken / elapsed, "samples": taken, "episodes": mixing}
