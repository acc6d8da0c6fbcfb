"""Where the files of a v3.0 dataset go."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from droid_data.errors import UsageError

DATA = "data"
DATA_PATH = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
VIDEO_PATH = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
EPISODES = "meta/episodes"

# lerobot reads data files in order of name, so the chunks of the newest episodes must sort after all others.
_FIRST_LOOSE_CHUNK = 999_000


@dataclass(frozen=True)
class FileLimits:
    """When a file or a folder is full. The names are those of info.json."""

    chunks_size: int = 1000
    """Files in a folder."""
    data_files_size_in_mb: float = 100
    video_files_size_in_mb: float = 200

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not value > 0:
                raise UsageError(f"{name} must be positive, got {value}")

    def file_bytes(self, series: str) -> float:
        return 2**20 * (self.data_files_size_in_mb if series == DATA else self.video_files_size_in_mb)


class Slot(NamedTuple):
    """A file's number in a series: `data`, `meta/episodes` or `videos/<camera>`."""

    chunk: int = 0
    file: int = 0

    @classmethod
    def loose(cls, episode: int) -> Slot:
        """Where an episode has files of its own, from being saved until being packed with others."""
        return cls(_FIRST_LOOSE_CHUNK + episode // 1000, episode % 1000)

    @classmethod
    def found(cls, root: Path, series: str) -> list[Slot]:
        """The files of a series that are on the disk."""
        names = (
            re.fullmatch(r"chunk-(\d+)/file-(\d+)", f"{path.parent.name}/{path.stem}")
            for path in (root / series).glob("*/*")
        )
        return sorted({cls(int(name[1]), int(name[2])) for name in names if name})

    @property
    def is_loose(self) -> bool:
        return self.chunk >= _FIRST_LOOSE_CHUNK

    def next(self, limits: FileLimits) -> Slot:
        return Slot(self.chunk, self.file + 1) if self.file + 1 < limits.chunks_size else Slot(self.chunk + 1, 0)

    def path(self, series: str) -> str:
        suffix = "mp4" if series.startswith("videos/") else "parquet"
        return f"{series}/chunk-{self.chunk:03d}/file-{self.file:03d}.{suffix}"

    def columns(self, series: str, frames: range | None = None, fps: float = 1) -> dict[str, float]:
        """The entries of the episode table that point here; for a video, to these frames of it."""
        columns: dict[str, float] = {f"{series}/chunk_index": self.chunk, f"{series}/file_index": self.file}
        if frames is not None:
            columns |= {f"{series}/from_timestamp": frames.start / fps, f"{series}/to_timestamp": frames.stop / fps}
        return columns
