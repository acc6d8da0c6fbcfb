"""The pool: decoded runs, fetched shortly before their first sample and dropped after their last."""

import heapq
import itertools
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field

import numpy as np

from droid_data.dataset import Dataset
from droid_data.stream.shard_rows import ShardRows
from droid_data.stream.shards import Shard
from droid_data.stream.share import Block
from droid_data.stream.windows import Window, Windows
from droid_data.workers import Workers

Pictures = dict[int, np.ndarray]
"""Decoded frames by position in the episode."""

Loading = Future[Future[Pictures]]
"""A fetch, whose result is the decode."""

_FIRST_RUNS_AHEAD = 4  # more would share the link with the first batch


@dataclass(eq=False, slots=True)
class Run:
    shard: int
    row: int
    frames: np.ndarray
    loading: list[Loading] = field(default_factory=list)
    """One for each image window."""
    pictures: list[Pictures] | None = None

    def wait(self) -> list[Pictures]:
        if self.pictures is None:
            self.pictures = [each.result().result() for each in self.loading]
        return self.pictures


def succeeded(loading: Loading) -> bool:
    return loading.done() and not loading.exception() and loading.result().done() and not loading.result().exception()


@dataclass
class Pool:
    """It holds a run only until that is started; the run's samples hold it after that."""

    datasets: Sequence[Dataset]
    shards: Sequence[Shard]
    windows: Windows
    run_length: int
    seed: Sequence[int]
    runs_ahead: int
    resident: dict[tuple[object, ...], Loading] | None
    """Whole runs from earlier epochs, where everything fits in memory."""
    shard_rows: Callable[[int], Future[ShardRows]]
    fetchers: Workers
    decoders: Workers

    def __post_init__(self) -> None:
        self._waiting: list[tuple[int, Run]] = []
        self._early: list[int] = []
        self._allowed_early = itertools.count(_FIRST_RUNS_AHEAD, 2)

    def add(self, block: Block) -> np.ndarray:
        """The Run of each sample."""
        samples = block.samples
        order = np.lexsort((samples["frame"], samples["row"], samples["shard"]))
        shards, rows, frames = (samples[name][order] for name in ("shard", "row", "frame"))
        changes = np.ones(len(order), bool)
        changes[1:] = (np.diff(shards) != 0) | (np.diff(rows) != 0) | (np.diff(frames // self.run_length) != 0)
        starts = np.flatnonzero(changes)
        first_turns = np.minimum.reduceat(block.turns[order], starts).tolist()
        runs = np.empty(len(starts), object)
        for number, (start, stop) in enumerate(itertools.pairwise([*starts.tolist(), len(order)])):
            runs[number] = Run(int(shards[start]), int(rows[start]), frames[start:stop])
            heapq.heappush(self._waiting, (first_turns[number], runs[number]))
        result = np.empty(len(order), object)
        result[order] = runs[np.cumsum(changes) - 1]
        return result

    def start_runs(self, turn: int) -> None:
        """Start every run that has a sample before this turn, and the next few."""
        self._early = [first for first in self._early if first >= turn]
        allowed = min(next(self._allowed_early), self.runs_ahead)
        while self._waiting and (self._waiting[0][0] < turn or len(self._early) < allowed):
            first, run = heapq.heappop(self._waiting)
            self._early += [first] * (first >= turn)
            run.loading = [self._start(run, window) for window in self.windows.images]

    def _start(self, run: Run, window: Window) -> Loading:
        source, cell = self.shards[run.shard].source, int(run.frames[0]) // self.run_length
        camera = window.cameras[0]
        if len(window.cameras) > 1:
            # Windows on the same group get the same draw.
            draw = np.random.default_rng([*self.seed, 4, source, run.row, cell]).integers(len(window.cameras))
            camera = window.cameras[draw]
        key = (source, run.row, cell, window.key, camera)
        if self.resident is not None and key in self.resident:
            return self.resident[key]
        dataset = self.datasets[source]
        frames = (
            run.frames if self.resident is None else np.arange(cell * self.run_length, (cell + 1) * self.run_length)
        )
        length = int(dataset.episodes.length[run.row])
        positions = np.unique(window.positions(frames[frames < length], length)[0])
        rows = self.shard_rows(run.shard) if dataset.features[camera].dtype == "image" else None
        started = self.fetchers.submit(self._fetch, dataset, run.row, camera, positions, rows)
        if self.resident is not None:
            self.resident[key] = started
        return started

    def _fetch(
        self, dataset: Dataset, row: int, camera: str, positions: np.ndarray, rows: Future[ShardRows] | None
    ) -> Future[Pictures]:
        scaling = self.windows.scaling
        if rows is None:
            clip = dataset.videos.fetch(row, camera, positions)
            return self.decoders.submit(lambda: _by_position(positions, dataset.videos.decode(clip, scaling)))
        loaded = rows.result()
        if row not in loaded.rows:
            return self.decoders.submit(dict)  # its rows are damaged, so its samples are skipped anyway
        images = loaded.columns[camera][loaded.starts[np.searchsorted(loaded.rows, row)] + positions]
        return self.decoders.submit(
            lambda: _by_position(positions, dataset.videos.decode_embedded(row, camera, images, scaling))
        )


def _by_position(positions: np.ndarray, pixels: np.ndarray) -> Pictures:
    return dict(zip(positions.tolist(), pixels, strict=True))
