"""A shard's rows in memory, end to end, ready to be gathered into batches."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from droid_data.dataset import Dataset
from droid_data.stream.shards import DAMAGE, Shard
from droid_data.workers import parallel_map

_TASK_INDEX = "task_index"


@dataclass(frozen=True)
class ShardRows:
    rows: np.ndarray
    """The table rows of the episodes that could be read."""
    starts: np.ndarray
    columns: dict[str, np.ndarray]
    tasks: np.ndarray
    """The task string of each frame."""


def load_shard(dataset: Dataset, shard: Shard, keys: Sequence[str], skip_damage: bool) -> ShardRows:
    table = dataset.episodes

    def load_file(rows: np.ndarray) -> list[tuple[np.ndarray, np.ndarray, list[np.ndarray]]]:
        try:
            return [(rows, *_read(dataset, rows, keys))]
        except DAMAGE:
            if not skip_damage:
                raise
        sound = []
        for one in rows[:, None]:
            with contextlib.suppress(*DAMAGE):
                sound.append((one, *_read(dataset, one, keys)))
        return sound

    files = parallel_map(load_file, dataset.rows.by_file(shard.rows), dataset.store.connections)
    pieces = [piece for file in files for piece in file]
    if not pieces:
        return ShardRows(shard.rows[:0], shard.rows[:0], {}, np.empty(0, object))
    rows, tasks, columns = zip(*pieces, strict=True)
    lengths = table.length[np.concatenate(rows)]
    joined = dict(zip(keys, map(np.concatenate, zip(*columns, strict=True)), strict=True))
    return ShardRows(np.concatenate(rows), np.cumsum(lengths) - lengths, joined, np.concatenate(tasks))


def _read(dataset: Dataset, rows: np.ndarray, keys: Sequence[str]) -> tuple[np.ndarray, list[np.ndarray]]:
    """Each frame's task, and the columns."""
    listed = [dataset.episodes.tasks[row] for row in rows.tolist()]
    # The episode table is enough unless an episode has several tasks or lists none.
    by_frame = any(len(tasks) != 1 for tasks in listed) and _TASK_INDEX in dataset.rows.column_names(rows[0])
    fetched = dataset.rows.read(rows, [*keys, _TASK_INDEX] if by_frame else keys)
    fetched.starts(rows)
    if by_frame:
        indices, which = np.unique(fetched.take(_TASK_INDEX, rows).ravel(), return_inverse=True)
        tasks = np.array([dataset.tasks.get(index, "") for index in indices.tolist()], object)[which]
    else:
        tasks = np.repeat(
            np.array([next(iter(each), "") or "" for each in listed], object), dataset.episodes.length[rows]
        )
    return tasks, [fetched.take(key, rows) for key in keys]
