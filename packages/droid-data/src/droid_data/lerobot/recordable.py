"""The writing half of LeRobotDataset."""

import contextlib
import dataclasses
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from droid_data.errors import DataError
from droid_data.lerobot.encoder_configs import to_encoder
from droid_data.lerobot.errors import ModeError
from droid_data.lerobot.frames import frames_of, to_value
from droid_data.lerobot.metadata import LeRobotDatasetMetadata
from droid_data.stores import open_store
from droid_data.stores.folder import FolderStore
from droid_data.writer import DatasetWriter
from droid_data.writer.credit import find_credit
from droid_data.writer.upload import push_dataset

log = logging.getLogger("droid_data")


class _Unstated(str):
    """A default that can be told from the same text given on purpose."""


_DEFAULT_LICENSE = _Unstated("apache-2.0")


class Recordable:
    meta: LeRobotDatasetMetadata
    tolerance_s: float
    _token: str | bool | None
    _is_new = False
    """Made by `create`, so that nobody else's terms apply to it."""

    @property
    def writer(self) -> DatasetWriter | None:
        return self.meta.recorder

    def add_frame(self, frame: Mapping[str, Any]) -> None:
        self._writable("add_frame").add_frame({key: to_value(value) for key, value in frame.items()})

    def save_episode(self, episode_data: Mapping[str, Any] | None = None, parallel_encoding: bool = True) -> None:
        """Save the pending frames, or else the episode given. It is safe on the disk once this returns."""
        writer = self._writable("save_episode")
        try:
            if episode_data is None:
                writer.save_episode()
            else:
                writer.add_episode(frames_of(episode_data, writer, self.tolerance_s))
        finally:
            self.meta.reload()

    def has_pending_frames(self) -> bool:
        return bool(self.writer and self.writer.pending_frames)

    def clear_episode_buffer(self, delete_images: bool = True) -> None:
        self._writable("clear_episode_buffer").discard_episode()

    def finalize(self) -> None:
        """End the recording; the dataset can then be read."""
        if writer := self.writer:
            self.meta.recorder = None
            writer.close()
            self.meta.reload()
            self._reread()

    def push_to_hub(
        self,
        branch: str | None = None,
        tags: Sequence[str] | None = None,
        license: str | None = _DEFAULT_LICENSE,
        tag_version: bool = True,
        push_videos: bool = True,
        private: bool | None = None,
        allow_patterns: list[str] | str | None = None,
        upload_large_folder: bool = False,
        **card_kwargs: Any,
    ) -> None:
        """Upload the folder. A new repository is private unless `private=False`, and a licence it has is kept."""
        folder, was_recording = self._folder("push"), self.writer is not None
        if self.has_pending_frames():
            raise ModeError("some frames are pending: call save_episode() or clear_episode_buffer() before pushing")
        if license is _DEFAULT_LICENSE:
            license = str(license) if self._is_new and not self._states_a_licence() else None
        description = card_kwargs.pop("dataset_description", "")
        details = (f"**{name.replace('_', ' ')}:** {value}" for name, value in card_kwargs.items())
        self.finalize()
        try:
            upload = push_dataset(
                folder,
                self.meta.repo_id,
                private=private,
                overwrite=True,
                branch=branch,
                subfolder=self.meta.subfolder,
                license=license,
                tags=tags or (),
                description="\n\n".join([description, *details]).strip(),
                tag_version=tag_version,
                videos=push_videos,
                allow_patterns=allow_patterns,
                token=self._token if isinstance(self._token, str) else None,
            )
        finally:
            if was_recording:
                self._resume(*self._encoding)
        if private is None and upload.private:
            log.warning("%s is private. A repository is public only if its first push has private=False", upload.url)

    def _states_a_licence(self) -> bool:
        credits = [find_credit(self.meta.store)]
        with contextlib.suppress(DataError):  # the repository may not exist yet
            credits.append(find_credit(open_store(self.meta.url_root, self._token)))
        return any(credit.licences or credit.notices for credit in credits)

    def _folder(self, purpose: str) -> Path:
        if not isinstance(self.meta.store, FolderStore):
            raise ModeError(f"cannot {purpose} {self.meta.repo_id}, which is read in place; give root= a folder for it")
        return self.meta.root

    def _resume(self, rgb_encoder: Any, depth_encoder: Any, threads: int | None) -> None:
        folder, self._encoding = self._folder("add to"), (rgb_encoder, depth_encoder, threads)
        colour, depth = to_encoder(rgb_encoder, threads), to_encoder(depth_encoder, threads)
        writer = DatasetWriter(folder, encoder=colour, depth_encoder=depth, resume=True)
        if threads:
            writer.encoders = {key: dataclasses.replace(each, threads=threads) for key, each in writer.encoders.items()}
        self.meta.recorder = writer
        self.meta.reload()

    def _reread(self) -> None:
        """The recording has ended."""

    def _writable(self, method: str) -> DatasetWriter:
        if self.meta.recorder is None:
            raise ModeError(
                f"cannot call {method}() on a dataset that is read-only, or after finalize(); "
                "record with LeRobotDataset.create() or LeRobotDataset.resume()"
            )
        return self.meta.recorder
