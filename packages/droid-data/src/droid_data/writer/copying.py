"""A new dataset from existing ones: a subset, a merge, smaller images, other tasks, or v2.x as v3.0."""

from __future__ import annotations

import contextlib
import dataclasses
import difflib
import os
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np

from droid_data.dataset import Dataset, open_dataset
from droid_data.episode import Episode
from droid_data.errors import CorruptDataError, UnknownKeyError, UsageError
from droid_data.info import BOOKKEEPING
from droid_data.stores.folder import FolderStore
from droid_data.stores.source import Source
from droid_data.video import Fit, Scaling
from droid_data.workers import prefetch_map, usable_cores
from droid_data.writer.bulk import BulkWriter, bulk_writer
from droid_data.writer.camera_copy import CameraCopier, CopiedCamera, choose_target
from droid_data.writer.credit import derived_credit
from droid_data.writer.encoders import VideoEncoder
from droid_data.writer.layout import FileLimits
from droid_data.writer.merging import SOURCE_TIME, common_features, extra_columns
from droid_data.writer.metadata import Metadata, new_info, require_empty
from droid_data.writer.packets import PacketRun
from droid_data.writer.rows import EpisodeValues

_REWRITTEN = ("meta/info.", "meta/stats.", "meta/tasks.", "meta/episodes")
_TIME_TOLERANCE_S = 1e-3

Cameras = dict[str, CopiedCamera]


@dataclasses.dataclass(frozen=True)
class CopyOptions:
    cameras: Sequence[str] | None = None
    """The cameras to keep; all by default."""
    drop_features: Sequence[str] = ()
    image_size: tuple[int, int] | None = None
    """(height, width)."""
    fit: Fit = "stretch"
    relabel: Mapping[str, str] | Callable[[Episode, str], str] | None = None
    """New tasks by old task, or a function of the episode and the old task."""
    encoder: VideoEncoder | None = None
    """Encode every colour video again with this."""
    limits: FileLimits | None = None


@dataclasses.dataclass
class CopyReport:
    episodes: int = 0
    frames: int = 0
    clips_copied: int = 0
    """A clip is one camera of one episode."""
    clips_encoded: int = 0
    notes: list[str] = dataclasses.field(default_factory=list)
    """What the sources hold that the copy does not, or holds differently."""


def copy_dataset(
    sources: Iterable[Source | Dataset | tuple[Dataset, Iterable[int] | None]],
    out: str | os.PathLike[str],
    *,
    progress: Callable[[int, int], None] | None = None,
    **options: Any,
) -> CopyReport:
    """Write the episodes of `sources`, one source after the other, as a new v3.0 dataset: all of it, or nothing.

    A source may be a (dataset, episodes) pair. `options` are the fields of `CopyOptions`. `progress` is told the
    frames done and the total.
    """
    out = Path(out).expanduser().absolute()
    require_empty(out)
    parts = [_select(source, out) for source in sources]
    job = _Copy([(dataset, rows) for dataset, rows in parts if len(rows)], out, CopyOptions(**options))
    with bulk_writer(job.metadata) as writer:
        for path, content in derived_credit([dataset.store for dataset, _ in job.parts]).files().items():
            writer.transaction.write(path, content)
        total = sum(int(dataset.episodes.length[rows].sum()) for dataset, rows in job.parts)
        with contextlib.closing(job.write(writer)) as steps:
            for frames in steps:
                if progress:
                    progress(frames, total)
    return job.report


def _select(source: Source | Dataset | tuple[Dataset, Iterable[int] | None], out: Path) -> tuple[Dataset, np.ndarray]:
    dataset, episodes = source if isinstance(source, tuple) else (source, None)
    dataset = dataset if isinstance(dataset, Dataset) else open_dataset(dataset)
    if isinstance(dataset.store, FolderStore) and out.resolve().is_relative_to(dataset.store.root.resolve()):
        raise UsageError(f"{out} is inside the source {dataset.source}; choose a folder outside it")
    rows = np.unique(dataset.episodes.rows_of(episodes))
    return dataset, rows[dataset.episodes.length[rows] > 0]


class _Copy:
    def __init__(self, parts: list[tuple[Dataset, np.ndarray]], out: Path, options: CopyOptions) -> None:
        if not parts:
            raise UsageError("there are no episodes to copy")
        Scaling(options.image_size, options.fit)  # it checks them
        self.parts, self.report, self._options = parts, CopyReport(), options
        datasets, (first, first_rows) = [dataset for dataset, _ in parts], parts[0]
        features = common_features(datasets, options.cameras, options.drop_features, options.image_size)
        if SOURCE_TIME not in options.drop_features and any(_keeps_own_time(*part) for part in parts):
            features[SOURCE_TIME] = {"dtype": "float64", "shape": (1,)}
        info = new_info(first.fps, features, first.info.robot_type, options.limits)
        self._targets = [
            choose_target(key, entry, first, first_rows[0], options.encoder, options.fit)
            for key, entry in info["features"].items()
            if key in first.cameras
        ]
        self.metadata = Metadata(out, info)
        self.metadata.episodes.column_types = self._extra = extra_columns(datasets)
        self._features = self.metadata.features
        self._keys = [key for key, each in self._features.items() if key not in BOOKKEEPING and not each.is_camera]
        if isinstance(options.relabel, Mapping):
            known = {task: None for dataset in datasets for task in dataset.tasks.values()}
            for task in options.relabel.keys() - known.keys():
                close = difflib.get_close_matches(task, known, cutoff=0)
                raise UnknownKeyError(f"there is no task {task!r} to relabel", map(repr, close))
        self.report.notes = [note for part in parts for note in _notes(*part, SOURCE_TIME in features)]

    def write(self, writer: BulkWriter) -> Generator[int, None, None]:
        """Yields the frames done after each episode."""
        metadata, report = self.metadata, self.report

        def place(read: tuple[Episode, Cameras]) -> tuple[Episode, Cameras, dict[str, float]]:
            runs = {key: each.content for key, each in read[1].items() if isinstance(each.content, PacketRun)}
            return *read, writer.add_videos(runs)

        for dataset, rows in self.parts:
            # One thread writes the videos, in order, while this one works out the statistics.
            with (
                contextlib.closing(self._read(dataset, rows)) as read,
                contextlib.closing(cast(Generator, prefetch_map(place, read, 1))) as placed,
            ):
                for episode, cameras, places in placed:
                    report.clips_encoded += sum(each.encoded for each in cameras.values())
                    report.clips_copied += sum(not each.encoded for each in cameras.values())
                    listed = [self._relabel(episode, task) for task in dataset.episodes.tasks[episode.row]]
                    extra = dict.fromkeys(self._extra) | _own_entries(episode, self._extra)
                    writer.add_rows(self._values(episode, cameras), places | extra, listed)
                    yield metadata.num_frames
        report.episodes, report.frames = metadata.num_episodes, metadata.num_frames

    def _read(self, dataset: Dataset, rows: np.ndarray) -> Generator[tuple[Episode, Cameras], None, None]:
        copier = CameraCopier(dataset, rows, self._targets)
        keys = [*self._keys, *dataset.cameras, "task_index", "timestamp"]
        keys = [key for key in keys if key in self._features and self._features[key].dtype != "video"]

        def cameras(episode: Episode) -> tuple[Episode, Cameras]:
            return episode, {target.camera.name: copier.copy(episode, target) for target in self._targets}

        ahead = max(min(usable_cores(), 16), dataset.store.connections)
        yield from prefetch_map(cameras, dataset.scan(keys, dataset.episodes.index[rows]), ahead)

    def _values(self, episode: Episode, cameras: Cameras) -> EpisodeValues:
        declared = episode.dataset.features
        columns: dict[str, Any] = {key: episode[key if key in declared else "timestamp"] for key in self._keys}
        columns |= {key: each.content for key, each in cameras.items() if isinstance(each.content, list)}
        pixels = {key: each.statistics for key, each in cameras.items()}
        tasks = _frame_tasks(episode)
        renamed = {task: self._relabel(episode, task) for task in dict.fromkeys(tasks)}
        return EpisodeValues.of([renamed[task] for task in tasks], columns, self._features, pixels)

    def _relabel(self, episode: Episode, task: str) -> str:
        relabel = self._options.relabel or {}
        return relabel(episode, task) if callable(relabel) else relabel.get(task, task)


def _frame_tasks(episode: Episode) -> list[str]:
    dataset = episode.dataset
    if "task_index" not in dataset.rows.column_names(episode.row):
        return [episode.task] * len(episode)
    try:
        return [dataset.tasks[index] for index in episode["task_index"].ravel().tolist()]
    except KeyError as error:
        raise CorruptDataError(
            f"episode {episode.index} of {dataset.source} has the unlisted task_index {error}"
        ) from None


def _own_entries(episode: Episode, names: Iterable[str]) -> dict[str, Any]:
    table = episode.dataset.episodes.arrow
    return {name: table[name][episode.row].as_py() for name in names if name in table.column_names}


def _keeps_own_time(dataset: Dataset, rows: np.ndarray) -> bool:
    """lerobot finds pictures by `timestamp`, so a copy's is position / fps. A clock's readings get another name."""
    return any(
        not np.allclose(episode["timestamp"].ravel(), np.arange(len(episode)) / dataset.fps, atol=_TIME_TOLERANCE_S)
        for episode in dataset.scan(["timestamp"], dataset.episodes.index[rows])
    )


def _notes(dataset: Dataset, rows: np.ndarray, moved_time: bool) -> Iterator[str]:
    undeclared = set(dataset.rows.column_names(rows[0])) - dataset.features.keys() - BOOKKEEPING.keys()
    if undeclared:
        yield f"{dataset.source}: columns that info.json does not declare are left out: {', '.join(sorted(undeclared))}"
    if others := [path for path in dataset.store.list("meta") if not path.startswith(_REWRITTEN)]:
        yield f"{dataset.source}: these files are left out, since they may not fit the copy: {', '.join(others[:5])}"
    if len(dataset.info.raw.get("splits") or ()) > 1:
        yield f"{dataset.source}: its splits are joined into one"
    if moved_time and SOURCE_TIME not in dataset.features:
        yield f"{dataset.source}: timestamp is now position / fps, and the recorded times are in {SOURCE_TIME}"
