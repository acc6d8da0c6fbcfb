"""Serve ROOT/<owner>/<name> as a stand-in Hub. Prints the value for HF_ENDPOINT; GET /_control gives the traffic."""

import argparse
import contextlib
import dataclasses
import sys
import threading
from pathlib import Path

from droid_data.testing import Conditions, StandInHub


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m droid_data.testing", description=__doc__)
    parser.add_argument("root", type=Path)
    parser.add_argument("--port", type=int, default=0)
    parser.add_argument("--static", action="store_true", help="the files never change: hash them once")
    parser.add_argument("--until-eof", action="store_true", help="stop when standard input closes")
    for field in dataclasses.fields(Conditions):
        flag, default = "--" + field.name.replace("_", "-"), field.default
        if isinstance(default, bool):
            parser.add_argument(flag, action="store_true")
        elif isinstance(default, tuple):
            parser.add_argument(flag, nargs="+", default=default)
        elif isinstance(default, int | float):
            parser.add_argument(flag, type=type(default), default=default, help=f"default: {default}")
    options = vars(parser.parse_args())
    wait = sys.stdin.read if options.pop("until_eof") else threading.Event().wait
    with StandInHub(**options) as hub, contextlib.suppress(KeyboardInterrupt):
        print(hub.endpoint, flush=True)
        wait()


if __name__ == "__main__":
    main()
