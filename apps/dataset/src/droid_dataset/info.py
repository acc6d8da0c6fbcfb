"""droid-dataset info: what a source holds, from its metadata and file listing alone."""

from collections.abc import Iterator
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Any

from droid_dataset.terminal import printable

if TYPE_CHECKING:
    from droid_data import Dataset
    from rich.console import RenderableType

_FILE_KINDS = ("data", "video", "metadata")


def info(source: str, /, profile: Path | None = None, json: bool = False) -> None:
    """Describe each dataset in a source: episodes, frames, tasks, features and files.

    Args:
        source: A folder, owner/name[/subfolder][@revision] on the Hub, or a URL such as s3://bucket/path.
        profile: A JSON file that declares the robot's conventions.
        json: Print JSON in place of tables.
    """
    from droid_data import find_roots, open_dataset
    from rich.console import Console

    roots = [_describe(open_dataset(root, profile=profile)) for root in find_roots(source)]
    if json:
        print(dumps({"roots": roots}, indent=2))
        return
    console = Console(markup=False, emoji=False, highlight=False)
    for root in roots:
        for part in _render(root):
            console.print(part)
            console.print()


def _describe(dataset: "Dataset") -> dict[str, Any]:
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


def _count_tasks(dataset: "Dataset") -> int:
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


def _render(root: dict[str, Any]) -> Iterator["RenderableType"]:
    from rich.filesize import decimal
    from rich.table import Column, Table
    from rich.text import Text

    yield Text(printable(root["source"]), style="bold")
    facts = Table.grid(Column(style="dim"), Column(overflow="fold"), padding=(0, 2))
    facts.add_row("format", f"LeRobot {root['format']}" + (f", commit {root['commit']}" if root["commit"] else ""))
    facts.add_row("robot", printable(f"{root['robot_type'] or 'not stated'} ({root['profile']} profile)"))
    facts.add_row("episodes", f"{root['episodes']:,}")
    facts.add_row("frames", f"{root['frames']:,} at {root['fps']:g} fps ({_duration(root['hours'])})")
    facts.add_row("tasks", f"{root['tasks']:,}")
    for kind, total in root["files"].items():
        facts.add_row(f"{kind} files", f"{total['count']:,} ({decimal(total['bytes'])})")
    yield facts
    features = Table(Column("feature", overflow="fold"), "type", "shape", "role", box=None, pad_edge=False)
    for key, feature in root["features"].items():
        shape = "x".join(map(str, feature["shape"]))
        features.add_row(printable(key), printable(feature["dtype"]), shape, feature["role"])
    yield features


def _duration(hours: float) -> str:
    return f"{hours:,.1f} hours" if hours >= 1 else f"{hours * 60:.1f} minutes"
