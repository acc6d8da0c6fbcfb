"""LeRobotDataset."""

import contextlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch

from droid_data.errors import CorruptDataError, UnknownKeyError, UsageError
from droid_data.lerobot.encoder_configs import to_encoder
from droid_data.lerobot.errors import ModeError
from droid_data.lerobot.indexed import IndexedReader
from droid_data.lerobot.items import Item, ItemSpec, Transform, check_transform, for_backend, selected_rows
from droid_data.lerobot.location import Location, Root
from droid_data.lerobot.metadata import LeRobotDatasetMetadata, file_limits, require_no_videos
from droid_data.lerobot.mirror import Mirror
from droid_data.lerobot.recordable import Recordable
from droid_data.rows import positions_within
from droid_data.writer import DatasetWriter, FileLimits

if TYPE_CHECKING:
    import datasets


class LeRobotDataset(Recordable, torch.utils.data.Dataset[Any]):
    """Frames by index, from a folder or by byte range from the Hub; or, from `create` and `resume`, a recording.

    Beyond lerobot's arguments, `image_size` is the (height, width) that cameras are scaled to as they are decoded,
    and `columns` names the features to read.
    """

    def __init__(
        self,
        repo_id: str,
        root: Root = None,
        episodes: Iterable[int] | None = None,
        episode_filter: Callable[[dict[str, Any]], bool] | None = None,
        image_transforms: Transform | None = None,
        delta_timestamps: Mapping[str, Sequence[float]] | None = None,
        tolerance_s: float = 1e-4,
        revision: str | None = None,
        force_cache_sync: bool = False,
        download_videos: bool = True,
        video_backend: str | None = None,
        return_uint8: bool = False,
        depth_output_unit: str = "mm",
        batch_encoding_size: int = 1,
        rgb_encoder: Any = None,
        depth_encoder: Any = None,
        encoder_threads: int | None = None,
        streaming_encoding: bool = False,
        encoder_queue_maxsize: int = 30,
        *,
        repo_type: str = "dataset",
        token: str | bool | None = None,
        video_decoder_cache_size: int | None = None,
        storage_options: Mapping[str, str] | None = None,
        subfolder: str | None = None,
        image_size: tuple[int, int] | None = None,
        columns: Iterable[str] | None = None,
    ) -> None:
        self.set_image_transforms(image_transforms)
        self.meta = meta = LeRobotDatasetMetadata(
            repo_id, root, revision, force_cache_sync, repo_type=repo_type, token=token, subfolder=subfolder
        )
        self.repo_id, self.root, self.revision, self.subfolder = repo_id, meta.root, meta.revision, subfolder
        self.delta_timestamps, self.tolerance_s, self._video_backend = delta_timestamps, tolerance_s, video_backend
        self.episodes = None if episodes is None else list(episodes)
        if episode_filter is not None:
            self.episodes = meta.filter_episodes(episode_filter, self.episodes)
        self._spec = ItemSpec(
            meta.dataset, delta_timestamps, tolerance_s, columns, image_size, return_uint8, depth_output_unit
        )
        if columns is not None or image_size is not None:
            meta.show_only(list(self._spec.features), image_size)
        meta.rescale_depth_stats(depth_output_unit)
        self._token, self._reader = token, self._new_reader()
        if isinstance(meta.store, Mirror):
            meta.store.keep(self._files(download_videos))
            if download_videos:
                meta.store.connections = 1
        if streaming_encoding or batch_encoding_size != 1:  # lerobot's older way to resume
            self._resume(rgb_encoder, depth_encoder, encoder_threads)

    @classmethod
    def create(
        cls,
        repo_id: str,
        fps: float,
        features: Mapping[str, Mapping[str, Any]],
        root: Root = None,
        robot_type: str | None = None,
        use_videos: bool = True,
        tolerance_s: float = 1e-4,
        image_writer_processes: int = 0,
        image_writer_threads: int = 0,
        video_backend: str | None = None,
        batch_encoding_size: int = 1,
        rgb_encoder: Any = None,
        depth_encoder: Any = None,
        metadata_buffer_size: int = 10,
        streaming_encoding: bool = False,
        encoder_queue_maxsize: int = 30,
        encoder_drop_on_full: bool = True,
        encoder_threads: int | None = None,
        video_files_size_in_mb: float | None = None,
        data_files_size_in_mb: float | None = None,
        *,
        subfolder: str | None = None,
    ) -> Self:
        """Start recording a new dataset."""
        require_no_videos(features, use_videos)
        sizes = file_limits(video_files_size_in_mb=video_files_size_in_mb, data_files_size_in_mb=data_files_size_in_mb)
        new: dict[str, Any] = {
            "fps": fps,
            "features": features,
            "robot_type": robot_type,
            "limits": FileLimits(**sizes),
        }
        folder = Location(repo_id, root, subfolder=subfolder).new_folder()
        colour, depth = to_encoder(rgb_encoder, encoder_threads), to_encoder(depth_encoder, encoder_threads)
        DatasetWriter(folder, encoder=colour, depth_encoder=depth, **new).close()
        self = cls(repo_id, root, tolerance_s=tolerance_s, video_backend=video_backend, subfolder=subfolder)
        self._resume(rgb_encoder, depth_encoder, encoder_threads)
        self._is_new = True
        return self

    @classmethod
    def resume(
        cls,
        repo_id: str,
        root: Root = None,
        tolerance_s: float = 1e-4,
        revision: str | None = None,
        force_cache_sync: bool = False,
        video_backend: str | None = None,
        batch_encoding_size: int = 1,
        rgb_encoder: Any = None,
        depth_encoder: Any = None,
        encoder_threads: int | None = None,
        image_writer_processes: int = 0,
        image_writer_threads: int = 0,
        streaming_encoding: bool = False,
        encoder_queue_maxsize: int = 30,
        encoder_drop_on_full: bool = True,
        *,
        token: str | bool | None = None,
        subfolder: str | None = None,
    ) -> Self:
        """Add episodes to the dataset at `root`. One that is only on the Hub is first copied there, without videos."""
        if root is None:
            raise UsageError("resume needs root=, the folder to record into")
        options: dict[str, Any] = {"revision": revision, "force_cache_sync": force_cache_sync, "token": token}
        options |= {"tolerance_s": tolerance_s, "video_backend": video_backend, "subfolder": subfolder}
        self = cls(repo_id, root, download_videos=False, **options)
        self._resume(rgb_encoder, depth_encoder, encoder_threads)
        return self

    def __repr__(self) -> str:
        return f"LeRobotDataset({self.repo_id!r}, {self.num_episodes:,} episodes, {self.num_frames:,} frames)"

    fps = property(lambda self: self.meta.fps)
    features = property(lambda self: self.meta.features)
    depth_output_unit = property(lambda self: self._spec.depth_unit)

    @property
    def num_frames(self) -> int:
        return self.meta.total_frames if self.writer else len(self._reader)

    @property
    def num_episodes(self) -> int:
        return self.meta.total_episodes if self.writer else len(self._reader.rows)

    def __len__(self) -> int:
        return self.num_frames

    def __getitem__(self, idx: int | slice) -> Any:
        if isinstance(idx, slice):
            return self._items(range(len(self))[idx])
        return self._items([idx])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[Item]:
        if type(self).__getitem__ is not LeRobotDataset.__getitem__:  # a DataLoader must not bypass a subclass
            return [self[index] for index in indices]
        return self._items(indices)

    def _items(self, indices: Iterable[int]) -> list[Item]:
        return [self._spec.finished(item, self.image_transforms) for item in self._readable().items(indices)]

    def get_raw_item(self, idx: int) -> Item:
        """One row, with no window, video, task text or transform."""
        return self._readable().raw(idx)

    def select_columns(self, column_names: str | Sequence[str]) -> "datasets.Dataset":
        from droid_data.lerobot.tables import hf_table

        reader, names = self._readable(), [column_names] if isinstance(column_names, str) else column_names
        stored = {key: each for key, each in reader.dataset.features.items() if each.dtype != "video"}
        for name in set(names) - stored.keys():
            raise UnknownKeyError(f"the rows have no column {name!r}", stored)
        return hf_table(reader.dataset, reader.rows, {name: stored[name] for name in names})

    @cached_property
    def hf_dataset(self) -> "datasets.Dataset":
        """All selected rows, in memory."""
        return self.select_columns([key for key, entry in self.features.items() if entry["dtype"] != "video"])

    @cached_property
    def absolute_to_relative_idx(self) -> dict[int, int] | None:
        """From a frame's `index` to its place in this selection; None where all episodes are selected."""
        if self.episodes is None:
            return None
        table, rows = self.meta.dataset.episodes, self._readable().rows
        indices = np.repeat(table.first_frame[rows], table.length[rows]) + positions_within(table.length[rows])
        return {index: place for place, index in enumerate(indices.tolist())}

    def set_image_transforms(self, image_transforms: Transform | None) -> None:
        self.image_transforms = check_transform(image_transforms)

    def clear_image_transforms(self) -> None:
        self.image_transforms = None

    def _reread(self) -> None:
        for name in ("hf_dataset", "absolute_to_relative_idx"):
            vars(self).pop(name, None)
        self._spec.cameras = {key: self.meta.dataset.features[key] for key in self._spec.cameras}  # for depth units
        self.meta.rescale_depth_stats(self.depth_output_unit)
        self._reader = self._new_reader()

    def _new_reader(self) -> IndexedReader:
        dataset = for_backend(self.meta.dataset, self._video_backend)
        return IndexedReader(dataset, selected_rows(dataset, self.episodes), self._spec)

    def _files(self, with_videos: bool) -> Iterable[str]:
        table, videos = self.meta.dataset.episodes, self.meta.video_keys if with_videos else []
        for row in self._readable().rows.tolist():
            with contextlib.suppress(CorruptDataError):  # an error only once the episode is read
                yield table.data_path(row)
                yield from (table.video(row, key).path for key in videos)

    def _readable(self) -> IndexedReader:
        if self.writer:
            raise ModeError(f"cannot read {self.repo_id} while it is being recorded; call finalize() first")
        return self._reader
