"""A rollout as one episode of a LeRobot dataset: what the robot saw, and the actions that passed the limits."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from droid_data import DatasetWriter
from droid_deploy import Robot
from droid_deploy.loop import OnTick
from droid_deploy.robot import TASK, Observation


@contextmanager
def recording(folder: Path, robot: Robot, robot_type: str | None, task: str | None) -> Iterator[OnTick]:
    """The episode is saved however the rollout ends: one that ended in a safety stop is the one to look at."""
    spec = robot.action_spec
    seen = {key: feature for key, value in robot.observe().items() if (feature := _feature(np.asarray(value)))}
    features = seen | {action.name: {"dtype": "float32", "shape": [action.size]} for action in spec.features}

    def add(observation: Observation, action: np.ndarray) -> None:
        frame: dict[str, Any] = {each.name: action[span].astype(np.float32) for each, span in spec.spans()}
        for key, feature in seen.items():
            value = observation[key]
            frame[key] = value if feature["dtype"] == "video" else np.asarray(value, np.float32).reshape(-1)
        writer.add_frame(frame | {TASK: task or observation.get(TASK, "")})

    with DatasetWriter(folder, fps=spec.fps, features=features, robot_type=robot_type, resume=True) as writer:
        try:
            yield add
        finally:
            if writer.pending_frames:
                print(f"Saved the rollout as episode {writer.save_episode()} of {folder}", file=sys.stderr)


def _feature(value: np.ndarray) -> dict[str, Any] | None:
    if value.dtype == np.uint8 and value.shape[2:] == (3,):
        return {"dtype": "video", "shape": list(value.shape)}
    return {"dtype": "float32", "shape": [value.size]} if value.dtype.kind in "fiub" and value.ndim < 2 else None
