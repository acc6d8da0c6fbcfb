"""An episode's cameras side by side, as H.264 that browsers play."""

import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from droid_data import Episode
from droid_data.workers import prefetch_map
from droid_data.writer.preview import write_preview

_HEIGHT, _MAX_WIDTH = 240, 1920
_CHUNK_FRAMES = 64
_FAR_METRES = 3.0


def pictures(episode: Episode, camera: str, positions: Sequence[int], height: int = _HEIGHT) -> np.ndarray:
    """RGB at this height, with an even width. Depth is grey: white at the camera, black from 3 m."""
    rows, columns = episode.dataset.features[camera].shape[:2]
    frames = episode.frames(camera, positions, (height, max(2, round(columns * height / rows / 2) * 2)))
    if frames.dtype == np.uint8:
        return frames
    return (255 * np.clip(1 - np.nan_to_num(frames) / _FAR_METRES, 0, 1)).astype(np.uint8).repeat(3, axis=3)


def write_clip(episode: Episode, cameras: Sequence[str], path: Path) -> None:
    """Decodes a few seconds at a time, so memory does not grow with the episode."""
    features = episode.dataset.features
    height = min(
        _HEIGHT, int(_MAX_WIDTH / sum(features[each].shape[1] / features[each].shape[0] for each in cameras)) // 2 * 2
    )

    def decode(start: int) -> np.ndarray:
        positions = range(start, min(start + _CHUNK_FRAMES, len(episode)))
        return np.concatenate([pictures(episode, camera, positions, height) for camera in cameras], axis=2)

    chunks = prefetch_map(decode, range(0, len(episode), _CHUNK_FRAMES), 2)
    write_preview(path, itertools.chain.from_iterable(chunks), episode.dataset.fps)
