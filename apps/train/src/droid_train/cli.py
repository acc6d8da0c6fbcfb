"""Train a policy on LeRobot datasets, in a folder or streamed from the Hub."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

import tyro
from droid_data.commands.status import exit_status
from droid_policy import Runtime, TrainConfig


@dataclass(frozen=True)
class Arguments:
    sources: Annotated[tyro.conf.Positional[tuple[str, ...]], tyro.conf.arg(metavar="SOURCE...")]
    """Folders, or owner/name[/subfolder][@revision] on the Hub. They come before the flags."""
    out: Path
    """The run folder, which must be new or empty."""
    preset: Literal["openpi"] | None = None
    """Start from a named set of flags. openpi fits the clients of `droid-robot serve`."""
    resume: bool = False
    """Carry on from the run folder's checkpoint."""
    weights: tuple[float, ...] = ()
    """Each source's share of the samples. Without them every frame comes once an epoch."""
    keep: Path | None = None
    """Train on the frame ranges in this file: keep.json from `droid-dataset analyze`, or DROID's published one."""
    keep_idle: bool = False
    """Train on pauses too. They are left out by default, since they teach a robot to stand still."""
    profile: Path | None = None
    """A JSON file that declares the robot's conventions."""
    json: bool = False
    """Print the result as JSON."""
    training: tyro.conf.OmitArgPrefixes[TrainConfig] = field(default_factory=TrainConfig)
    runtime: tyro.conf.OmitArgPrefixes[Runtime] = field(default_factory=Runtime)


def main(args: Sequence[str] | None = None) -> int:
    style = (tyro.conf.FlagCreatePairsOff, tyro.conf.DisallowNone)
    arguments = tyro.cli(Arguments, prog="droid-train", description=__doc__, args=args, config=style)
    advice = "interrupted; the same command with --resume carries on"
    return exit_status("droid-train", lambda: _run(arguments), interrupted=advice)


def _run(arguments: Arguments) -> None:
    from droid_train.command import run

    run(arguments)
