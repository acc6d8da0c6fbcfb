"""droid-dataset info: what a source holds, from its metadata and file listing alone."""

from collections.abc import Iterator
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Any

from droid_data.commands.text import printable

if TYPE_CHECKING:
    from rich.console import RenderableType


def info(source: str, /, profile: Path | None = None, json: bool = False) -> None:
    """Describe each dataset in a source: episodes, frames, tasks, features and files.

    Args:
        source: A folder, owner/name[/subfolder][@revision] on the Hub, or a URL such as s3://bucket/path.
        profile: A JSON file that declares the robot's conventions.
        json: Print JSON in place of tables.
    """
    from droid_data import find_roots, open_dataset
    from droid_data.summary import summarise_dataset
    from rich.console import Console

    roots = [summarise_dataset(open_dataset(root, profile=profile)) for root in find_roots(source)]
    if json:
        print(dumps({"roots": roots}, indent=2))
        return
    console = Console(markup=False, emoji=False, highlight=False)
    for root in roots:
        for part in _render(root):
            console.print(part)
            console.print()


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
