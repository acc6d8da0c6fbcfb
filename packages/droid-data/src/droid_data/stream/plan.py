"""From a position in an epoch to the order of what follows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from droid_data.stream.budget import Layout
from droid_data.stream.shards import Shards
from droid_data.stream.share import Share
from droid_data.stream.tape import ShardTape, Tape, WeightedTape, spread_evenly


@dataclass(frozen=True)
class Position:
    epoch: int = 0
    earlier: tuple[tuple[int, int], ...] = ()
    """For each earlier number of ranks in this epoch: that number, and the samples that each rank consumed."""
    consumed: int = 0


@dataclass(frozen=True)
class Plan:
    shards: Shards
    layout: Layout
    seed: int
    weights: Sequence[float] | None

    def share(self, position: Position, rank: int, world_size: int) -> Share:
        single_frames = self.layout.reshuffle and position.epoch > 0
        run_length, pool = (1, 0) if single_frames else (self.layout.run_length, self.layout.pool)
        tape, seed = self._tape(position.epoch, run_length), (self.seed, position.epoch)
        for turn, (ranks, consumed) in enumerate(position.earlier):
            tape = Share(tape, (*seed, turn), pool, world_size=ranks, gradual=not position.epoch).remaining(consumed)
        return Share(tape, (*seed, len(position.earlier)), pool, rank, world_size, gradual=not position.epoch)

    def window(self, numbers: Sequence[int]) -> int:
        shards = [self.shards.all[number] for number in numbers]
        return self.layout.window_shards([shard.frames for shard in shards], [shard.files for shard in shards])

    @cached_property
    def shards_at_once(self) -> int:
        return sum(map(self.window, self._by_source())) if self.weights else self.window(range(len(self.shards.all)))

    def _by_source(self) -> list[list[int]]:
        sources = len(self.weights) if self.weights else max((shard.source for shard in self.shards.all), default=0) + 1
        return [
            [number for number, shard in enumerate(self.shards.all) if shard.source == source]
            for source in range(sources)
        ]

    def _tape(self, epoch: int, run_length: int) -> Tape:
        def over(groups: list[list[int]], source: int = 0, lap: int = 0) -> Tape:
            seed = (self.seed, epoch, source, lap) if self.layout.shuffle else None
            order = spread_evenly(groups, seed) if seed else [number for group in groups for number in group]
            return ShardTape(self.shards, order, self.window(order), run_length, seed)

        groups = self._by_source()
        if self.weights is None:
            return over(groups)
        return WeightedTape(
            lambda source, lap: over([groups[source]], source, lap), self.weights, self.weighted_length()
        )

    def weighted_length(self) -> int:
        """An epoch of a weighted mix has as many samples as are selected, counted before any keep rule."""
        shards = self.shards
        return sum(
            each.frames if shards.is_lazy(number) else shards.counts([number])[0]
            for number, each in enumerate(shards.all)
        )
