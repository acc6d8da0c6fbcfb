"""lerobot's ways of handing over frames, translated for the writer."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch

from droid_data.errors import UsageError
from droid_data.info import BOOKKEEPING
from droid_data.writer import DatasetWriter


def to_value(value: Any) -> Any:
    return value.numpy(force=True) if isinstance(value, torch.Tensor) else value


def frames_of(episode: Mapping[str, Any], writer: DatasetWriter, tolerance_s: float) -> Iterator[dict[str, Any]]:
    """The frames of an `episode_data`: a sequence for `task` and each feature. Images may be paths of files."""
    columns = {key: values for key, values in episode.items() if key != "size" and key not in BOOKKEEPING}
    if "task" not in columns:
        raise UsageError("episode_data lacks 'task', a string for each frame")
    size = episode.get("size", len(columns["task"]))
    for key, values in columns.items():
        if len(values) != size:
            raise UsageError(f"episode_data has {len(values)} values of {key}, but {size} frames")
    if (np.asarray(given := episode.get("episode_index", writer.num_episodes)) != writer.num_episodes).any():
        raise UsageError(f"the next episode is {writer.num_episodes}, but episode_data has the episode_index {given}")
    times = np.ravel(episode.get("timestamp", []))
    if not np.allclose(times, np.arange(len(times)) / writer.metadata.info["fps"], rtol=1e-6, atol=tolerance_s):
        raise UsageError(
            "the timestamps of episode_data are not frame_index / fps; keep them in a feature of their own"
        )
    cameras = [key for key, feature in writer.metadata.features.items() if feature.is_camera and key in columns]
    for position in range(size):
        frame = {key: to_value(values[position]) for key, values in columns.items()}
        yield frame | {key: _read_image(frame[key]) for key in cameras if isinstance(frame[key], str | os.PathLike)}


def _read_image(path: str | os.PathLike[str]) -> np.ndarray:
    from PIL import Image

    with Image.open(path) as image:
        return np.asarray(image if image.mode in ("I;16", "F") else image.convert("RGB"))
