"""Rows for random access.

Parquet gives up a row only by decoding its whole row group, which may hold 300,000. So what is decoded is kept, in
blocks of whole episodes that are mapped from temporary files.
"""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass
from operator import attrgetter

import numpy as np
import pyarrow as pa

from droid_data.dataset import Dataset
from droid_data.errors import CorruptDataError
from droid_data.info import Feature
from droid_data.lerobot.items import item_form, task_indices
from droid_data.lerobot.spill import Spill
from droid_data.memo import Memo
from droid_data.rows import CACHE_BYTES, Rows

_BLOCK_BYTES = 2 * 2**20
_MAPPED_WEIGHT = CACHE_BYTES // 16_384  # a process may hold only so many mappings
_NUMBERS, _TASK_INDEX = "/numbers", "task_index"


@dataclass(frozen=True)
class Block:
    numbers: dict[str, np.ndarray]
    others: dict[str, pa.ChunkedArray]
    """Text, and the files of embedded images."""
    weight: int


class Blocks:
    """An episode is named by its place among the selected ones."""

    def __init__(self, dataset: Dataset, rows: np.ndarray, features: Mapping[str, Feature]) -> None:
        self._dataset, self._rows = dataset, rows
        stored = {key: feature for key, feature in features.items() if feature.dtype != "video"}
        numbers = [(key, *item_form(feature)) for key, feature in stored.items() if feature.is_numeric]
        self._keys, self._record = list(stored), np.dtype(numbers, align=True)
        row_bytes = self._record.itemsize + sum(each.size // 2 for each in stored.values() if each.is_camera)

        lengths, files = dataset.episodes.length[rows], dataset.episodes.data_file[rows]
        starts = np.cumsum(lengths) - lengths
        opens = np.ones(len(rows), bool)
        opens[1:] = (np.diff(files) != 0) | (np.diff(starts * row_bytes // _BLOCK_BYTES) != 0)
        self._bounds = np.append(np.flatnonzero(opens), len(rows))
        self._block_of = np.cumsum(opens) - 1
        self._start_in_block = starts - starts[self._bounds[self._block_of]]
        self._spill = Spill()
        self._open: Memo[Block] = Memo(CACHE_BYTES, attrgetter("weight"))

    def find(self, place: int) -> tuple[Block, int]:
        """The block that holds an episode, and where in it the episode starts."""
        number = int(self._block_of[place])
        try:
            return self._open.get(number, lambda: self._load(number)), int(self._start_in_block[place])
        except CorruptDataError:  # the damage may be a neighbour's
            alone = self._rows[place : place + 1]
            return self._open.get(("alone", place), lambda: self._view(self._table(self._read(alone), alone))), 0

    def _members(self, number: int) -> np.ndarray:
        return self._rows[self._bounds[number] : self._bounds[number + 1]]

    def _read(self, rows: np.ndarray) -> Rows:
        return self._dataset.rows.read(rows, self._keys)

    def _load(self, number: int) -> Block:
        if (mapped := self._spill.get(number)) is None:
            rows, episodes = self._members(number), self._dataset.episodes
            fetched = self._read(rows)
            self._spill.put(number, table := self._table(fetched, rows))
            if (mapped := self._spill.get(number)) is None:
                return self._view(table)
            same_file = episodes.data_file[self._rows] == episodes.data_file[rows[0]]
            also_decoded = same_file & np.isin(episodes.index[self._rows], fetched.layout.episodes)
            for other in np.unique(self._block_of[also_decoded]).tolist():
                with contextlib.suppress(CorruptDataError):
                    if not self._spill.has(other):
                        self._spill.put(other, self._table(fetched, self._members(other)))
        return self._view(mapped, _MAPPED_WEIGHT)

    def _table(self, fetched: Rows, rows: np.ndarray) -> pa.Table:
        episodes = self._dataset.episodes
        records, others = np.zeros(episodes.length[rows].sum(), self._record), {}
        for key in self._keys:
            if key == _TASK_INDEX and key not in fetched.columns:
                tasks = (next(iter(episodes.tasks[row]), "") for row in rows.tolist())
                records[key] = np.repeat(task_indices(self._dataset, tasks), episodes.length[rows])
            elif key in (self._record.names or ()):
                records[key] = fetched.take(key, rows).reshape(records[key].shape)
            else:
                others[key] = pa.array(fetched.take(key, rows))
        packed = pa.Array.from_buffers(
            pa.binary(self._record.itemsize), len(records), [None, pa.py_buffer(records.view("u1"))]
        )
        return pa.table({_NUMBERS: packed, **others})

    def _view(self, table: pa.Table, weight: int | None = None) -> Block:
        records = np.frombuffer(table[_NUMBERS].chunk(0).buffers()[1], self._record, table.num_rows)
        numbers = {key: records[key] for key in self._record.names or ()}
        return Block(numbers, {key: table[key] for key in self._keys if key not in numbers}, weight or table.nbytes)
