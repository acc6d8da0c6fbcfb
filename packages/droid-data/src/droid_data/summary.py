"""What a dataset holds, from its metadata and file listing alone."""

from pathlib import Path
from typing import Any

from droid_data.dataset import Dataset

_FILE_KINDS = ("data", "video", "metadata")


def summarise_dataset(dataset: Dataset) -> dict[str, Any]:
    """Plain values, as `droid-dataset info --json` prints them."""
    profile = dataset.profile
    roles = dict.fromkeys(profile.states, "state") | dict.fromkeys(profile.actions, "action")
    roles |= dict.fromkeys(dataset.cameras, "camera")
    return {
        "source": str(dataset.source),
        "commit": dataset.commit,
        "format": dataset.info.version,
        "robot_type": dataset.info.robot_type,
        "profile": profile.name,
        "fps": dataset.fps,
        "episodes": dataset.num_episodes,
        "frames": dataset.num_frames,
        "hours": dataset.num_frames / dataset.fps / 3600,
        "tasks": _count_tasks(dataset),
        "features": {
            key: {"dtype": feature.dtype, "shape": list(feature.shape), "role": roles.get(key)}
            for key, feature in dataset.features.items()
        },
        "files": _count_files(dataset.store.list("")),
    }


def _count_tasks(dataset: Dataset) -> int:
    try:
        return len(dataset.tasks)
    except FileNotFoundError:
        return len({task for tasks in dataset.episodes.tasks for task in tasks})


def _count_files(sizes: dict[str, int]) -> dict[str, dict[str, int]]:
    totals = {kind: {"count": 0, "bytes": 0} for kind in _FILE_KINDS}
    for path, size in sizes.items():
        kind = "metadata" if path.startswith("meta/") else {".parquet": "data", ".mp4": "video"}.get(Path(path).suffix)
        if kind:
            totals[kind]["count"] += 1
            totals[kind]["bytes"] += size
    return totals
