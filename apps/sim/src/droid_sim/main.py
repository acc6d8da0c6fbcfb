"""Record demonstrations of a simulated Franka as LeRobot datasets."""

import dataclasses
import functools
from collections.abc import Sequence
from json import dumps
from pathlib import Path
from typing import Any

import tyro
from droid_data.commands.progress import staged_progress
from droid_data.commands.status import exit_status

from droid_sim.settings import RecordSettings

_STYLE = (tyro.conf.FlagCreatePairsOff, tyro.conf.OmitArgPrefixes)


def record(out: Path, settings: RecordSettings, json: bool = False) -> None:
    """Run the scripted expert, and write success/ and failure/ in Cosmos3-DROID's schema.

    Args:
        out: The folder to make them in.
        settings: What to record.
        json: Print the summary as JSON.
    """
    from droid_sim import recording

    with staged_progress() as progress:
        made = recording.record(out, settings, functools.partial(progress, "recording episodes"))
    summary = (
        f"Recorded {made.successes:,} successes and {made.failures:,} failures ({made.frames:,} frames) "
        f"to {out} in {made.seconds:.0f} s"
    )
    print(dumps(dataclasses.asdict(made), indent=2) if json else summary)


def main(args: Sequence[str] | None = None) -> int:
    options: dict[str, Any] = {"prog": "droid-sim", "description": __doc__, "args": args, "config": _STYLE}
    run = functools.partial(tyro.extras.subcommand_cli_from_dict, {"record": record}, **options)
    return exit_status("droid-sim", run, interrupted="interrupted; nothing was written")
