"""The reading half of LeRobotDatasetMetadata."""

import copy
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from droid_data.dataset import Dataset
from droid_data.depth import UNITS_PER_METRE
from droid_data.errors import UnknownKeyError, UsageError
from droid_data.info import Feature, parse_feature
from droid_data.lerobot.errors import OutOfRangeError
from droid_data.lerobot.info import DatasetInfo, resized
from droid_data.lerobot.items import check_depth_unit
from droid_data.lerobot.location import VERSION_TAG, Location, Root
from droid_data.metadata import Stats
from droid_data.stores.folder import FolderStore
from droid_data.writer import DatasetWriter, FileLimits, Metadata

if TYPE_CHECKING:
    import datasets
    import pandas as pd


def _entry(name: str, default: Any = None) -> Any:
    return property(lambda self: self.info.get(name, default), doc=f"`{name}` of meta/info.json.")


class MetadataView:
    """A dataset's info, tasks, episode table and statistics. Each is read when it is first asked for."""

    def __init__(
        self,
        repo_id: str,
        root: Root = None,
        revision: str | None = None,
        force_cache_sync: bool = False,
        metadata_buffer_size: int = 10,
        *,
        repo_type: str = "dataset",
        token: str | bool | None = None,
        subfolder: str | None = None,
    ) -> None:
        location = Location(repo_id, root, revision, subfolder, repo_type, token)
        self.repo_id, self.repo_type, self.subfolder = repo_id, repo_type, subfolder
        self.revision, self._url = revision or VERSION_TAG, location.url
        self.store = location.open(force_cache_sync)
        self.root = self.store.root if isinstance(self.store, FolderStore) else location.folder
        self.recorder: DatasetWriter | None = None
        """Set while a LeRobotDataset records here."""
        self._edited: Metadata | None = None
        self._shown: tuple[Sequence[str], tuple[int, int] | None] | None = None
        self.ensure_readable()

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}({self.repo_id!r}, {self.total_episodes:,} episodes, {self.total_frames:,} frames)"
        )

    @cached_property
    def dataset(self) -> Dataset:
        """The same dataset through droid-data's own interface."""
        return Dataset(self.store)

    def reload(self) -> None:
        """Forget what was read, because the folder has changed."""
        for name in ("dataset", "info", "stats", "tasks", "episodes", "_task_indices"):
            vars(self).pop(name, None)

    def ensure_readable(self) -> None:
        _ = self.dataset

    def finalize(self) -> None:
        """Nothing is ever left to write."""
        self._edited = None

    def show_only(self, keys: Sequence[str], image_size: tuple[int, int] | None) -> None:
        """Let `features` describe the items of a reader that was given `columns` or `image_size`."""
        self._shown = keys, image_size

    @cached_property
    def info(self) -> DatasetInfo:
        if writing := self.recorder.metadata if self.recorder else self._edited:
            return DatasetInfo.from_dict(writing.info)
        counted = {"total_episodes": self.dataset.num_episodes, "total_frames": self.dataset.num_frames}
        return DatasetInfo.from_dict(self.dataset.info.raw | counted | {"fps": self.dataset.fps})

    @cached_property
    def stats(self) -> Stats | None:
        return copy.deepcopy(self.dataset.stats) or None

    @cached_property
    def _task_indices(self) -> dict[str, int]:
        known = self.dataset.tasks if self.total_tasks or self.total_episodes else {}
        return {task: index for index, task in sorted(known.items(), reverse=True)}

    @cached_property
    def tasks(self) -> "pd.DataFrame | None":
        """`task_index`, indexed by the task's text."""
        import pandas as pd

        if not self._task_indices:
            return None
        indices, texts = zip(*sorted(self.dataset.tasks.items()), strict=True)
        return pd.DataFrame({"task_index": indices}, index=pd.Index(texts, name="task"))

    @cached_property
    def episodes(self) -> "datasets.Dataset | None":
        """The episode table, without its statistics."""
        import datasets

        fingerprint = datasets.fingerprint.generate_random_fingerprint()  # else it would hash the whole table
        return datasets.Dataset(self._episode_table(), fingerprint=fingerprint) if self.total_episodes else None

    def _episode_table(self) -> pa.Table:
        table = self.dataset.episodes
        columns = dict(zip(table.arrow.column_names, table.arrow.columns, strict=True))
        # Worked out, since v2.x has no such columns and samplers rely on them.
        bounds = {"dataset_from_index": table.first_frame, "dataset_to_index": table.first_frame + table.length}
        return pa.table(columns | bounds)

    url_root = property(lambda self: self._url)
    storage_format = _entry("storage_format", "lerobot")
    data_path = _entry("data_path")
    video_path = _entry("video_path")
    robot_type = _entry("robot_type")
    fps = _entry("fps")
    total_episodes = _entry("total_episodes")
    total_frames = _entry("total_frames")
    total_tasks = _entry("total_tasks", 0)
    chunks_size = _entry("chunks_size")
    data_files_size_in_mb = _entry("data_files_size_in_mb")
    video_files_size_in_mb = _entry("video_files_size_in_mb")

    @property
    def features(self) -> dict[str, dict[str, Any]]:
        if self._shown is None:
            return self.info["features"]
        keys, size = self._shown
        return {key: resized(entry, size) for key, entry in self.info["features"].items() if key in keys}

    def _keys(self, wanted: Callable[[Feature], bool]) -> list[str]:
        return [key for key, entry in self.features.items() if wanted(parse_feature(key, entry))]

    image_keys = property(lambda self: self._keys(lambda feature: feature.dtype == "image"))
    video_keys = property(lambda self: self._keys(lambda feature: feature.dtype == "video"))
    camera_keys = property(lambda self: self._keys(lambda feature: feature.is_camera))
    depth_keys = property(lambda self: self._keys(lambda feature: feature.is_depth))
    has_language_columns = property(lambda self: bool(self._keys(lambda feature: feature.dtype == "language")))
    names = property(lambda self: {key: entry["names"] for key, entry in self.features.items()})
    shapes = property(lambda self: {key: entry["shape"] for key, entry in self.features.items()})

    @property
    def tools(self) -> list[dict[str, Any]]:
        """The tool schemas that the dataset declares, or else one for speech."""
        text = {"text": {"type": "string", "description": "What to say."}}
        say = {"name": "say", "description": "Say something aloud."}
        parameters = {"type": "object", "properties": text, "required": ["text"]}
        return copy.deepcopy(self.info.get("tools")) or [
            {"type": "function", "function": say | {"parameters": parameters}}
        ]

    def filter_episodes(
        self, predicate: Callable[[dict[str, Any]], bool], candidates: Iterable[int] | None = None
    ) -> list[int]:
        rows, among = self._episode_table().to_pylist(), None if candidates is None else set(candidates)
        return [
            row["episode_index"] for row in rows if (among is None or row["episode_index"] in among) and predicate(row)
        ]

    def _row(self, episode: int) -> int:
        table = self.dataset.episodes
        try:
            return len(table) + episode if -len(table) <= episode < 0 else table.row_of(episode)
        except UnknownKeyError as error:
            raise OutOfRangeError(str(error)) from None

    def get_data_file_path(self, ep_index: int) -> Path:
        return Path(self.dataset.episodes.data_path(self._row(ep_index)))

    def get_video_file_path(self, ep_index: int, vid_key: str) -> Path:
        row = self._row(ep_index)
        if self.video_path is None:
            raise UsageError(f"{self.repo_id} stores no videos")
        if self.info["features"].get(vid_key, {}).get("dtype") != "video":
            raise KeyError(f"there is no video {vid_key!r}; choose from: {', '.join(self.video_keys)}")
        return Path(self.dataset.episodes.video(row, vid_key).path)

    def get_task_index(self, task: str) -> int | None:
        writing = self.recorder.metadata if self.recorder else self._edited
        return (writing.tasks if writing else self._task_indices).get(task)

    def get_chunk_settings(self) -> dict[str, Any]:
        return {name: self.info[name] for name in asdict(FileLimits())}

    def rescale_depth_stats(self, output_unit: str) -> None:
        """Give the depth cameras' entries of `stats` in this unit. Calling it twice does no harm."""
        per_metre = UNITS_PER_METRE[check_depth_unit(output_unit)]
        for key in self.depth_keys:
            recorded = self.dataset.features[key].info.get("depth_unit")
            if self.stats and key in self.stats and recorded in UNITS_PER_METRE:
                factor, stored = per_metre / UNITS_PER_METRE[recorded], self.dataset.stats[key]
                self.stats[key] = {name: value * (1 if name == "count" else factor) for name, value in stored.items()}
