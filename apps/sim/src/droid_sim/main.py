"""Record demonstrations of a simulated Franka as LeRobot datasets."""

import dataclasses
import sys
from collections.abc import Sequence
from json import dumps
from pathlib import Path

import tyro
from droid_data.errors import DataError

from droid_sim.settings import RecordSettings

_STYLE = (tyro.conf.FlagCreatePairsOff, tyro.conf.OmitArgPrefixes)


def record(out: Path, settings: RecordSettings, json: bool = False) -> None:
    """Run the scripted expert, and write success/ and failure/ in Cosmos3-DROID's schema.

    Args:
        out: The folder to make them in.
        settings: What to record.
        json: Print the summary as JSON.
    """
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from droid_sim import recording

    console = Console(stderr=True)
    with Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=console, transient=True) as bar:
        task = bar.add_task("Recording", total=None)

        def show(saved: int, total: int) -> None:
            bar.update(task, completed=saved, total=total)
            if not console.is_terminal and saved % 500 == 0:
                console.print(f"{saved:,} of {total:,} episodes")

        made = recording.record(out, settings, show)
    summary = (
        f"Recorded {made.successes:,} successes and {made.failures:,} failures ({made.frames:,} frames) "
        f"to {out} in {made.seconds:.0f} s"
    )
    print(dumps(dataclasses.asdict(made), indent=2) if json else summary)


def main(args: Sequence[str] | None = None) -> int:
    try:
        tyro.extras.subcommand_cli_from_dict(
            {"record": record}, prog="droid-sim", description=__doc__, args=args, config=_STYLE
        )
    except KeyboardInterrupt:
        print("droid-sim: interrupted; nothing was written", file=sys.stderr)
        return 130
    except (DataError, OSError) as error:
        print(f"droid-sim: {error}", file=sys.stderr)
        return 2
    return 0
