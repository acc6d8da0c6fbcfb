"""Whole episodes as samples: their states at fixed moments, and their key frames."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from droid_data import Episode, Part
from droid_data.errors import CorruptDataError
from droid_data.workers import parallel_map, usable_cores

from droid_policy.chunking.spec import PolicySpec
from droid_policy.recipe import Batch
from droid_policy.success.model import episode_inputs

Sample = dict[str, Any]


def read_states(spec: PolicySpec, episode: Episode) -> Sample:
    if not len(episode):
        raise CorruptDataError(f"episode {episode.index} of {episode.dataset.source} has no frame")
    sample: Sample = {"task": episode.task}
    for key in spec.states:
        values = episode[key].reshape(len(episode), -1)[_positions(spec, key, episode)].astype(np.float32)
        if not np.isfinite(values).all():
            raise CorruptDataError(
                f"{key} holds NaN or infinity in episode {episode.index} of {episode.dataset.source}"
            )
        sample[key] = values
    return sample


def read_frames(spec: PolicySpec, episode: Episode) -> Sample:
    return {key: episode.frames(key, _positions(spec, key, episode), spec.image_size, spec.fit) for key in spec.cameras}


def collate(samples: Sequence[Sample]) -> Batch:
    return {key: np.array([sample[key] for sample in samples]) for key in samples[0]}


def _positions(spec: PolicySpec, key: str, episode: Episode) -> np.ndarray:
    return np.round(np.array(episode_inputs(spec)[key]) * (len(episode) - 1)).astype(int)


class EpisodeSamples:
    """States are read once, file by file. Key frames are fetched when first wanted, and kept while they fit."""

    def __init__(self, spec: PolicySpec, parts: Sequence[Part], memory_gb: float, **columns: np.ndarray) -> None:
        """`columns` have a value for each episode, in order of part and then of index."""
        self._spec, self._room = spec, memory_gb * 1e9 / 2
        self._threads = max(usable_cores(), *(part.dataset.store.connections for part in parts))
        self._episodes: list[Episode] = []
        self._samples: list[Sample] = []
        for part in parts:
            for episode in part.dataset.scan(spec.states, part.episodes):
                extra = {name: values[len(self._samples)] for name, values in columns.items()}
                self._samples.append(read_states(spec, episode) | extra)
                self._episodes.append(part.dataset.episode(episode.index))  # the scanned one holds its whole file
        self._frames: dict[int, Sample] = {}

    def __len__(self) -> int:
        return len(self._samples)

    def batch(self, numbers: Sequence[int]) -> Batch:
        missing = [number for number in numbers if self._spec.cameras and number not in self._frames]
        fetched = parallel_map(lambda number: read_frames(self._spec, self._episodes[number]), missing, self._threads)
        fresh = dict(zip(missing, fetched, strict=True))
        for number, frames in fresh.items():
            self._room -= sum(each.nbytes for each in frames.values())
            if self._room > 0:
                self._frames[number] = frames
        return collate([self._samples[at] | (fresh.get(at) or self._frames.get(at, {})) for at in numbers])

    def in_order(self, batch_size: int) -> Iterator[Batch]:
        return (self.batch(range(len(self))[at : at + batch_size]) for at in range(0, len(self), batch_size))


class EpisodeBatches:
    """Shuffled epochs, whose order follows from the seed alone."""

    kept_share = 1.0

    def __init__(self, samples: EpisodeSamples, batch_size: int, seed: int, rank: int, world_size: int) -> None:
        self._samples, self._seed, self._rank = samples, seed, rank
        self._shape, self._epoch, self._taken = (world_size, batch_size), 0, 0

    def __iter__(self) -> Iterator[Batch]:
        order = np.random.default_rng([self._seed, self._epoch]).permutation(len(self._samples))
        while (stop := self._taken + self._shape[0] * self._shape[1]) <= len(order):
            numbers, self._taken = order[self._taken : stop].reshape(self._shape)[self._rank], stop
            yield self._samples.batch(numbers.tolist())
        self._epoch, self._taken = self._epoch + 1, 0

    def state_dict(self) -> dict[str, Any]:
        return {"epoch": self._epoch, "taken": self._taken}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._epoch, self._taken = state["epoch"], state["taken"]
