"""Describe, inspect, check and copy LeRobot datasets, in a folder or on the Hub."""

from collections.abc import Callable, Sequence
from typing import Any

import tyro
from droid_data.commands.status import exit_status

from droid_dataset.analyze import analyze
from droid_dataset.check import check
from droid_dataset.copy import copy
from droid_dataset.info import info
from droid_dataset.push import push
from droid_dataset.show import show

# Each imports heavy packages inside its body, so that --help is quick, and may return an exit status.
COMMANDS: dict[str, Callable[..., Any]] = {each.__name__: each for each in (info, show, check, analyze, copy, push)}
_STYLE = (tyro.conf.FlagCreatePairsOff, tyro.conf.PositionalMetavarFromFieldName)


def main(args: Sequence[str] | None = None) -> int:
    options: dict[str, Any] = {"prog": "droid-dataset", "description": __doc__, "args": args, "config": _STYLE}
    return exit_status("droid-dataset", lambda: tyro.extras.subcommand_cli_from_dict(COMMANDS, **options))
