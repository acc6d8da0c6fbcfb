"""A LeRobot dataset, opened by its metadata alone."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from droid_data import metadata, selection
from droid_data.episode import Episode
from droid_data.errors import AccessError, DataError, UnknownKeyError
from droid_data.fingerprint import shape_digest, values_digest
from droid_data.info import parse_info
from droid_data.known_profiles import choose_profile
from droid_data.profile import Profile, load_profile
from droid_data.rows import RowReader, Rows
from droid_data.stores import Store, open_store
from droid_data.stores.source import INFO_PATH, Source, root_stores
from droid_data.video.reader import Backend, VideoReader
from droid_data.workers import prefetch_map

if TYPE_CHECKING:
    import pyarrow.compute as pc

    from droid_data.keep import Keep
    from droid_data.stream import Stream

_SCAN_FRAMES_AHEAD = 600_000


def open_dataset(
    source: Source,
    *,
    profile: Profile | str | os.PathLike[str] | None = None,
    token: str | bool | None = None,
    video_backend: Backend = "pyav",
) -> "Dataset":
    """Open a folder, `owner/name[/subfolder][@revision]` on the Hub, or an fsspec URL. Only metadata is read."""
    declared = profile if profile is None or isinstance(profile, Profile) else load_profile(os.fspath(profile))
    roots = root_stores(store := open_store(source, token))
    if len(roots) > 1:
        raise UnknownKeyError(f"{store.source} holds {len(roots)} datasets", (root.source for root in roots))
    return Dataset(roots[0], declared, video_backend)


class Dataset:
    """It may be shared between threads, pickled, and used after a fork."""

    def __init__(self, store: Store, profile: Profile | None = None, video_backend: Backend = "pyav") -> None:
        self.store, self.source, self.commit = store, store.source, store.commit
        self.info = parse_info(store.read_all(INFO_PATH), store.locate(INFO_PATH))
        self.fps, self.features = self.info.fps, self.info.features
        self.cameras = [key for key, feature in self.features.items() if feature.is_camera]
        self.profile = choose_profile(self.features, self.info.robot_type, profile)
        self.episodes = metadata.read_episode_table(store, self.info, lambda: self.tasks)
        # Counted from the table, since the totals in info.json often overstate.
        self.num_episodes, self.num_frames = len(self.episodes), int(self.episodes.length.sum())
        self.rows = RowReader(store, self.info, self.episodes)
        self.videos = VideoReader(store, self.info, self.episodes, video_backend)

    def __repr__(self) -> str:
        return f"Dataset({self.source!r}, {self.num_episodes:,} episodes, {self.num_frames:,} frames)"

    @cached_property
    def tasks(self) -> dict[int, str]:
        """Task strings by `task_index`."""
        return metadata.read_tasks(self.store, self.info)

    @cached_property
    def stats(self) -> metadata.Stats:
        """The statistics that the dataset ships, by feature and name; empty if it has none."""
        return metadata.read_stats(self.store, self.info)

    @cached_property
    def fingerprint(self) -> str:
        """A digest that tells this dataset from others. It is the same for a copy."""
        return shape_digest(self) + values_digest(self)

    def has_fingerprint(self, stored: str) -> bool:
        """Files from 0.1.0 hold only the first half of a long fingerprint."""
        return bool(stored) and self.fingerprint.startswith(stored)

    def episode(self, index: int) -> Episode:
        return Episode(self, self.episodes.row_of(index))

    def scan(self, keys: Sequence[str], episodes: Iterable[int] | None = None) -> Iterator[Episode]:
        """Episodes in order of index with these features at hand: each column is fetched once, a few files ahead.

        A damaged or missing file raises when one of its episodes is asked for a feature.
        """
        keys = list(keys)

        def read(rows: np.ndarray) -> tuple[np.ndarray, Rows | DataError]:
            try:
                return rows, self.rows.read(rows, keys)
            except AccessError:
                raise
            except DataError as error:
                return rows, error

        files = self.rows.by_file(np.unique(self.episodes.rows_of(episodes)))
        largest = max((self.episodes.length[rows].sum() for rows in files), default=0)
        ahead = int(np.clip(_SCAN_FRAMES_AHEAD // max(largest, 1), 2, max(self.store.connections, 2)))
        for rows, fetched in prefetch_map(read, files, ahead):
            yield from (Episode(self, row, keys, fetched) for row in rows.tolist())

    def filter_episodes(self, condition: "pc.Expression | Callable[[dict[str, Any]], bool]") -> list[int]:
        """The episodes whose row of the episode table meets a PyArrow expression or a function of the row."""
        return selection.filter_episodes(self.episodes, condition)

    def sample_episodes(self, count: int, seed: int = 0, among: Iterable[int] | None = None) -> list[int]:
        """Random episodes, from each lab in proportion to its size, that lie in few data files."""
        return selection.sample_episodes(self.episodes, self.episodes.rows_of(among), count, seed)

    def stream(
        self,
        windows: Mapping[str, Iterable[int]],
        *,
        episodes: Iterable[int] | None = None,
        keep: "Keep | None" = None,
        **options: Any,
    ) -> "Stream":
        """Batches that hold each selected frame once an epoch. `options` are the fields of `StreamOptions`."""
        from droid_data.stream import Part, mix

        return mix([Part(self, episodes=episodes, keep=keep)], windows, **options)
