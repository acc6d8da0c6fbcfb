"""LeRobotDatasetMetadata."""

import contextlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

import av
import numpy as np

from droid_data.errors import MissingFileError, UnknownKeyError, UsageError
from droid_data.info import parse_feature
from droid_data.lerobot.encoder_configs import to_encoder
from droid_data.lerobot.errors import ModeError
from droid_data.lerobot.location import Location, Root
from droid_data.lerobot.metadata_view import MetadataView
from droid_data.stores.base import inside_root
from droid_data.stores.folder import FolderStore
from droid_data.stores.source import INFO_PATH
from droid_data.writer import FileLimits, Metadata, new_info
from droid_data.writer.cameras import describe_camera
from droid_data.writer.layout import Slot
from droid_data.writer.transaction import lock, recover


def file_limits(**given: float | None) -> dict[str, Any]:
    chosen: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    FileLimits(**chosen)
    return chosen


class LeRobotDatasetMetadata(MetadataView):
    """A dataset's info, tasks, episode table and statistics. Each change is on the disk when its method returns."""

    @classmethod
    def create(
        cls,
        repo_id: str,
        fps: float,
        features: Mapping[str, Mapping[str, Any]],
        robot_type: str | None = None,
        root: Root = None,
        use_videos: bool = True,
        metadata_buffer_size: int = 10,
        chunks_size: int | None = None,
        data_files_size_in_mb: float | None = None,
        video_files_size_in_mb: float | None = None,
        *,
        subfolder: str | None = None,
    ) -> Self:
        """The metadata of a new dataset with no episodes."""
        require_no_videos(features, use_videos)
        sizes = {"data_files_size_in_mb": data_files_size_in_mb, "video_files_size_in_mb": video_files_size_in_mb}
        info = new_info(fps, features, robot_type, FileLimits(**file_limits(chunks_size=chunks_size, **sizes)))
        Metadata(Location(repo_id, root, subfolder=subfolder).new_folder(), info).save()
        return cls(repo_id, root, subfolder=subfolder)

    @contextlib.contextmanager
    def _editing(self, *, save: bool = True) -> Iterator[Metadata]:
        if not isinstance(self.store, FolderStore):
            raise ModeError(f"{self.repo_id} is read in place; to change it, give root= a folder to keep it in")
        with contextlib.ExitStack() as stack:
            stack.callback(self.reload)
            if self.recorder:
                metadata = self.recorder.metadata
            else:
                stack.callback(lock(self.root).release)
                recover(self.root)
                # One that is kept knows more than stats.json does, but only while nobody else has written.
                kept, self._edited = self._edited, None
                on_disk = json.loads(self.store.read_all(INFO_PATH))
                metadata = kept if kept and json.loads(json.dumps(kept.info)) == on_disk else Metadata.load(self.root)
            yield metadata
            if save:
                metadata.save()
            self._edited = None if self.recorder else metadata

    @MetadataView.tools.setter  # type: ignore[attr-defined]
    def tools(self, tools: list[dict[str, Any]] | None) -> None:
        with self._editing() as metadata:
            metadata.info["tools"] = tools

    def update_chunk_settings(
        self,
        chunks_size: int | None = None,
        data_files_size_in_mb: float | None = None,
        video_files_size_in_mb: float | None = None,
    ) -> None:
        sizes = {"data_files_size_in_mb": data_files_size_in_mb, "video_files_size_in_mb": video_files_size_in_mb}
        changes = file_limits(chunks_size=chunks_size, **sizes)
        with self._editing() as metadata:
            metadata.info |= changes

    def save_episode_tasks(self, tasks: Sequence[str]) -> None:
        if len(set(tasks)) != len(tasks):
            raise UsageError(f"the tasks are not unique: {tasks}")
        with self._editing() as metadata:
            metadata.add_tasks(tasks)

    def save_episode(
        self,
        episode_index: int,
        episode_length: int,
        episode_tasks: Sequence[str],
        episode_stats: Mapping[str, Mapping[str, np.ndarray]],
        episode_metadata: Mapping[str, Any],
    ) -> None:
        """Add an episode whose rows and videos the caller has written."""
        with self._editing(save=False) as metadata:
            if episode_index != metadata.num_episodes:
                raise UsageError(f"the next episode is {metadata.num_episodes}, not {episode_index}")
            metadata.save_episode(episode_length, episode_tasks, episode_stats, episode_metadata)

    def update_video_info(
        self, video_key: str | None = None, video_encoder: Any = None, preserve_keys: Iterable[str] | None = None
    ) -> None:
        """Describe each video in meta/info.json by the first episode's file."""
        if video_key is not None and video_key not in self.video_keys:
            raise UnknownKeyError(f"there is no video {video_key!r}", self.video_keys)
        settings, preserved = to_encoder(video_encoder).to_info() if video_encoder else {}, set(preserve_keys or ())
        with self._editing() as metadata:
            for key in [video_key] if video_key else self.video_keys:
                entry = metadata.info["features"][key]
                before = parse_feature(key, entry).info
                describe_camera(entry, settings, self.fps)
                entry["info"] |= self._probe(key) | {name: before[name] for name in preserved & before.keys()}

    def _probe(self, key: str) -> dict[str, Any]:
        path = self.get_video_file_path(0, key) if self.total_episodes else Slot().path(f"videos/{key}")
        if not (self.root / inside_root(str(path))).exists():
            raise MissingFileError(f"{self.root / path} is missing")
        with av.open(self.root / path, format="mp4") as container:
            video, has_audio = container.streams.video[0].codec_context, bool(container.streams.audio)
            found = {"height": video.height, "width": video.width, "pix_fmt": video.pix_fmt}
            found["codec"] = video.codec.canonical_name
        return {f"video.{name}": value for name, value in found.items()} | {"has_audio": has_audio}


def require_no_videos(features: Mapping[str, Mapping[str, Any]], use_videos: bool) -> None:
    videos = [key for key, entry in features.items() if entry.get("dtype") == "video"]
    if videos and not use_videos:
        raise UsageError(f"use_videos is False, but {', '.join(videos)} has the dtype 'video'; declare it as 'image'")
