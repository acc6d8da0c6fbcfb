"""Probes of recording and copying, ours and lerobot's. Imports and the making of frames are outside every timing."""

import itertools
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from droid_bench.probes import ACTION, CAMERAS, STATE

_FPS = 15


def record(
    side: str, video: str, out: str, episodes: int, frames: int, size: list[int], **options: Any
) -> dict[str, Any]:
    """Three cameras, as fast as the writer takes them. `options` go to lerobot's `create`."""
    import numpy as np

    images = _decode(Path(video), frames, size)
    features: dict[str, Any] = {key: {"dtype": "float32", "shape": (7,), "names": None} for key in (STATE, ACTION)}
    axes = ["height", "width", "channels"]
    features |= {key: {"dtype": "video", "shape": (*size, 3), "names": axes} for key in CAMERAS}
    create, root = _creator(side), Path(out, "recorded")
    adding, saving, random = [], [], np.random.default_rng(0)
    start = time.perf_counter()
    writer, close = create(root, features, options)
    for _ in range(episodes):
        for image in images:
            numbers = {key: random.random(7, np.float32) for key in (STATE, ACTION)}
            adding.append(_timed(writer.add_frame, {**numbers, **dict.fromkeys(CAMERAS, image), "task": "wipe"}))
        saving.append(_timed(writer.save_episode))
    close()
    seconds = time.perf_counter() - start
    videos = sorted(root.glob("videos/*/*/*.mp4"))
    stored = _decode(videos[0], frames, size)
    error = np.mean([np.mean((a.astype(float) - b) ** 2) for a, b in zip(stored, images, strict=True)])
    tenth = max(episodes // 10, 1)
    return {
        "frames_per_s": episodes * frames / seconds,
        "psnr_db": float(10 * np.log10(255**2 / error)),
        "kb_per_frame": sum(path.stat().st_size for path in videos) / (episodes * frames * len(CAMERAS) * 1000),
        "add_frame_p99_ms": 1000 * float(np.quantile(adding, 0.99)),
        "first_saves_ms": 1000 * statistics.median(saving[:tenth]),
        "last_saves_ms": 1000 * statistics.median(saving[-tenth:]),
    }


def our_copy(sources: list[str], out: str, episodes: list[int] | None = None) -> dict[str, Any]:
    from droid_data import open_dataset
    from droid_data.writer import copy_dataset

    _finish_importing()
    _warm(sources)
    return {"seconds": _timed(copy_dataset, ((open_dataset(source), episodes) for source in sources), out)}


def peer_copy(sources: list[str], out: str, episodes: list[int] | None = None) -> dict[str, Any]:
    from lerobot.datasets import LeRobotDataset
    from lerobot.datasets.aggregate import aggregate_datasets
    from lerobot.datasets.dataset_tools import split_dataset

    _warm(sources)
    names, roots, target = ["bench/source"] * len(sources), list(map(Path, sources)), Path(out, "copy")
    if episodes is None:
        return {"seconds": _timed(lambda: aggregate_datasets(names, "bench/merged", roots=roots, aggr_root=target))}
    return {"seconds": _timed(lambda: split_dataset(LeRobotDataset(names[0], roots[0]), {"kept": episodes}, target))}


def _creator(side: str) -> Callable[[Path, dict[str, Any], dict[str, Any]], tuple[Any, Callable[[], None]]]:
    if side == "ours":
        from droid_data import DatasetWriter

        _finish_importing()
        return lambda root, features, _: (writer := DatasetWriter(root, fps=_FPS, features=features), writer.close)
    from lerobot.datasets import LeRobotDataset

    return lambda root, features, options: (
        dataset := LeRobotDataset.create("bench/recorded", _FPS, features, root, **options),
        dataset.finalize,
    )


def _warm(sources: list[str]) -> None:
    """Else the side that goes first would read from the disk, and the other from the page cache."""
    for path in (path for source in sources for path in Path(source).rglob("*.mp4")):
        with path.open("rb") as file:
            while file.read(1 << 20):
                pass


def _finish_importing() -> None:
    """PyArrow imports pandas, where that is installed, on making its first array. lerobot has imported it already."""
    import pyarrow as pa

    pa.array([0])


def _decode(video: Path, frames: int, size: list[int]) -> list[Any]:
    import av

    with av.open(str(video)) as container:
        first = itertools.islice(container.decode(video=0), frames)
        return [frame.to_ndarray(height=size[0], width=size[1], format="rgb24").copy() for frame in first]


def _timed(function: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start
