"""Carrying out a plan: rows and runs are loaded on threads, a little ahead of the batches that need them."""

import itertools
from collections.abc import Generator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field

import numpy as np

from droid_data.dataset import Dataset
from droid_data.stream.assemble import Assembler, Batch
from droid_data.stream.budget import Budget
from droid_data.stream.options import StreamOptions
from droid_data.stream.plan import Plan, Position
from droid_data.stream.pool import Loading, Pool, succeeded
from droid_data.stream.shard_rows import ShardRows, load_shard
from droid_data.stream.share import Block, Step
from droid_data.stream.tape import SAMPLE
from droid_data.stream.windows import Windows
from droid_data.workers import Workers, usable_cores

_SAMPLES_AT_ONCE = 4096  # without pictures, NumPy's cost for each call would outweigh a small batch
_ROW_THREADS = 2
_MAX_FETCH_THREADS = 64


@dataclass(frozen=True)
class Delivery:
    step: Step
    batch: Batch
    skipped: int


class _Upcoming:
    """Planned samples in order of turn, each with its run."""

    def __init__(self) -> None:
        self.samples, self.turns, self.runs = np.empty(0, SAMPLE), np.empty(0, np.int64), np.empty(0, object)
        self.complete = -np.inf

    def add(self, block: Block, runs: np.ndarray) -> None:
        turns = np.concatenate([self.turns, block.turns])
        order = np.argsort(turns, kind="stable")
        self.samples, self.runs = (
            np.concatenate([self.samples, block.samples])[order],
            np.concatenate([self.runs, runs])[order],
        )
        self.turns, self.complete = turns[order], block.complete

    def take(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        taken = self.samples[:count], self.runs[:count].copy()
        self.runs[:count] = None  # a run's pictures are freed with its last sample
        self.samples, self.turns, self.runs = self.samples[count:], self.turns[count:], self.runs[count:]
        return taken


@dataclass
class Loader:
    datasets: Sequence[Dataset]
    windows: Windows
    plan: Plan
    budget: Budget
    options: StreamOptions
    _rows: dict[int, Future[ShardRows]] = field(default_factory=dict)
    _resident: dict[tuple[object, ...], Loading] = field(default_factory=dict)

    def __getstate__(self) -> dict[str, object]:
        return self.__dict__ | {"_rows": {}, "_resident": {}}

    def deliveries(self, position: Position) -> Generator[list[Delivery], None, None]:
        """The rest of an epoch."""
        options, layout = self.options, self.plan.layout
        # Keep what earlier passes finished. What they abandoned, or failed on, is tried again.
        self._rows = rows = {
            number: each for number, each in self._rows.copy().items() if each.done() and not each.exception()
        }
        self._resident = {key: each for key, each in self._resident.copy().items() if succeeded(each)}

        share = self.plan.share(position, options.rank, options.world_size)
        spare = (
            options.equal_steps and not options.drop_last and share.needs_spare(position.consumed, options.batch_size)
        )
        blocks = share.blocks(position.consumed, spare)
        steps = share.steps(
            position.consumed, options.batch_size, equal=options.equal_steps, drop_last=options.drop_last
        )
        steps_at_once = 1 if self.windows.images else max(_SAMPLES_AT_ONCE // options.batch_size, 1)

        threads = options.threads or usable_cores()
        runs_ahead = max(min(max(16, 6 * threads) * 32, self.budget.frames_ahead) // layout.run_length, 1)
        remote = any(dataset.store.connections > 1 for dataset in self.datasets)
        fetch_threads = min(runs_ahead * len(self.windows.images), _MAX_FETCH_THREADS) if remote else threads
        with Workers(_ROW_THREADS) as readers, Workers(threads) as decoders, Workers(fetch_threads) as fetchers:
            pool = Pool(
                self.datasets,
                self.plan.shards.all,
                self.windows,
                layout.run_length,
                (self.plan.seed, position.epoch),
                runs_ahead,
                self._resident if self.budget.resident else None,
                rows.__getitem__,
                fetchers,
                decoders,
            )
            upcoming = _Upcoming()
            while group := list(itertools.islice(steps, steps_at_once)):
                while upcoming.complete < group[-1].stop + runs_ahead * layout.run_length:
                    block = next(blocks)
                    upcoming.add(block, pool.add(block) if self.windows.images else np.empty(len(block.turns), object))
                    self._slide(rows, upcoming.samples["shard"], readers)
                pool.start_runs(group[-1].stop)
                yield self._deliver(group, *upcoming.take(group[-1].stop - group[0].start), rows)

    def _slide(self, rows: dict[int, Future[ShardRows]], coming: np.ndarray, readers: Workers) -> None:
        """Load the shards that are coming, soonest first, and let go of those longest unused."""
        numbers, first = np.unique(coming, return_index=True)
        for number in numbers[np.argsort(first)].tolist():
            shard = self.plan.shards.all[number]
            dataset, skip = self.datasets[shard.source], self.options.on_error == "skip"
            if number in rows:
                rows[number] = rows.pop(number)
            else:
                rows[number] = readers.submit(load_shard, dataset, shard, self.windows.columns(dataset), skip)
        if not self.budget.resident:
            for number in list(rows)[: -max(self.plan.shards_at_once + 1, len(numbers))]:
                del rows[number]

    def _deliver(
        self, steps: list[Step], samples: np.ndarray, runs: np.ndarray, rows: dict[int, Future[ShardRows]]
    ) -> list[Delivery]:
        assembler = Assembler(self.datasets, self.plan.shards.all, self.windows)
        loaded = {number: rows[number].result() for number in np.unique(samples["shard"]).tolist()}
        ends = np.array([step.stop for step in steps]) - steps[0].start
        if self.options.on_error == "skip":
            sound = assembler.readable(samples, runs, loaded)
            samples, runs, ends = samples[sound], runs[sound], np.cumsum(sound)[ends - 1]
        whole = assembler.batch(samples, runs, loaded)
        return [
            Delivery(
                step,
                {key: values[start:stop] for key, values in whole.items()},
                step.stop - step.start - (stop - start),
            )
            for step, (start, stop) in zip(steps, itertools.pairwise([0, *ends.tolist()]), strict=True)
        ]
