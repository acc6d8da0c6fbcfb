"""Writing the files under meta/."""

from __future__ import annotations

import dataclasses
import json
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from droid_data.dataset import Dataset
from droid_data.errors import UsageError
from droid_data.info import BOOKKEEPING, Feature, parse_feature
from droid_data.statistics import QUANTILES, Statistics, Summary
from droid_data.stores.folder import FolderStore
from droid_data.stores.source import INFO_PATH
from droid_data.writer.episode_log import EpisodeLog
from droid_data.writer.features import Declarations, declare
from droid_data.writer.layout import DATA_PATH, VIDEO_PATH, FileLimits
from droid_data.writer.pixels import pixels_per_frame
from droid_data.writer.rows import EpisodeValues, to_table
from droid_data.writer.series import parquet_bytes
from droid_data.writer.transaction import STAGING, Transaction

OWN_COLUMNS = ("episode_index", "tasks", "length", "dataset_from_index", "dataset_to_index")
_MOMENTS = ("min", "max", "mean", "std")
# lerobot reads the tasks with pandas, and looks them up by a text index.
_TASKS_AS_PANDAS = {
    "index_columns": ["task"],
    "column_indexes": [],
    "columns": [
        {"name": name, "field_name": name, "pandas_type": kind, "numpy_type": held, "metadata": None}
        for name, kind, held in [("task_index", "int64", "int64"), ("task", "unicode", "object")]
    ],
}


def new_info(
    fps: float, features: Declarations, robot_type: str | None = None, limits: FileLimits | None = None
) -> dict[str, Any]:
    """The info.json of a dataset with no episodes."""
    if not 0 < fps < math.inf:
        raise UsageError(f"fps must be positive, got {fps}")
    declared = declare(features)
    return {
        "codebase_version": "v3.0",
        "robot_type": robot_type,
        "fps": int(fps) if fps == int(fps) else float(fps),
        **dict.fromkeys(("total_episodes", "total_frames", "total_tasks"), 0),
        **dataclasses.asdict(limits or FileLimits()),
        "splits": {},
        "data_path": DATA_PATH,
        "video_path": VIDEO_PATH if any(each["dtype"] == "video" for each in declared.values()) else None,
        "features": declared,
    }


def require_empty(root: Path) -> None:
    if root.exists() and (not root.is_dir() or any(entry.name != STAGING for entry in root.iterdir())):
        raise UsageError(f"{root} already exists and is not an empty folder; choose another")


class Metadata:
    """A dataset's info, tasks, episode table and statistics. Changes reach the disk through `stage` or `save`."""

    def __init__(self, root: str | os.PathLike[str], info: dict[str, Any]) -> None:
        """New metadata, with `info` from `new_info`."""
        self.root = Path(root).expanduser().absolute()
        self.info = info
        """info.json. It may be edited in place."""
        self.tasks: dict[str, int] = {}
        self.statistics: dict[str, Statistics] = {}
        self.episodes = EpisodeLog(self.root)
        self._tasks_staged = -1
        self._quantiles: dict[str, Summary] = {}
        self._frames_in_quantiles = 0

    @classmethod
    def load(cls, root: str | os.PathLike[str]) -> Metadata:
        metadata = cls(root, {})
        metadata.reload()
        return metadata

    def reload(self) -> Dataset:
        """Take on what the disk holds. Quantiles are then rebuilt from stats.json, and so approximate."""
        dataset = Dataset(FolderStore(self.root))
        raw, count = dataset.info.raw, dataset.num_episodes
        usual_paths = raw.get("data_path") == DATA_PATH and raw.get("video_path") in (VIDEO_PATH, None)
        if dataset.info.version != "v3.0" or not usual_paths or (dataset.episodes.index != np.arange(count)).any():
            raise UsageError(
                f"cannot add to {self.root}: it must be v3.0, with the usual paths and episodes numbered from 0. "
                "`droid-dataset copy` makes such a copy"
            )
        self.info = raw | {"total_episodes": count, "total_frames": dataset.num_frames}
        self.tasks = (
            {task: index for index, task in sorted(dataset.tasks.items())} if count or raw.get("total_tasks") else {}
        )
        if list(self.tasks.values()) != list(range(len(self.tasks))):
            raise UsageError(
                f"cannot add to {self.root}: its tasks repeat or skip a number. `droid-dataset copy` mends that"
            )
        self._tasks_staged, self._frames_in_quantiles = len(self.tasks), 0
        self.episodes = EpisodeLog(self.root)
        self.statistics = self._restore(dataset.stats, dataset.num_frames) if count else {}
        return dataset

    @property
    def features(self) -> dict[str, Feature]:
        return {name: parse_feature(name, entry) for name, entry in self.info["features"].items()}

    @property
    def limits(self) -> FileLimits:
        names = (field.name for field in dataclasses.fields(FileLimits))
        return FileLimits(**{name: self.info[name] for name in names if name in self.info})

    @property
    def num_episodes(self) -> int:
        return int(self.info["total_episodes"])

    @property
    def num_frames(self) -> int:
        return int(self.info["total_frames"])

    def add_tasks(self, tasks: Iterable[str]) -> list[int]:
        """Each task's index; new ones are added."""
        return [self.tasks.setdefault(task, len(self.tasks)) for task in tasks]

    def _restore(self, summaries: Mapping[str, Mapping[str, Any]], frames: int) -> dict[str, Statistics]:
        features = self.features
        return {
            key: restored
            for key, summary in summaries.items()
            if key in features and (restored := restore_statistics(features[key], summary, frames))
        }

    def number(self, episode: EpisodeValues) -> pa.Table:
        """The next episode's rows. Its bookkeeping columns are added to `episode`."""
        positions = np.arange(len(episode.tasks))
        values = [positions / self.info["fps"], positions, np.full_like(positions, self.num_episodes)]
        values += [positions + self.num_frames, np.array(self.add_tasks(episode.tasks))]
        features = self.features
        for (key, dtype), column in zip(BOOKKEEPING.items(), values, strict=True):
            episode.columns[key] = column.astype(dtype)[:, None]
            if key in features:
                episode.statistics[key] = Statistics.of(episode.columns[key])
        return to_table(episode.columns, features)

    def add_episode(
        self,
        length: int,
        tasks: Sequence[str],
        statistics: Mapping[str, Statistics],
        columns: Mapping[str, Any],
        transaction: Transaction,
    ) -> None:
        """`columns` are further entries of the episode's row: where its files are, and any of the caller's own."""
        tasks, features = list(dict.fromkeys(tasks)), self.features
        self.add_tasks(tasks)
        row = {"episode_index": self.num_episodes, "tasks": tasks, "length": length}
        row |= {"dataset_from_index": self.num_frames, "dataset_to_index": self.num_frames + length, **columns}
        for key, each in statistics.items():
            row |= {f"stats/{key}/{name}": value.tolist() for name, value in _summary(features[key], each).items()}
            self.statistics.setdefault(key, Statistics(each.shape)).merge(each)
        self.episodes.add(row, self.limits, transaction)
        self.info["total_episodes"] += 1
        self.info["total_frames"] += length
        self.info["splits"] = {"train": f"0:{self.num_episodes}"}

    def summaries(self, *, fresh: bool = True) -> dict[str, Summary]:
        """stats.json. Quantiles take long, so unless `fresh` they may leave out the newest ninth of the frames."""
        features = self.features
        if self.num_frames > self._frames_in_quantiles * (1 if fresh else 9 / 8):
            self._quantiles = {key: each.summary() for key, each in self.statistics.items()}
            self._frames_in_quantiles = self.num_frames
        return {
            key: self._quantiles.get(key, {}) | _summary(features[key], each, quantiles=False)
            for key, each in self.statistics.items()
        }

    def stage(self, transaction: Transaction, *, fresh: bool = True) -> None:
        """Put what has changed into `transaction`, after the data and videos that it points to."""
        if len(self.tasks) != self._tasks_staged:
            columns = {"task_index": np.arange(len(self.tasks)), "task": pa.array(list(self.tasks), pa.string())}
            table = pa.table(columns, metadata={"pandas": json.dumps(_TASKS_AS_PANDAS)})
            transaction.write("meta/tasks.parquet", parquet_bytes(table))
            self.info["total_tasks"] = self._tasks_staged = len(self.tasks)
        self.episodes.flush(transaction)
        if self.statistics:
            transaction.write(
                "meta/stats.json", json.dumps(self.summaries(fresh=fresh), default=np.ndarray.tolist).encode()
            )
        transaction.write(INFO_PATH, json.dumps(self.info, indent=4).encode())

    def save(self) -> None:
        with Transaction(self.root) as transaction:
            self.stage(transaction)

    def save_episode(
        self, length: int, tasks: Sequence[str], summaries: Mapping[str, Mapping[str, Any]], columns: Mapping[str, Any]
    ) -> None:
        """Add and save an episode whose files the caller wrote. `summaries` has the form of stats.json."""
        self.episodes.check(columns)
        with Transaction(self.root) as transaction:
            self.add_episode(length, tasks, self._restore(summaries, length), columns, transaction)
            self.stage(transaction)


def restore_statistics(feature: Feature, summary: Mapping[str, Any], frames: int) -> Statistics | None:
    """From an entry of stats.json or of an episode's row; None if it is incomplete."""
    shape = (feature.shape[2], 1, 1) if feature.is_camera else feature.shape
    given = {name: np.array(summary[name], float) for name in (*_MOMENTS, *QUANTILES) if summary.get(name) is not None}
    if not given.keys() >= set(_MOMENTS) or any(value.size != math.prod(shape) for value in given.values()):
        return None
    count = frames * pixels_per_frame(feature) if feature.is_camera else frames
    return Statistics.from_summary({name: value.reshape(shape) for name, value in given.items()}, count)


def _summary(feature: Feature, statistics: Statistics, *, quantiles: bool = True) -> Summary:
    summary = statistics.summary(quantiles=quantiles)
    if feature.is_camera:
        summary["count"] //= pixels_per_frame(feature)
    return summary
