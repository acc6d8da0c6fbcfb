"""The episode table: each episode's length and tasks, and where its rows and videos are."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from droid_data.errors import CorruptDataError, UnknownKeyError
from droid_data.info import Info, fill_template


@dataclass(frozen=True)
class VideoSpan:
    """An episode's place in one camera's video, in seconds."""

    path: str
    start: float
    end: float
    """Where the metadata says the episode ends. Some writers name its last frame, most the one after."""
    next_start: float
    """Where the next episode in the same file starts; infinite for the last."""


class EpisodeTable:
    """Arrays with one entry for each row of the table. Rows are sorted by episode index, which may have gaps."""

    def __init__(self, arrow: pa.Table, info: Info) -> None:
        self.arrow, self._info = arrow, info
        self._numbers: dict[str, np.ndarray] = {}
        self.index = self.numbers("episode_index").astype(np.int64)
        self.length = self.numbers("length").astype(np.int64)
        if len(repeated := self.index[1:][np.diff(self.index) == 0]):
            raise CorruptDataError(f"the episode table lists episode {repeated[0]} twice")
        if (self.length < 0).any():
            raise CorruptDataError(
                f"the episode table gives episode {self.index[self.length < 0][0]} a negative length"
            )
        self.first_frame = np.cumsum(self.length) - self.length
        """The number of frames before each episode."""
        self._next_starts: dict[str, np.ndarray] = {}

    def __len__(self) -> int:
        return len(self.index)

    def numbers(self, column: str, default: float | None = None) -> np.ndarray:
        if column not in self._numbers:
            if column in self.arrow.column_names:
                self._numbers[column] = self.arrow[column].to_numpy()
            elif default is None:
                raise CorruptDataError(f"the episode table has no column {column}")
            else:
                self._numbers[column] = np.full(self.arrow.num_rows, default)
        return self._numbers[column]

    def rows_of(self, episodes: Iterable[int] | None) -> np.ndarray:
        """The table rows of these episodes, in the order given; all rows for None."""
        if episodes is None:
            return np.arange(len(self))
        wanted = np.asarray(episodes if isinstance(episodes, np.ndarray) else list(episodes))
        if wanted.size and wanted.dtype.kind not in "iu":
            raise UnknownKeyError(f"episodes are whole numbers, not {wanted.dtype.name}")
        rows = np.searchsorted(self.index, wanted)
        known = rows < len(self)
        known[known] = self.index[rows[known]] == wanted[known]
        if not known.all():
            held = f"{len(self):,} episodes, from {self.index[0]} to {self.index[-1]}" if len(self) else "no episodes"
            raise UnknownKeyError(f"there is no episode {wanted[~known][0]}: the dataset has {held}")
        return rows

    def row_of(self, episode: int) -> int:
        return int(self.rows_of([episode])[0])

    @cached_property
    def tasks(self) -> list[list[str]]:
        return [tasks or [] for tasks in self.arrow["tasks"].to_pylist()]

    @cached_property
    def ids(self) -> list[str] | None:
        """DROID's `LAB/outcome/date/time`, where the table has it."""
        if "episode_id" not in self.arrow.column_names:
            return None
        return [str(each or "") for each in self.arrow["episode_id"].to_pylist()]

    @cached_property
    def labs(self) -> np.ndarray | None:
        return self._id_part(0)

    @cached_property
    def days(self) -> np.ndarray | None:
        return self._id_part(2)

    def _id_part(self, part: int) -> np.ndarray | None:
        parts = [each.split("/") for each in self.ids or ()]
        return np.array([each[part] for each in parts]) if parts and min(map(len, parts)) >= 4 else None

    @cached_property
    def data_file(self) -> np.ndarray:
        """A number that is equal for episodes whose rows share a file."""
        return self._file_numbers("data", self._info.raw.get("data_path"))

    def _file_numbers(self, prefix: str, template: object) -> np.ndarray:
        if "{episode_index" in str(template):
            return self.index
        return self.numbers(f"{prefix}/chunk_index", 0) * 2**32 + self.numbers(f"{prefix}/file_index", 0)

    def _path(self, row: int, prefix: str, template: object, camera: str = "") -> str:
        episode = int(self.index[row])
        chunk, file = (self.numbers(f"{prefix}/{name}", 0)[row] for name in ("chunk_index", "file_index"))
        if self._info.version != "v3.0":
            chunk = episode // int(self._info.raw.get("chunks_size") or 1000)
        if np.isnan(chunk + file):
            raise CorruptDataError(f"the episode table names no file under {prefix} for episode {episode}")
        return fill_template(template, chunk=int(chunk), file=int(file), episode=episode, camera=camera)

    def data_path(self, row: int) -> str:
        return self._path(row, "data", self._info.raw.get("data_path"))

    def video(self, row: int, camera: str) -> VideoSpan:
        prefix, template = f"videos/{camera}", self._info.raw.get("video_path")
        path = self._path(row, prefix, template, camera)
        starts = self.numbers(f"{prefix}/from_timestamp", 0)
        if camera not in self._next_starts:
            self._next_starts[camera] = self._find_next_starts(self._file_numbers(prefix, template), starts)
        next_start = float(self._next_starts[camera][row])
        if not starts[row] < next_start:
            raise CorruptDataError(f"the episode table does not say where episode {self.index[row]} starts in {path}")
        return VideoSpan(
            path, float(starts[row]), float(self.numbers(f"{prefix}/to_timestamp", np.inf)[row]), next_start
        )

    def _find_next_starts(self, files: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """An episode that shares its start with another gets that start, since neither can be trusted."""
        order = np.lexsort((starts, files))
        order = order[self.length[order] > 0]
        same_file = files[order[1:]] == files[order[:-1]]
        earlier, later = order[:-1][same_file], order[1:][same_file]
        result = np.full(len(self), np.inf)
        result[earlier] = np.where(np.isnan(starts[later]), np.inf, starts[later])
        tied = later[starts[earlier] == starts[later]]
        result[tied] = starts[tied]
        return result
