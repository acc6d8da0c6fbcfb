"""Real data for an export: the ranges that the bundle declares, and samples to check and calibrate it on."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from droid_data import Dataset, Episode, open_dataset
from droid_data.errors import DataError

from droid_deploy.errors import DeployError

_RANGE_EPISODES = 300
_SAMPLE_EPISODES = 32
_HELD_OUT_EVERY = 5

Sample = dict[str, Any]


@dataclass(frozen=True)
class Material:
    dataset: Dataset
    training: list[int]
    held_out: list[int]


def find_material(sources: Sequence[Any], data: str | None, profile: Path | None) -> list[Material]:
    """The run's own datasets with its own split, or `data` in their place."""
    if data is None and not sources:
        raise DeployError("this checkpoint names no data: pass --data with its dataset, and --profile for its robot")
    try:
        if data is None:
            return [Material(source.open(), source.training, source.held_out) for source in sources]
    except DataError as error:
        raise DeployError(f"export needs the training data; if it has moved, pass --data. {error}") from error
    dataset = open_dataset(data, profile=profile)
    if not dataset.num_frames:
        raise DeployError(f"{dataset.source} has no frame to check the export on")
    for source in sources:
        if dataset.has_fingerprint(source.fingerprint):
            return [Material(dataset, source.training, source.held_out)]
    episodes = dataset.episodes.index.tolist()
    held_out = episodes[1::_HELD_OUT_EVERY]
    return [Material(dataset, sorted(set(episodes) - set(held_out)), held_out)]


def measure_ranges(materials: Sequence[Material], keys: Sequence[str]) -> dict[str, np.ndarray]:
    """Lows and highs, (2, size), over a sample of the training episodes."""
    ends: dict[str, list[np.ndarray]] = {key: [] for key in keys}
    for each in materials:
        for episode in each.dataset.scan(keys, _some(each.dataset, each.training, _RANGE_EPISODES)):
            for key in keys if len(episode) else ():
                values = episode[key].reshape(len(episode), -1).astype(np.float64)
                ends[key] += [values.min(axis=0), values.max(axis=0)]
    return {key: np.stack([np.nanmin(found, axis=0), np.nanmax(found, axis=0)]) for key, found in ends.items()}


def draw_episodes(materials: Sequence[Material], count: int, keys: Sequence[str], held_out: bool) -> list[Episode]:
    """Up to `count` from each source. A run that held nothing out has only its training episodes to offer."""
    held_out = held_out and any(each.held_out for each in materials)
    chosen = [(each.dataset, each.held_out if held_out else each.training) for each in materials]
    scans = [dataset.scan(keys, _some(dataset, among, count)) for dataset, among in chosen if among]
    return [episode for scan in scans for episode in scan if len(episode)]


def draw_samples(
    materials: Sequence[Material],
    windows: Mapping[str, Sequence[int]],
    count: int,
    held_out: bool,
    scaling: Mapping[str, Any],
) -> Iterator[Sample]:
    """About `count` moments, the same ones each time. `scaling` goes to `Episode.frames`."""
    cameras, random = materials[0].dataset.cameras, np.random.default_rng(0)
    numeric = [key for key in windows if key not in cameras]
    episodes = draw_episodes(materials, min(_SAMPLE_EPISODES, count), numeric, held_out)
    for episode in episodes:
        moments = np.sort(random.permutation(len(episode))[: -(-count // len(episodes))])
        at = {key: np.add.outer(moments, offsets).clip(0, len(episode) - 1) for key, offsets in windows.items()}
        values = {key: episode[key][at[key]] for key in numeric}
        for key in windows.keys() - values.keys():
            frames = episode.frames(key, at[key].ravel().tolist(), **scaling)
            values[key] = frames.reshape(*at[key].shape, *frames.shape[1:])
        for row in range(len(moments)):
            yield {key: each[row] for key, each in values.items()} | {"task": episode.task}


def _some(dataset: Dataset, among: list[int], count: int) -> list[int]:
    return dataset.sample_episodes(min(count, len(among)), 0, among)
