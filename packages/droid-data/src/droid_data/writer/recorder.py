"""Recording a dataset, frame by frame."""

from __future__ import annotations

import atexit
import contextlib
import logging
import os
import shutil
import weakref
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self

from droid_data.errors import MissingFileError, UsageError
from droid_data.stores.source import INFO_PATH
from droid_data.writer.cameras import choose_encoders
from droid_data.writer.encoders import DepthEncoder, VideoEncoder
from droid_data.writer.features import Declarations
from droid_data.writer.layout import DATA, FileLimits, Slot
from droid_data.writer.metadata import OWN_COLUMNS, Metadata, new_info, require_empty
from droid_data.writer.packing import Packer
from droid_data.writer.resuming import measure_rows, require_match
from droid_data.writer.rows import EpisodeValues
from droid_data.writer.series import parquet_bytes
from droid_data.writer.take import Take
from droid_data.writer.transaction import STAGING, Transaction, lock, recover

log = logging.getLogger(__name__)
_open_writers: weakref.WeakSet[DatasetWriter] = weakref.WeakSet()


class DatasetWriter:
    """Records a LeRobot v3.0 dataset. The folder is a valid dataset at every instant, with each saved episode whole.

    `features` is {name: {"dtype": ..., "shape": ...}}, as in info.json. With `resume`, a dataset that is already at
    `root` is continued: what is given must then match it, and what is left out is taken from it. Use it from one
    thread at a time.
    """

    def __init__(
        self,
        root: str | os.PathLike[str],
        *,
        fps: float | None = None,
        features: Declarations | None = None,
        robot_type: str | None = None,
        encoder: VideoEncoder | None = None,
        depth_encoder: DepthEncoder | None = None,
        limits: FileLimits | None = None,
        resume: bool = False,
    ) -> None:
        self.closed = True
        self.root = Path(root).expanduser().absolute()
        info = None
        if (self.root / INFO_PATH).exists():
            if not resume:
                raise UsageError(f"{self.root} already holds a dataset; pass resume=True to add to it")
        elif fps is None or features is None:
            raise UsageError(f"{self.root} holds no dataset, and a new one needs fps and features")
        else:
            info = new_info(fps, features, robot_type, limits)
            choose_encoders(info, encoder, depth_encoder)
            if not (resume and (self.root / STAGING).exists()):  # else the crash may have come while creating it
                require_empty(self.root)
        self._process, self._lock = os.getpid(), lock(self.root)
        try:
            recover(self.root)
            if not (resume and (self.root / INFO_PATH).exists()):
                require_empty(self.root)
                Metadata(self.root, info or {}).save()
            self.metadata = Metadata(self.root, {})
            self._load()
            require_match(self.metadata, fps, features)
            self.metadata.info |= vars(limits) if limits else {}
            self.encoders = choose_encoders(self.metadata.info, encoder, depth_encoder)
            if info is None:
                self.metadata.save()
        except BaseException:
            self._lock.release()
            raise
        self._take: Take | None = None
        self.closed = False
        _open_writers.add(self)

    @property
    def num_episodes(self) -> int:
        return self.metadata.num_episodes

    @property
    def num_frames(self) -> int:
        return self.metadata.num_frames

    @property
    def pending_frames(self) -> int:
        """Frames that were added but are not yet saved."""
        return len(self._take or ())

    def add_frame(self, frame: Mapping[str, Any]) -> None:
        """Add every feature's value and `task`. They are copied, and this never waits for an encoder.

        A frame that is refused leaves the episode as it was.
        """
        if self._take is None:
            self._take = self._new_take()
        self._take.add(frame)

    def save_episode(self, columns: Mapping[str, Any] | None = None) -> int:
        """Sync the frames added so far to the disk as one episode, and return its index.

        `columns` go into its row of the episode table, such as {"episode_id": ...}. After an OSError such as a full
        disk, this can be called again as long as there are `pending_frames`.
        """
        self._require_open()
        self._repair()
        if not self._take:
            raise UsageError("there is nothing to save: add_frame comes before save_episode")
        for name in columns or {}:
            if name in OWN_COLUMNS or "/" in name:
                raise UsageError(f"the episode table's column {name!r} is the writer's own; choose another name")
        self.metadata.episodes.check(columns or {})
        episode, values = self.num_episodes, self._take.finish()
        with self._changing():
            self._take.saving_as = episode
            self._commit(self._take, values, columns or {})
            self.discard_episode()
            self._packer.add(episode)
        return episode

    def add_episode(self, frames: Iterable[Mapping[str, Any]], columns: Mapping[str, Any] | None = None) -> int:
        """Save `frames` as one episode, apart from any that are pending, and return its index.

        This is for frames that already exist: it draws them no faster than they are encoded, so none spill to disk.
        """
        take = self._new_take()
        pending, self._take = self._take, take
        try:
            for frame in frames:
                take.add(frame)
                for capture in take.captures.values():
                    capture.wait_for_room()
            return self.save_episode(columns)
        finally:
            self.discard_episode()
            self._take = pending

    def discard_episode(self) -> None:
        """Drop the pending frames."""
        take, self._take = self._take, None
        if take is not None:
            take.close()

    def close(self) -> None:
        """Pack the episodes into files of the usual size and unlock the folder. Pending frames are dropped."""
        if self.closed or self._process != os.getpid():
            return
        self.closed = True
        try:
            self._repair()
            if self.pending_frames:
                log.warning("Dropping %d frames that were added after the last save_episode", self.pending_frames)
            with self._changing():
                self._packer.finish()
                self.metadata.save()
        except OSError as error:
            log.warning("Every saved episode is in %s, but resume it once to tidy it: %s", self.root, error)
        finally:
            self.discard_episode()
            self._lock.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __del__(self) -> None:
        if not getattr(self, "closed", True):
            self.close()

    def _require_open(self) -> None:
        if self.closed or self._process != os.getpid():
            raise UsageError(f"the writer of {self.root} is closed, or was opened by another process")

    def _new_take(self) -> Take:
        self._require_open()
        return Take(self.metadata.features, self.metadata.info["fps"], self.encoders, self.root / STAGING)

    def _commit(self, take: Take, values: EpisodeValues, columns: Mapping[str, Any]) -> None:
        metadata, slot = self.metadata, Slot.loose(self.num_episodes)
        places = slot.columns(DATA)
        with Transaction(self.root) as transaction:
            for key in self.encoders:
                take.captures[key].video.seek(0)
                shutil.copyfileobj(take.captures[key].video, transaction.create(slot.path(f"videos/{key}")))
                places |= slot.columns(f"videos/{key}", range(len(take)), metadata.info["fps"])
            for key, unit in take.depth_units.items():
                entry = metadata.info["features"][key]
                entry["info"] = {**(entry.get("info") or {}), "depth_unit": unit}
            transaction.write(slot.path(DATA), parquet_bytes(metadata.number(values)))
            metadata.add_episode(len(take), values.tasks, values.statistics, {**places, **columns}, transaction)
            metadata.stage(transaction, fresh=False)

    @contextlib.contextmanager
    def _changing(self) -> Iterator[None]:
        self._trusted = False
        try:
            yield
            self._trusted = True
        finally:
            self._repair()

    def _repair(self) -> None:
        """After a change that failed partway, only the disk knows how far it got."""
        if self._trusted:
            return
        self._packer.cancel()
        recover(self.root)
        self._load()
        if self._take is not None:
            attempt, self._take.saving_as = self._take.saving_as, None
            if attempt is not None and attempt < self.num_episodes:
                self.discard_episode()

    def _load(self) -> None:
        dataset = self.metadata.reload()
        self._packer = Packer(self.metadata, dataset.episodes)
        with contextlib.suppress(MissingFileError):  # the earlier episodes may be on the Hub alone
            self.metadata.statistics |= measure_rows(dataset)
        self._trusted = True


@atexit.register
def _close_open_writers() -> None:
    """By the time the interpreter drops them, the encoder threads are frozen."""
    for writer in list(_open_writers):
        writer.close()
