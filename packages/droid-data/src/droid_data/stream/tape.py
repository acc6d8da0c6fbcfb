"""The tape: an epoch's samples end to end, run by run, the same for any number of ranks.

It is arithmetic on frame ranges. Its length is asked for bit by bit, because a keep rule reveals it that way.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

import numpy as np

from droid_data.errors import UsageError
from droid_data.memo import Memo
from droid_data.rows import positions_within

SAMPLE = np.dtype([("shard", "i4"), ("row", "i4"), ("frame", "i4")])
_RUNS_BETWEEN_FIRST_SHARDS = 16  # so that the first batch waits for one data file, not for all in the window
_WEIGHT_STEPS = 2**20


class Tape(Protocol):
    def available(self, wanted: int) -> int:
        """The tape's length, or `wanted` if it is at least that long."""

    def samples(self, positions: np.ndarray) -> np.ndarray:
        """The SAMPLE at each of these ascending positions, which must be available."""


class FrameRanges(Protocol):
    def counts(self, numbers: Sequence[int]) -> list[int]: ...

    def ranges(self, number: int) -> np.ndarray: ...


def cut_runs(ranges: np.ndarray, run_length: int) -> np.ndarray:
    """Cut (row, start, stop) ranges at every multiple of `run_length`, where keyframes are likeliest."""
    rows, starts, stops = ranges.T
    counts = np.where(starts < stops, (stops - 1) // run_length - starts // run_length + 1, 0)
    which = np.repeat(np.arange(len(ranges)), counts)
    cells = (starts[which] // run_length + positions_within(counts)) * run_length
    return np.stack(
        [rows[which], np.maximum(cells, starts[which]), np.minimum(cells + run_length, stops[which])], axis=1
    )


def spread_evenly(groups: Sequence[Sequence[int]], seed: Sequence[int]) -> list[int]:
    """Shuffle each group of shards, and interleave the groups so that any window holds its share of each."""
    random = np.random.default_rng([*seed, 0])
    places = [(random.permutation(len(group)) + random.random()) / max(len(group), 1) for group in groups]
    return np.concatenate([np.array(group, int) for group in groups])[np.argsort(np.concatenate(places))].tolist()


class ShardTape:
    """A window slides over the shards one at a time. Each stage shuffles together a slice of every shard in it."""

    def __init__(
        self, shards: FrameRanges, order: Sequence[int], window: int, run_length: int, seed: Sequence[int] | None
    ) -> None:
        """With no seed, nothing is shuffled."""
        self._shards, self._order, self._window, self._run_length, self._seed = shards, order, window, run_length, seed
        self._stage_count = max(len(order) - window + 1, 1)
        self._starts = [0]
        self._stages: Memo[tuple[np.ndarray, np.ndarray]] = Memo(2)

    def available(self, wanted: int) -> int:
        while self._starts[-1] < wanted and len(self._starts) <= self._stage_count:
            self._starts.append(
                self._starts[-1] + sum(high - low for _, low, high in self._slices(len(self._starts) - 1))
            )
        return min(self._starts[-1], wanted)

    def _slices(self, stage: int) -> Iterator[tuple[int, int, int]]:
        """Each shard in the window, and the range of its shuffled samples that this stage takes."""
        numbers = self._order[stage : stage + self._window]
        for place, (number, count) in enumerate(zip(numbers, self._shards.counts(numbers), strict=True), stage):
            first = max(place - self._window + 1, 0)
            stages = min(place, self._stage_count - 1) - first + 1
            yield number, count * (stage - first) // stages, count * (stage - first + 1) // stages

    def samples(self, positions: np.ndarray) -> np.ndarray:
        result = np.empty(len(positions), SAMPLE)
        stages = np.searchsorted(self._starts, positions, "right") - 1
        for stage in np.unique(stages).tolist():
            runs, run_starts = self._stages.get(stage, lambda stage=stage: self._build(stage))  # type: ignore[misc]
            within = positions[stages == stage] - self._starts[stage]
            which = np.searchsorted(run_starts, within, "right") - 1
            found = runs[which]
            found["frame"] += within - run_starts[which]
            result[stages == stage] = found
        return result

    def _build(self, stage: int) -> tuple[np.ndarray, np.ndarray]:
        """The first sample of each of the stage's runs, and its position in the stage."""
        slices = [self._slice_runs(*each) for each in self._slices(stage)]
        runs, lengths = (np.concatenate(arrays) for arrays in zip(*slices, strict=True))
        if self._seed is not None:
            times = np.random.default_rng([*self._seed, 1, stage]).random(len(runs))
            if stage == 0:
                step = min(_RUNS_BETWEEN_FIRST_SHARDS / len(runs), 0.1 / len(slices))
                delays = np.repeat(np.arange(len(slices)) * step, [len(each) for each, _ in slices])
                times = delays + times * (1 - delays)
            order = np.argsort(times)
            runs, lengths = runs[order], lengths[order]
        return runs, np.cumsum(lengths) - lengths

    def _slice_runs(self, number: int, low: int, high: int) -> tuple[np.ndarray, np.ndarray]:
        rows, starts, stops = cut_runs(self._shards.ranges(number), self._run_length).T
        order = np.arange(len(rows))
        if self._seed is not None:
            np.random.default_rng([*self._seed, 2, number]).shuffle(order)
        lengths = (stops - starts)[order]
        ends = np.cumsum(lengths)
        begins = ends - lengths
        inside = np.minimum(ends, high) > np.maximum(begins, low)
        order, begins, ends = order[inside], begins[inside], ends[inside]
        runs = np.empty(len(order), SAMPLE)
        runs["shard"], runs["row"], runs["frame"] = number, rows[order], starts[order] + np.maximum(low - begins, 0)
        return runs, np.minimum(ends, high) - np.maximum(begins, low)


class WeightedTape:
    """Sources take turns in fixed proportions. One that runs out starts another lap, in a new order."""

    def __init__(self, make_lap: Callable[[int, int], Tape], weights: Sequence[float], length: int) -> None:
        self._make_lap, self._length = make_lap, length
        # Each source's share of what the sources before it leave.
        self._shares = [
            max(round(_WEIGHT_STEPS * weight / sum(weights[source:])), 1) for source, weight in enumerate(weights)
        ]
        self._first_laps = [make_lap(source, 0) for source in range(len(weights))]
        self._later_laps: Memo[Tape] = Memo(2 * len(weights))

    def available(self, wanted: int) -> int:
        return min(self._length, wanted)

    def samples(self, positions: np.ndarray) -> np.ndarray:
        result, places = np.empty(len(positions), SAMPLE), np.arange(len(positions))
        for source, share in enumerate(self._shares):
            taken_before = positions * share // _WEIGHT_STEPS
            own = (positions + 1) * share // _WEIGHT_STEPS > taken_before
            if own.any():
                result[places[own]] = self._from_source(source, taken_before[own])
            positions, places = (positions - taken_before)[~own], places[~own]
        return result

    def _from_source(self, source: int, positions: np.ndarray) -> np.ndarray:
        if not (lap_length := self._first_laps[source].available(int(positions[-1]) + 1)):
            raise UsageError(f"source {source} has a weight, but none of its frames is selected")
        laps, positions = np.divmod(positions, lap_length)
        pieces = []
        for lap in np.unique(laps).tolist():
            tape = self._first_laps[source]
            if lap:
                tape = self._later_laps.get((source, lap), lambda lap=lap: self._make_lap(source, lap))  # type: ignore[misc]
                tape.available(lap_length)
            pieces.append(tape.samples(positions[laps == lap]))
        return np.concatenate(pieces)


class RemainingTape:
    """What is left of a tape: some scattered positions, then everything from `tail` on."""

    def __init__(self, whole: Tape, scattered: np.ndarray, tail: int) -> None:
        self._whole, self._scattered, self._tail = whole, scattered, tail

    def available(self, wanted: int) -> int:
        beyond = max(wanted - len(self._scattered), 0)
        return min(wanted, len(self._scattered) + max(self._whole.available(self._tail + beyond) - self._tail, 0))

    def samples(self, positions: np.ndarray) -> np.ndarray:
        split = np.searchsorted(positions, len(self._scattered))
        later = positions[split:] - len(self._scattered) + self._tail
        return self._whole.samples(np.concatenate([self._scattered[positions[:split]], later]))
