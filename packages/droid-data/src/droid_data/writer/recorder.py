"""Recording a dataset, frame by frame."""

from __future__ import annotations

import contextlib
import logging
import os
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self

from droid_data.dataset import Dataset
from droid_data.errors import MissingFileError, UsageError
from droid_data.info import parse_feature
from droid_data.statistics import Statistics
from droid_data.stores.source import INFO_PATH
from droid_data.writer.cameras import choose_encoders
from droid_data.writer.encoders import DepthEncoder, VideoEncoder
from droid_data.writer.features import BOOKKEEPING, DTYPES, Declarations, declare
from droid_data.writer.layout import DATA, FileLimits, Slot
from droid_data.writer.metadata import OWN_COLUMNS, Metadata, new_info, require_empty
from droid_data.writer.packing import Packer
from droid_data.writer.rows import EpisodeValues
from droid_data.writer.series import parquet_bytes
from droid_data.writer.take import Take
from droid_data.writer.transaction import STAGING, Transaction, lock, recover

log = logging.getLogger(__name__)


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
            _require_match(self.metadata, fps, features)
            self.metadata.info |= vars(limits) if limits else {}
            self.encoders = choose_encoders(self.metadata.info, encoder, depth_encoder)
            if info is None:
                self.metadata.save()
        except BaseException:
            self._lock.release()
            raise
        self._take: Take | None = None
        self.closed = False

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
        disk, the frames are still pending and this can be called again.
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
        """Save `frames` as one episode, apart from any that are pending, and return its index."""
        pending, self._take = self._take, None
        try:
            for frame in frames:
                self.add_frame(frame)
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
        # While the interpreter shuts down, the encoder threads are frozen. The dataset is valid as it is.
        if not getattr(self, "closed", True) and not sys.is_finalizing():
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
            self.metadata.statistics |= _measure(dataset)
        self._trusted = True


def _measure(dataset: Dataset) -> dict[str, Statistics]:
    """Quantiles cannot be continued from stats.json, so the rows are read again."""
    numbers = {key: Statistics(each.shape) for key, each in dataset.features.items() if each.is_numeric}
    for rows in dataset.rows.by_file(dataset.episodes.rows_of(None)):
        columns = dataset.rows.read(rows, list(numbers))
        for key, statistics in numbers.items():
            statistics.add(columns.take(key, rows))
    return numbers if dataset.num_episodes else {}


def _require_match(metadata: Metadata, fps: float | None, features: Declarations | None) -> None:
    where, held = f"cannot add to {metadata.root}", metadata.features
    if fps not in (None, metadata.info["fps"]):
        raise UsageError(f"{where}: its fps is {metadata.info['fps']}, not {fps}")
    for key, feature in held.items():
        if feature.dtype not in DTYPES:
            raise UsageError(f"{where}: {key} is of the dtype {feature.dtype}, which cannot be written")
    given = held if features is None else {key: parse_feature(key, each) for key, each in declare(features).items()}
    for key in (held | given).keys() - BOOKKEEPING.keys():
        if key not in held or key not in given:
            raise UsageError(
                f"{where}: it has {'the' if key in held else 'no'} feature {key}, unlike the features given"
            )
        old, new = held[key], given[key]
        if (old.dtype, old.shape, old.is_depth) != (new.dtype, new.shape, new.is_depth):
            raise UsageError(f"{where}: its {key} is {old.dtype} {old.shape}, not {new.dtype} {new.shape}")
        if old.names and new.names and old.names != new.names:
            raise UsageError(f"{where}: its {key} holds {', '.join(old.names)}, not {', '.join(new.names)}")
