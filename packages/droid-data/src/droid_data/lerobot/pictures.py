"""Video frames for items that are asked for by index, with each frame decoded once where the access pattern allows."""

import os
import weakref
from collections import Counter, defaultdict
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple

import numpy as np
from torch.utils.data import get_worker_info

from droid_data.dataset import Dataset
from droid_data.errors import DataError
from droid_data.video import Scaling
from droid_data.workers import Workers, usable_cores

_RUN = 16
_RUNS_AHEAD = 2


class Want(NamedTuple):
    row: int
    camera: str
    positions: list[int]


Decoded = dict[int, np.ndarray]
"""Frames by position in the episode."""


class Pictures:
    def __init__(self, dataset: Dataset, scaling: Scaling) -> None:
        self._dataset, self._scaling = dataset, scaling
        self._process: int | None = None
        self._runs: dict[tuple[int, str, int], Future[Decoded]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Pictures, (self._dataset, self._scaling)

    def _start(self) -> None:
        """Threads are kept, since each has its decoders. Those of a parent do not exist after a fork."""
        if self._process != os.getpid():
            worker, connections = get_worker_info(), self._dataset.store.connections
            cores = max(usable_cores() // (worker.num_workers if worker else 1), 1)
            self._threads = max(cores, 2 * connections if connections > 1 else 1)
            self._pool, self._runs = Workers(self._threads).__enter__(), {}
            weakref.finalize(self, self._pool.__exit__)
            self._process = os.getpid()

    def _decode(self, row: int, camera: str, positions: Sequence[int]) -> Decoded:
        videos = self._dataset.videos
        frames = videos.decode(videos.fetch(row, camera, np.array(positions)), self._scaling)
        return dict(zip(positions, frames, strict=True))

    def scattered(self, wants: Sequence[Want]) -> list[np.ndarray]:
        """(positions, height, width, channels) for each want. Those of one episode and camera are decoded together."""
        self._start()
        uses: dict[tuple[int, str], Counter[int]] = defaultdict(Counter)
        for row, camera, positions in wants:
            uses[row, camera].update(positions)
        if min(self._threads, len(uses)) > 1:
            jobs = {video: self._pool.submit(self._decode, *video, sorted(counts)) for video, counts in uses.items()}
            decoded = {video: job.result() for video, job in jobs.items()}
        else:
            decoded = {video: self._decode(*video, sorted(counts)) for video, counts in uses.items()}
        return [
            _stack([decoded[row, camera][at] for at in positions], may_share=uses[row, camera][positions[0]] == 1)
            for row, camera, positions in wants
        ]

    def in_order(self, wants: Sequence[Want]) -> list[np.ndarray]:
        """The same for a caller who walks through an episode: whole runs are decoded, a little ahead."""
        self._start()
        earlier, runs = self._runs, {}
        for ahead in range(_RUNS_AHEAD + 1):
            for row, camera, positions in wants:
                length = int(self._dataset.episodes.length[row])
                for first in {(at // _RUN + ahead) * _RUN for at in positions}:
                    if first < length and (key := (row, camera, first)) not in runs:
                        frames = range(first, min(first + _RUN, length))
                        runs[key] = earlier.get(key) or self._pool.submit(self._decode, row, camera, frames)
        self._runs = runs
        try:
            return [
                _stack([runs[row, camera, at // _RUN * _RUN].result()[at] for at in positions], may_share=False)
                for row, camera, positions in wants
            ]
        except DataError:  # the damage may be in a frame that nobody asked for
            return self.scattered(wants)


def _stack(frames: list[np.ndarray], may_share: bool) -> np.ndarray:
    return frames[0][None] if may_share and len(frames) == 1 else np.stack(frames)
