"""The command: run the chosen cases and print their rows."""

import os
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from json import dumps
from pathlib import Path
from typing import Literal

import tyro
from droid_data.commands.status import exit_status

from droid_bench.rows import BenchError, Row
from droid_bench.scale import SCALES
from droid_bench.suites import select


@dataclass(frozen=True)
class Options:
    """Measure speed, traffic and memory on generated inputs, side by side with lerobot."""

    cases: tyro.conf.Positional[tuple[str, ...]] = ()
    """Each a SUITE or SUITE.CASE, as --list shows them. All of them by default."""
    scale: Literal["quick", "full"] = "quick"
    """Full is the size of Cosmos3-DROID, takes 8 GB of disk, and is where the targets apply."""
    peer: Path | None = None
    """The Python of an environment with lerobot 0.7.1. By default DROID_PEER_PYTHON, if that is set."""
    alone: bool = False
    """Measure our side only."""
    footage: Path | None = None
    """A video to build the inputs from, in place of generated pictures."""
    work: Path | None = None
    """Where inputs are kept between runs. By default droid-bench under HF_HOME."""
    out: Path | None = None
    """Also write the JSON to this new file."""
    json: bool = False
    """Print JSON in place of the table."""
    list: bool = False
    """Name the cases and run none."""


def main(args: Sequence[str] | None = None) -> int:
    style = (tyro.conf.FlagCreatePairsOff, tyro.conf.PositionalMetavarFromFieldName)
    options = tyro.cli(Options, prog="droid-bench", args=args, config=style)
    return exit_status("droid-bench", lambda: _list(options) if options.list else _run(options), BenchError)


def _list(options: Options) -> int:
    for name, case in select(options.cases).items():
        print(f"{name:32}{(case.__doc__ or '').strip().partition(chr(10))[0]}")
    return 0


def _run(options: Options) -> int:
    from huggingface_hub.constants import HF_HOME
    from rich.console import Console

    from droid_bench.bench import Bench
    from droid_bench.report import as_json, as_table

    cases, scale = select(options.cases), SCALES[options.scale]
    if options.out and (options.out.exists() or not options.out.parent.is_dir()):
        raise BenchError(f"--out must name a new file in an existing folder, and {options.out} does not")
    work, footage = options.work or Path(HF_HOME, "droid-bench"), options.footage and options.footage.absolute()
    results: dict[str, list[Row]] = {}
    failures: dict[str, str] = {}
    with Bench(scale, work.absolute(), _find_peer(options), footage) as bench:
        for number, (name, case) in enumerate(cases.items(), 1):
            print(f"[{number}/{len(cases)}] {name}", file=sys.stderr)
            try:
                results.setdefault(name, []).extend(case(bench))
            except BenchError as error:
                failures[name] = str(error)
                print(f"droid-bench: {name}: {error}", file=sys.stderr)
            if options.out:  # After each case, so that an interrupted run keeps what it measured.
                options.out.write_text(dumps(as_json(results, failures, scale), indent=2))
    if options.json:
        print(dumps(as_json(results, failures, scale), indent=2))
    else:
        Console().print(as_table(results, scale))
    return 1 if failures else 0


def _find_peer(options: Options) -> Path | None:
    named = None if options.alone else options.peer or os.environ.get("DROID_PEER_PYTHON")
    if not named:
        if not options.alone:
            print("No --peer or DROID_PEER_PYTHON: measuring our side only.", file=sys.stderr)
        return None
    if (python := shutil.which(named)) is None:
        raise BenchError(f"{named} is not a program; --peer takes the Python of an environment with lerobot")
    return Path(python).absolute()
