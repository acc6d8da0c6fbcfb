"""Export a policy to ONNX, and time it, serve it or run it on a robot."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import tyro
from droid_deploy import DeployError

from droid_robot.export import export
from droid_robot.run import run
from droid_robot.serve import serve
from droid_robot.timing import time

COMMANDS: dict[str, Callable[..., Any]] = {"export": export, "run": run, "time": time, "serve": serve}
_STYLE = (tyro.conf.FlagCreatePairsOff, tyro.conf.PositionalMetavarFromFieldName, tyro.conf.DisallowNone)


def main(args: Sequence[str] | None = None) -> int:
    try:
        tyro.extras.subcommand_cli_from_dict(
            COMMANDS, prog="droid-robot", description=__doc__, args=args, config=_STYLE
        )
    except KeyboardInterrupt:
        print("droid-robot: interrupted", file=sys.stderr)
        return 130
    except Exception as error:
        # droid-data is optional, and can only have raised if it was imported.
        data_error = getattr(sys.modules.get("droid_data.errors"), "DataError", DeployError)
        if not isinstance(error, (DeployError, data_error, OSError)):
            raise
        # A bundle's feature names come from a dataset, and a terminal would obey control characters in them.
        message = "".join(each if each.isprintable() or each == "\n" else ascii(each)[1:-1] for each in str(error))
        print(f"droid-robot: {message}", file=sys.stderr)
        return 2
    return 0
