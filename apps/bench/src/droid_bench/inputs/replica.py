"""A replica of Cosmos3-DROID's success root, for timing only.

Its layout and file sizes are the real ones. Its numbers are made up, and its video files are links to one file.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from droid_bench.inputs.footage import FPS, HEIGHT, WIDTH, Encoding
from droid_bench.probes import ACTION, CAMERAS, STATE

_SIGNALS = {
    STATE: 7,
    "observation.state.joint_velocities": 7,
    "observation.state.joint_torques_computed": 7,
    "observation.state.motor_torques_measured": 7,
    "observation.state.cartesian_position": 6,
    "observation.state.gripper_position": 1,
    "action.joint_position": 7,
    ACTION: 7,
    "action.cartesian_position": 6,
    "action.cartesian_velocity": 6,
    "action.gripper_position": 1,
    "action.gripper_velocity": 1,
}
_COUNTERS = {"timestamp": "float32"} | dict.fromkeys(("frame_index", "episode_index", "index", "task_index"), "int64")
_LEVELS = {"min": -1, "max": 1, "mean": 0, "std": 0.7, "q01": -1, "q10": -0.95, "q50": 0, "q90": 0.95, "q99": 1}
_DATA_PATH = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
_VIDEO_PATH = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
_CHUNK, _EPISODES_PER_META_FILE, _LONGEST = 1000, 14_000, 3000


@dataclass(frozen=True)
class Layout:
    episodes: int
    episodes_per_data_file: int
    encoding: Encoding = field(default_factory=Encoding)
    video_per_episode: bool = False
    row_group_per_episode: bool = False
    thin: bool = False
    """One constant state and action and no episode statistics, so that a huge replica fits a disk."""

    @property
    def signals(self) -> dict[str, int]:
        return {key: _SIGNALS[key] for key in (STATE, ACTION)} if self.thin else _SIGNALS

    def lengths(self) -> np.ndarray:
        """Spread as the real ones are. Videos of one episode come in few lengths, so that links can stand for them."""
        step = 60 if self.video_per_episode else 2
        drawn = np.random.default_rng(0).lognormal(np.log(245), 0.75, self.episodes).clip(16, _LONGEST)
        return np.maximum(np.round(drawn / step), 1).astype(np.int64) * step


@dataclass(frozen=True)
class Replica:
    layout: Layout
    repo_id: str
    path: Path
    """The root as a local folder."""

    @property
    def source(self) -> str:
        """The root on the stand-in Hub."""
        return f"{self.repo_id}/{self.path.name}"


def write_replica(root: Path, layout: Layout, video_frames: int, video_of: Callable[[int], Path]) -> None:
    """`video_of(frames)` gives a video file of that length to link to."""
    lengths, number = layout.lengths(), np.arange(layout.episodes)
    ends = np.cumsum(lengths)
    tasks = [f"put block {n} in the bowl | move block {n} to the bowl | place block {n}" for n in number]
    table: dict[str, Any] = {
        "episode_index": number,
        "episode_id": [f"LAB{n * 13 // len(number):02}/success/2023-07-{n // 60 % 28 + 1:02}/{n}" for n in number],
        "tasks": [[task] for task in tasks],
        "length": lengths,
        "dataset_from_index": ends - lengths,
        "dataset_to_index": ends,
        **_file_columns("data", number // layout.episodes_per_data_file),
        **_file_columns("meta/episodes", number // _EPISODES_PER_META_FILE),
    }
    files, starts = (number, 0 * number) if layout.video_per_episode else _pack(lengths, video_frames)
    targets = [video_of(int(lengths[n]) if layout.video_per_episode else video_frames) for n in range(files[-1] + 1)]
    for camera in CAMERAS:
        stem = f"videos/{camera}"
        table |= _file_columns(stem, files)
        table |= {f"{stem}/from_timestamp": starts / FPS, f"{stem}/to_timestamp": (starts + lengths) / FPS}
        for file, target in enumerate(targets):
            _place(root, _VIDEO_PATH, file, video_key=camera).symlink_to(target)
    for file, first in enumerate(range(0, layout.episodes, layout.episodes_per_data_file)):
        _write_rows(_place(root, _DATA_PATH, file), layout, number[first:][: layout.episodes_per_data_file], lengths)
    _write_episodes(root, layout, table)
    _write_summaries(root / "meta", layout, tasks, int(ends[-1]))


def _pack(lengths: np.ndarray, capacity: int) -> tuple[np.ndarray, np.ndarray]:
    """Each episode's video file and first frame in it."""
    places, file, used = [], 0, 0
    for length in lengths.tolist():
        if used + length > capacity:
            file, used = file + 1, 0
        places.append((file, used))
        used += length
    files, starts = np.array(places).T
    return files, starts


def _file_columns(stem: str, files: np.ndarray) -> dict[str, np.ndarray]:
    return {f"{stem}/chunk_index": files // _CHUNK, f"{stem}/file_index": files % _CHUNK}


def _place(root: Path, template: str, file: int, **names: str) -> Path:
    path = root / template.format(chunk_index=file // _CHUNK, file_index=file % _CHUNK, **names)
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _lists(values: np.ndarray) -> pa.Array:
    return pa.ListArray.from_arrays(np.arange(0, values.size + 1, values.shape[1], dtype=np.int32), values.ravel())


def _write_rows(path: Path, layout: Layout, episodes: np.ndarray, all_lengths: np.ndarray) -> None:
    rng, lengths = np.random.default_rng(episodes[0]), all_lengths[episodes]
    episode, starts = episodes.repeat(lengths), np.cumsum(lengths) - lengths
    row = np.arange(len(episode))
    frame = row - starts.repeat(lengths)
    columns = {}
    for key, size in layout.signals.items():
        values = np.zeros((len(row), size), np.float32)
        if not layout.thin:
            values = np.sin(np.cumsum(0.07 * (rng.random(values.shape, np.float32) - 0.5), axis=0))
        columns[key] = _lists(values) if size > 1 else np.abs(values[:, 0]).round(2)
    columns |= {"timestamp": (frame / FPS).astype(np.float32), "frame_index": frame, "episode_index": episode}
    table = pa.table(columns | {"index": row + all_lengths[: episodes[0]].sum(), "task_index": episode})
    groups = zip(starts, lengths, strict=True) if layout.row_group_per_episode else [(0, len(row))]
    with pq.ParquetWriter(path, table.schema, compression="zstd" if layout.thin else "snappy") as writer:
        for start, length in groups:
            writer.write_table(table.slice(start, length), row_group_size=length)


def _shapes(layout: Layout) -> dict[str, tuple[int, ...]]:
    """Of each feature's statistics."""
    vectors = {key: (size,) for key, size in (layout.signals | dict.fromkeys(_COUNTERS, 1)).items()}
    return {**dict.fromkeys(CAMERAS, (3, 1, 1)), **vectors}


def _write_episodes(root: Path, layout: Layout, columns: dict[str, Any]) -> None:
    rng = np.random.default_rng(0)
    for key, shape in () if layout.thin else _shapes(layout).items():
        columns |= {f"stats/{key}/{name}": _lists(rng.normal(size=(layout.episodes, shape[0]))) for name in _LEVELS}
        columns[f"stats/{key}/count"] = _lists(columns["length"][:, None])
    table = pa.table(columns)
    for file, first in enumerate(range(0, layout.episodes, _EPISODES_PER_META_FILE)):
        path = _place(root, _DATA_PATH.replace("data/", "meta/episodes/"), file)
        pq.write_table(table.slice(first, _EPISODES_PER_META_FILE), path)


def _write_summaries(meta: Path, layout: Layout, tasks: list[str], frames: int) -> None:
    columns = [
        {"name": name, "field_name": name, "pandas_type": kind, "numpy_type": dtype, "metadata": None}
        for name, kind, dtype in (("task_index", "int64", "int64"), ("task", "unicode", "object"))
    ]
    pandas = {"pandas": json.dumps({"index_columns": ["task"], "column_indexes": [], "columns": columns})}
    pq.write_table(pa.table({"task_index": range(len(tasks)), "task": tasks}, metadata=pandas), meta / "tasks.parquet")
    stats = {
        key: {name: np.full(shape, float(level)).tolist() for name, level in _LEVELS.items()} | {"count": [frames]}
        for key, shape in _shapes(layout).items()
    }
    (meta / "stats.json").write_text(json.dumps(stats))
    video = {"height": HEIGHT, "width": WIDTH, "codec": layout.encoding.codec, "pix_fmt": "yuv420p"}
    video |= {"is_depth_map": False, "fps": FPS, "channels": 3}
    about = {f"video.{name}": value for name, value in video.items()} | {"has_audio": False}
    features: dict[str, Any] = {key: {"dtype": "video", "shape": [HEIGHT, WIDTH, 3], "info": about} for key in CAMERAS}
    features |= {key: {"dtype": "float32", "shape": [size]} for key, size in layout.signals.items()}
    features |= {key: {"dtype": dtype, "shape": [1], "names": None} for key, dtype in _COUNTERS.items()}
    info = {
        "codebase_version": "v3.0",
        "robot_type": "panda",
        "total_episodes": layout.episodes,
        "total_frames": frames,
        "total_tasks": len(tasks),
        "chunks_size": _CHUNK,
        "data_files_size_in_mb": 100,
        "video_files_size_in_mb": 200,
        "fps": FPS,
        "splits": {"train": f"0:{layout.episodes}"},
        "data_path": _DATA_PATH,
        "video_path": _VIDEO_PATH,
        "features": features,
    }
    (meta / "info.json").write_text(json.dumps(info, indent=4))
