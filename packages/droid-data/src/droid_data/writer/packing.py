"""Packs episodes that were saved in files of their own into files of the usual size, beside the recording."""

from __future__ import annotations

import logging
import threading
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from droid_data.episode_table import EpisodeTable
from droid_data.errors import UsageError
from droid_data.writer.layout import DATA, FileLimits, Slot
from droid_data.writer.metadata import Metadata
from droid_data.writer.packets import whole_run
from droid_data.writer.series import DataSeries, VideoSeries
from droid_data.writer.transaction import Transaction

log = logging.getLogger(__name__)


@dataclass
class _Shelf:
    """The loose episodes of one series, in groups that each make a file. The last group is still growing."""

    slot: Slot
    groups: list[list[int]] = field(default_factory=lambda: [[]])
    last_group_bytes: int = 0


class _Job(threading.Thread):
    """Stages packed files. It reads only loose files, which never change, and touches no metadata."""

    def __init__(self, root: Path, shelves: dict[str, _Shelf], limits: FileLimits, fps: float) -> None:
        super().__init__(name="pack episodes", daemon=True)
        self.transaction = Transaction(root)
        self.shelves, self._limits, self._fps = shelves, limits, fps
        self.moved: dict[int, dict[str, float]] = {}
        self.error: Exception | None = None

    def run(self) -> None:
        try:
            for series, shelf in self.shelves.items():
                self._pack(series, shelf)
        except Exception as error:
            self.transaction.abandon()
            self.error = error

    def _pack(self, series: str, shelf: _Shelf) -> None:
        files: DataSeries | VideoSeries
        if series == DATA:
            files = DataSeries(self.transaction, self._limits, shelf.slot)
        else:
            files = VideoSeries(self.transaction, self._limits, shelf.slot, series, self._fps)
        for group in shelf.groups:
            for episode in group:
                path = Slot.loose(episode).path(series)
                if isinstance(files, DataSeries):
                    place = files.append(pq.ParquetFile(self.transaction.root / path).read(use_threads=False))
                else:
                    place = files.append(whole_run((self.transaction.root / path).read_bytes(), self._fps))
                self.moved.setdefault(episode, {}).update(place)
                self.transaction.delete(path)
            files.end_file()
        shelf.slot = files.slot


class Packer:
    def __init__(self, metadata: Metadata, table: EpisodeTable) -> None:
        self._metadata = metadata
        self._shelves: dict[str, _Shelf] = {}
        self._job: _Job | None = None
        self._failed = False
        for series in [DATA, *(f"videos/{key}" for key, each in metadata.features.items() if each.dtype == "video")]:
            numbers = np.stack([table.numbers(f"{series}/{name}", 0) for name in ("chunk_index", "file_index")], 1)
            slots = [Slot(*pair) for pair in numbers.astype(int).tolist()]
            loose = [episode for episode, slot in enumerate(slots) if slot.is_loose]
            if any(slots[episode] != Slot.loose(episode) for episode in loose):
                raise UsageError(
                    f"another writer has added to {metadata.root} unfinished; resume a `droid-dataset copy` of it"
                )
            packed = [slot for slot in slots if not slot.is_loose]
            self._shelves[series] = shelf = _Shelf(max(packed).next(metadata.limits) if packed else Slot())
            for stray in Slot.found(metadata.root, series):
                if stray >= shelf.slot and not stray.is_loose:
                    raise UsageError(
                        f"{metadata.root / stray.path(series)} belongs to no episode; move it away to go on"
                    )
            for episode in loose:
                self._shelve(series, episode)

    def add(self, episode: int) -> None:
        """Take note of a saved episode, and move the packing on without waiting for it."""
        for series in self._shelves:
            self._shelve(series, episode)
        if self._job and not self._job.is_alive():
            self._commit()
        if not self._job and not self._failed and any(len(shelf.groups) > 1 for shelf in self._shelves.values()):
            self._job = self._plan(leave=1)
            self._job.start()

    def finish(self) -> None:
        """Pack everything."""
        if self._job:
            self._job.join()
            self._commit()
        if any(shelf.groups[-1] for shelf in self._shelves.values()):
            self._job = self._plan(leave=0)
            self._job.run()
            self._commit()

    def cancel(self) -> None:
        """What is staged is left for `recover` to clear."""
        if self._job and self._job.is_alive():
            self._job.join()

    def _shelve(self, series: str, episode: int) -> None:
        shelf, size = self._shelves[series], (self._metadata.root / Slot.loose(episode).path(series)).stat().st_size
        if shelf.groups[-1] and shelf.last_group_bytes + size > self._metadata.limits.file_bytes(series):
            shelf.groups.append([])
            shelf.last_group_bytes = 0
        shelf.groups[-1].append(episode)
        shelf.last_group_bytes += size

    def _plan(self, leave: int) -> _Job:
        due = {name: _Shelf(each.slot, each.groups[: len(each.groups) - leave]) for name, each in self._shelves.items()}
        return _Job(self._metadata.root, due, self._metadata.limits, self._metadata.info["fps"])

    def _commit(self) -> None:
        job, self._job = self._job, None
        assert job is not None
        if job.error is None:
            try:
                self._metadata.episodes.update(job.moved, job.transaction)
                job.transaction.prepare()
            except OSError as error:
                job.transaction.abandon()
                job.error = error
        self._failed = job.error is not None
        if self._failed:
            log.warning("Episodes stay in small files, which are valid, until resumed: packing failed (%s)", job.error)
            return
        job.transaction.commit()
        self._metadata.episodes.reread()
        for series, done in job.shelves.items():
            shelf = self._shelves[series]
            shelf.slot, shelf.groups = done.slot, shelf.groups[len(done.groups) :] or [[]]
