"""One rank's share of a tape, and the order it comes in.

The tape is dealt to the ranks in blocks. A rank then delays each of its samples by a random part of the pool
size. Neither step looks at what the tape holds, so resuming and changing the number of ranks are arithmetic.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from droid_data.stream.tape import RemainingTape, Tape

_MIN_BLOCK = 4096
_STRATA = 32
_FIRST_POOL, _POOL_GROWTH = 64, 2


@dataclass(frozen=True)
class Block:
    samples: np.ndarray
    turns: np.ndarray
    """Each sample's place in this rank's order."""
    complete: float
    """Later blocks hold no turn below this."""


@dataclass(frozen=True)
class Step:
    """The turns of one batch."""

    start: int
    stop: int
    last: bool


@dataclass(frozen=True)
class Share:
    tape: Tape
    seed: Sequence[int]
    pool: int
    rank: int = 0
    world_size: int = 1
    gradual: bool = True
    """Let the pool grow from a few runs, so that the first batch is early."""

    @property
    def _block_size(self) -> int:
        return max(self.pool, _MIN_BLOCK)

    def _positions(self, block: int) -> np.ndarray:
        """Tape positions. The last round of blocks is split as evenly as it can be."""
        round_size = self._block_size * self.world_size
        base = block * round_size
        each, extra = divmod(max(self.tape.available(base + round_size) - base, 0), self.world_size)
        return base + self.rank * each + min(self.rank, extra) + np.arange(each + (self.rank < extra))

    def _times(self, block: int) -> np.ndarray:
        count = len(self._positions(block))
        own = block * self._block_size + np.arange(count)
        random = np.random.default_rng([*self.seed, 3, self.rank, block])
        # Neighbours get delays from different strata, which spreads each run evenly over the pool.
        strata = random.permuted(np.tile(np.arange(_STRATA), (count // _STRATA + 1, 1)), axis=1).ravel()[:count]
        pool = np.minimum(_FIRST_POOL + _POOL_GROWTH * own, self.pool) if self.gradual else self.pool
        return own + (strata + random.random(count)) / _STRATA * pool

    def _turns(self, block: int) -> np.ndarray:
        if not self.pool:
            return block * self._block_size + np.arange(len(self._positions(block)))
        # No delay exceeds a block, so only the blocks on either side can overtake or be overtaken.
        first = max(block - 1, 0)
        times = [self._times(each) for each in range(first, block + 2)]
        places = np.argsort(np.argsort(np.concatenate(times), kind="stable"))
        before = len(times[0]) if block else 0
        return first * self._block_size + places[before : before + len(times[-2])]

    def _first_open_block(self, consumed: int) -> int:
        return max(consumed - self.pool, 0) // self._block_size

    def blocks(self, consumed: int, spare: bool = False) -> Iterator[Block]:
        """What comes from turn `consumed` on. With `spare`, a rank that is one sample short gets a repeat."""
        for block in itertools.count(self._first_open_block(consumed)):
            positions, turns = self._positions(block), self._turns(block)
            if not len(positions):
                break
            ahead = turns >= consumed
            yield Block(self.tape.samples(positions[ahead]), turns[ahead], (block + 1) * self._block_size - self.pool)
        common, extra = divmod(self.tape.available((block + 1) * self._block_size * self.world_size), self.world_size)
        repeats = np.zeros(int(spare and 0 < extra <= self.rank), int)
        yield Block(self.tape.samples(repeats), repeats + common, np.inf)

    def needs_spare(self, consumed: int, batch_size: int) -> bool:
        """Whether equal steps cannot be had by moving a sample from the last batch but one into the last."""
        return batch_size == 1 or self.tape.available((consumed + 1) * self.world_size) // self.world_size == consumed

    def steps(self, consumed: int, batch_size: int, *, equal: bool, drop_last: bool) -> Iterator[Step]:
        """Ranks' shares differ by at most one sample, and their batches are of equal size up to the last."""
        start = consumed
        while True:
            common, extra = divmod(self.tape.available((start + 2 * batch_size + 1) * self.world_size), self.world_size)
            left = common - start
            own = left + (self.rank < extra)
            most = left + (extra > 0) if equal else own
            if drop_last:
                size, last = batch_size * (left >= batch_size), left < 2 * batch_size
            elif most <= batch_size:
                size, last = (max(own, 1) if most > 0 else 0), True
            else:
                size, last = batch_size - (equal and left == batch_size > 1), False
            if size:
                yield Step(start, start + size, last)
            if last:
                return
            start += size

    def remaining(self, consumed: int) -> Tape:
        """The tape that is left once every rank has had `consumed` samples."""
        blocks = range(self._first_open_block(consumed), consumed // self._block_size + 2)
        ranks = [replace(self, rank=rank) for rank in range(self.world_size)]
        left = [rank._positions(block)[rank._turns(block) >= consumed] for block in blocks for rank in ranks]
        return RemainingTape(self.tape, np.concatenate(left), blocks.stop * self._block_size * self.world_size)
