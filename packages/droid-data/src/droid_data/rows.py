"""Episodes' rows from data files: each column fetched once, and checked against the episode table."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from droid_data.columns import to_array
from droid_data.episode_table import EpisodeTable
from droid_data.errors import CorruptDataError, DataError
from droid_data.info import Info
from droid_data.memo import Memo
from droid_data.parquet import ParquetFile
from droid_data.stores import Store

CACHE_BYTES = 256 * 2**20
_MAX_FOOTER_BYTES = 16 * 2**20  # as stored; a parsed footer is several times larger
_EPISODE = "episode_index"
DERIVED = (_EPISODE, "frame_index", "index", "timestamp")
"""Columns that are worked out from the episode table where a file lacks them."""


@dataclass(frozen=True)
class _DataFile:
    parquet: ParquetFile
    episode_bounds: np.ndarray | None


@dataclass(frozen=True)
class _Layout:
    """Where each episode lies in some row groups."""

    episodes: np.ndarray
    starts: np.ndarray
    counts: np.ndarray
    spreads: np.ndarray
    """From an episode's first row to its last; more than its count if other rows lie between."""


def _weigh_column(column: np.ndarray | ValueError) -> int:
    if isinstance(column, ValueError):
        return 1000
    return column.nbytes + (sum(map(sys.getsizeof, column)) if column.dtype == object else 0) + 500


def _weigh_file(file: _DataFile) -> int:
    return len(file.parquet.tail)


@dataclass(frozen=True)
class Rows:
    """Columns of part of one data file. Damage to one episode or column is raised only when that one is asked for."""

    where: str
    columns: Mapping[str, np.ndarray | ValueError]
    layout: _Layout
    table: EpisodeTable
    fps: float

    def starts(self, rows: np.ndarray) -> np.ndarray:
        """Where these episodes, given as rows of the episode table, start in the columns."""
        episodes, lengths, layout = self.table.index[rows], self.table.length[rows], self.layout
        found = np.searchsorted(layout.episodes, episodes)
        counts = np.where(layout.episodes[found] == episodes, layout.counts[found], 0)
        for bad in np.flatnonzero((counts != lengths) | ((layout.spreads[found] != counts) & (lengths > 0)))[:1]:
            fault = f"{counts[bad]} rows" if counts[bad] != lengths[bad] else "scattered rows"
            raise CorruptDataError(
                f"{self.where} holds {fault} of episode {episodes[bad]}, but the episode table says {lengths[bad]}"
            )
        return layout.starts[found]

    def take(self, key: str, rows: np.ndarray) -> np.ndarray:
        """One feature of these episodes, end to end. It may be a view of the cache."""
        starts, lengths = self.starts(rows), self.table.length[rows]
        column = self.columns.get(key)
        if isinstance(column, np.ndarray):
            if (starts[1:] == starts[:-1] + lengths[:-1]).all():
                return column[starts[0] : starts[0] + lengths.sum()]
            return column[np.repeat(starts, lengths) + positions_within(lengths)]
        if column is None and key in DERIVED:
            return self._derive(key, rows)[:, None]
        cause = f"has no column {key}" if column is None else f"has a bad column {key}: {column}"
        raise CorruptDataError(f"{self.where} (episode {self.table.index[rows[0]]}) {cause}")

    def _derive(self, key: str, rows: np.ndarray) -> np.ndarray:
        lengths = self.table.length[rows]
        positions = positions_within(lengths)
        if key == _EPISODE:
            return np.repeat(self.table.index[rows], lengths)
        if key == "index":
            return np.repeat(self.table.first_frame[rows], lengths) + positions
        return (positions / self.fps).astype(np.float32) if key == "timestamp" else positions


def positions_within(lengths: np.ndarray) -> np.ndarray:
    """[2, 3] gives [0, 1, 0, 1, 2]."""
    return np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)


class RowReader:
    def __init__(self, store: Store, info: Info, table: EpisodeTable) -> None:
        self._store, self._info, self._table = store, info, table
        self._files: Memo[_DataFile] = Memo(_MAX_FOOTER_BYTES, _weigh_file)
        self._layouts: Memo[_Layout] = Memo(4096)
        self.cache: Memo[np.ndarray | ValueError] = Memo(CACHE_BYTES, _weigh_column)

    def by_file(self, rows: np.ndarray) -> list[np.ndarray]:
        """Rows of the episode table, split wherever the data file changes."""
        return np.split(rows, np.flatnonzero(np.diff(self._table.data_file[rows])) + 1) if len(rows) else []

    def column_names(self, row: int) -> list[str]:
        """What this episode's data file holds, declared or not."""
        return self._file(self._table.data_path(row)).parquet.columns

    def read(self, rows: np.ndarray, keys: Sequence[str]) -> Rows:
        """Fetch what is not cached of these columns, for episodes that share a data file."""
        path, episodes = self._table.data_path(rows[0]), np.sort(self._table.index[rows])
        try:
            file = self._file(path)
            groups = self._groups(file, episodes)
            with self.cache.making((path, groups)):
                layout = self._layouts.peek((path, groups))
                wanted = [*keys, _EPISODE] if layout is None else keys
                columns = self._columns(file.parquet, groups, [key for key in wanted if key in file.parquet.columns])
                if layout is None:
                    self._layouts.put((path, groups), layout := self._find_episodes(file, columns, rows[0]))
        except DataError as error:
            span = f"episode {episodes[0]}" if len(episodes) == 1 else f"episodes {episodes[0]} to {episodes[-1]}"
            raise type(error)(f"{span}: {error}") from error
        return Rows(self._store.locate(path), columns, layout, self._table, self._info.fps)

    def _file(self, path: str) -> _DataFile:
        def open_file() -> _DataFile:
            parquet = ParquetFile(self._store, path)
            return _DataFile(parquet, parquet.bounds(_EPISODE) if _EPISODE in parquet.columns else None)

        return self._files.get(path, open_file)

    @staticmethod
    def _groups(file: _DataFile, episodes: np.ndarray) -> tuple[int, ...]:
        if file.episode_bounds is None or len(file.episode_bounds) == 1:
            return tuple(range(file.parquet.metadata.num_row_groups))
        low, high = file.episode_bounds.T
        return tuple(np.flatnonzero(np.searchsorted(episodes, low) < np.searchsorted(episodes, high, "right")).tolist())

    def _columns(
        self, file: ParquetFile, groups: tuple[int, ...], keys: list[str]
    ) -> dict[str, np.ndarray | ValueError]:
        columns = {key: cached for key in keys if (cached := self.cache.peek((file.path, groups, key))) is not None}
        if absent := [key for key in dict.fromkeys(keys) if key not in columns]:
            table = file.read(absent, groups)
            for key in absent:
                try:
                    columns[key] = to_array(table[key], self._info.features.get(key))
                except ValueError as error:
                    columns[key] = error.with_traceback(None)
                self.cache.put((file.path, groups, key), columns[key])
        return columns

    def _find_episodes(self, file: _DataFile, columns: Mapping[str, np.ndarray | ValueError], row: int) -> _Layout:
        labels = columns.get(_EPISODE)
        if not isinstance(labels, np.ndarray):
            # With nothing to go by, the rows must be exactly those that the episode table puts in this file.
            mates = np.flatnonzero(self._table.data_file == self._table.data_file[row])
            labels = np.repeat(self._table.index[mates], self._table.length[mates])
            if len(labels) != (held := file.parquet.metadata.num_rows):
                raise CorruptDataError(f"{self._store.locate(file.parquet.path)} holds {held} rows, not {len(labels)}")
        # The closing entry is past every episode, so that a search always lands on something.
        labels = np.append(labels.ravel(), np.iinfo(np.int64).max)
        starts = np.flatnonzero(np.append(True, labels[1:] != labels[:-1]))
        stops = np.append(starts[1:], len(labels))
        episodes, first, which = np.unique(labels[starts], return_index=True, return_inverse=True)
        ends = np.zeros(len(episodes), np.int64)
        np.maximum.at(ends, which, stops)
        return _Layout(
            episodes, starts[first], np.bincount(which, stops - starts).astype(np.int64), ends - starts[first]
        )
