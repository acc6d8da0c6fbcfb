"""Which frames each rank and DataLoader worker streams, and where each of them resumes.

Ownership never changes with the seed or the epoch, so ranks that disagree on those still share no frame.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from droid_data.errors import UsageError


def check_rank(rank: int, world_size: int) -> None:
    if not 0 <= rank < world_size:
        raise UsageError(f"rank must be from 0 to world_size - 1, but rank is {rank} and world_size {world_size}")


def split(frames: range, parts: int) -> list[range]:
    """Consecutive parts whose lengths differ by at most one."""
    bounds = [frames.start + len(frames) * part // parts for part in range(parts + 1)]
    return [range(*pair) for pair in itertools.pairwise(bounds)]


class Deck:
    """Episodes end to end, in a fixed order that gives any stretch its share of every part of the dataset."""

    def __init__(self, episodes: np.ndarray, lengths: np.ndarray) -> None:
        order = np.argsort(np.arange(len(episodes)) * (math.sqrt(5) - 1) / 2 % 1, kind="stable")
        self._episodes, self._stops = episodes[order], np.cumsum(lengths[order])
        self._starts = self._stops - lengths[order]
        self.frames = range(int(lengths.sum()))

    def of_rank(self, rank: int, world_size: int) -> range:
        check_rank(rank, world_size)
        return split(self.frames, world_size)[rank]

    def episodes_starting_in(self, share: range) -> int:
        return int(((share.start <= self._starts) & (self._starts < share.stop)).sum())

    def ranges(self, share: range) -> dict[int, list[tuple[int, int]]]:
        """Keep-ranges: whole episodes, but for the one at either end."""
        first, stop = (np.clip(end, self._starts, self._stops) - self._starts for end in (share.start, share.stop))
        return {int(self._episodes[at]): [(int(first[at]), int(stop[at]))] for at in np.flatnonzero(first < stop)}


def deal(offset: int, batch_size: int, sizes: Sequence[float]) -> tuple[list[int], int]:
    """How many of a rank's first `offset` samples each worker gave, and whose turn is next.

    A DataLoader takes one batch from each worker in turn, and passes over those that have run out.
    """
    active = [size for size in sizes if size]
    rounds = int(min(offset / len(active), *active) // batch_size) if active else 0
    taken = [rounds * batch_size if size else 0 for size in sizes]
    left, turn = min(offset, sum(sizes)) - sum(taken), 0
    while left:
        count = int(min(batch_size, sizes[turn] - taken[turn], left))
        taken[turn] += count
        left, turn = left - count, (turn + 1) % len(sizes)
    return taken, turn
