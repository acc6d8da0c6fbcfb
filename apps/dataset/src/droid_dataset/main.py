"""Describe, inspect, check and copy LeRobot datasets, in a folder or on the Hub."""

import importlib
import sys
from collections.abc import Sequence

import tyro

from droid_dataset.terminal import printable

# Each is the function of that name in the module of that name. It imports heavy packages inside its body, so that
# --help is quick, and may return an exit status.
COMMANDS = (
    "info",
    "show",
    "check",
    "analyze",
    "copy",
    "push",
)  # fmt: skip
_STYLE = (tyro.conf.FlagCreatePairsOff, tyro.conf.PositionalMetavarFromFieldName)


def main(args: Sequence[str] | None = None) -> int:
    commands = {name: getattr(importlib.import_module(f"droid_dataset.{name}"), name) for name in COMMANDS}
    try:
        status = tyro.extras.subcommand_cli_from_dict(
            commands, prog="droid-dataset", description=__doc__, args=args, config=_STYLE
        )
    except KeyboardInterrupt:
        print("droid-dataset: interrupted", file=sys.stderr)
        return 130
    except Exception as error:
        from droid_data.errors import DataError

        if not isinstance(error, DataError | OSError):
            raise
        print(f"droid-dataset: {printable(error)}", file=sys.stderr)
        return 2
    return status or 0
