"""Shards: the selected episodes in groups whose rows are read together, and the frames to sample in each."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from droid_data.errors import CorruptDataError, MissingFileError, UsageError
from droid_data.keep import KeepRule
from droid_data.stream.budget import SHARD_FILES
from droid_data.stream.options import Part
from droid_data.workers import parallel_map

DAMAGE = (CorruptDataError, MissingFileError)
"""What `on_error="skip"` passes over. An outage or a refusal is not the data's fault, and always raises."""


@dataclass(frozen=True, eq=False)
class Shard:
    source: int
    rows: np.ndarray
    """Rows of the source's episode table, ascending."""
    frames: int
    files: int


def make_shards(source: int, part: Part, rows: np.ndarray, shard_rows: int) -> Iterator[Shard]:
    """Whole data files, as many as hold up to `shard_rows` rows: a column is fetched whole, selected or not."""
    table = part.dataset.episodes
    numbers, file_of_row = np.unique(table.data_file, return_inverse=True)
    held = dict(zip(numbers.tolist(), np.bincount(file_of_row, table.length).tolist(), strict=True))
    files: list[np.ndarray] = []
    size = 0
    for file in [*part.dataset.rows.by_file(rows), None]:
        added = 0 if file is None else held[table.data_file[file[0]]]
        if files and (file is None or size + added > shard_rows or len(files) == SHARD_FILES):
            members = np.concatenate(files)
            yield Shard(source, members, int(table.length[members].sum()), len(files))
            files, size = [], 0
        if file is not None:
            files, size = [*files, file], size + added


def tidy_ranges(ranges: Iterable[Sequence[int]], length: int) -> list[tuple[int, int]]:
    """Sorted, within the episode, and with overlaps joined so that no frame is sampled twice."""
    tidy: list[tuple[int, int]] = []
    for start, stop in sorted((max(int(start), 0), min(int(stop), length)) for start, stop in ranges):
        if tidy and start <= tidy[-1][1]:
            tidy[-1] = (tidy[-1][0], max(tidy[-1][1], stop))
        elif start < stop:
            tidy.append((start, stop))
    return tidy


class Shards:
    """The shards of all parts. A keep rule is run on a shard when its ranges are first needed."""

    def __init__(self, parts: Sequence[Part], rows: Sequence[np.ndarray], shard_rows: int, skip_damage: bool) -> None:
        self._parts, self._skip_damage = parts, skip_damage
        each = (make_shards(source, part, rows[source], shard_rows) for source, part in enumerate(parts))
        self.all = list(itertools.chain.from_iterable(each))
        self._ranges: dict[int, np.ndarray] = {}
        self.kept: dict[int, int] = {}
        """Frames to sample, for the shards where that is known. A saved state restores it with no read."""

    def is_lazy(self, number: int) -> bool:
        return isinstance(self._parts[self.all[number].source].keep, KeepRule)

    def counts(self, numbers: Sequence[int]) -> list[int]:
        unknown = [number for number in numbers if number not in self.kept]
        parallel_map(self.ranges, unknown, threads=3 if any(map(self.is_lazy, unknown)) else 1)
        return [self.kept[number] for number in numbers]

    def ranges(self, number: int) -> np.ndarray:
        """(ranges, 3): the table row, the first frame, and the frame after the last."""
        if number not in self._ranges:
            ranges = self._find_ranges(self.all[number])
            count = int((ranges[:, 2] - ranges[:, 1]).sum())
            if self.kept.setdefault(number, count) != count:
                raise UsageError("cannot resume: the rows or the keep rule have changed since the state was saved")
            self._ranges[number] = ranges
        return self._ranges[number]

    def _find_ranges(self, shard: Shard) -> np.ndarray:
        part = self._parts[shard.source]
        indices, lengths = part.dataset.episodes.index[shard.rows], part.dataset.episodes.length[shard.rows]
        if part.keep is None:
            return np.stack([shard.rows, np.zeros_like(lengths), lengths], axis=1)
        if isinstance(part.keep, KeepRule):
            asked = list(self._apply(part.keep, part, indices))
        else:
            asked = [part.keep.get(index, ()) for index in indices.tolist()]
        episodes = zip(shard.rows.tolist(), asked, lengths.tolist(), strict=True)
        found = [(row, *each) for row, ranges, length in episodes for each in tidy_ranges(ranges, length)]
        return np.array(found, np.int64).reshape(-1, 3)

    def _apply(self, rule: KeepRule, part: Part, indices: np.ndarray) -> Iterator[Iterable[Sequence[int]]]:
        for episode in part.dataset.scan(rule.keys, indices):
            try:
                yield list(rule.ranges(episode))
            except DAMAGE:
                if not self._skip_damage:
                    raise
                yield [(0, len(episode))]  # whatever of it cannot be loaded is counted then
