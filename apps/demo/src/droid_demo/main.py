"""Record demonstrations in simulation, stream them, train a VLA, export it, and run the bundle in closed loop."""

import dataclasses
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import tyro
from droid_data.commands.folders import numbered_folder
from droid_data.commands.status import exit_status

from droid_demo.commands import DemoError


@dataclass(frozen=True)
class Arguments:
    out: Path | None = None
    """A new or empty folder for everything it makes. By default runs/demo-1, then runs/demo-2."""
    episodes: int = 1500
    """Demonstrations to record."""
    steps: int = 1800
    """Training steps."""
    rollouts: int = 200
    """Unseen scenes to try the bundle in."""
    text_encoder: str = "sentence-transformers/all-MiniLM-L6-v2"
    """A model on the Hub, which is the only download, or a folder."""
    json: bool = False
    """Print the figures as JSON."""


def main(args: Sequence[str] | None = None) -> int:
    style = (tyro.conf.FlagCreatePairsOff, tyro.conf.DisallowNone)
    arguments = tyro.cli(Arguments, prog="droid-demo", description=__doc__, args=args, config=style)
    return exit_status("droid-demo", lambda: _run(arguments), DemoError)


def _run(arguments: Arguments) -> None:
    from droid_demo.page import write_page
    from droid_demo.tour import ON_DROID, take_tour

    if min(arguments.episodes, arguments.steps, arguments.rollouts) < 1:
        raise DemoError("--episodes, --steps and --rollouts start at 1")
    out = arguments.out.expanduser() if arguments.out else numbered_folder(Path("runs"), "demo")
    if out.exists() and any(out.iterdir()):
        raise DemoError(f"{out} is not empty; name a new folder with --out")
    tour = take_tour(out, arguments.episodes, arguments.steps, arguments.rollouts, arguments.text_encoder)
    page = write_page(tour, out)
    if arguments.json:
        print(json.dumps({"page": str(page), **dataclasses.asdict(tour)}))
        return
    rate, (low, high) = tour.rollouts["success_rate"], tour.rollouts["success_interval"]
    print(f"\nThe exported policy did as it was told in {rate:.0%} of {arguments.rollouts} unseen simulated scenes")
    print(f"(95% interval {low:.0%} to {high:.0%}). All of it took {tour.seconds:.0f} s.")
    print(f"\nOpen {page.absolute().as_uri()}\n\nThe same on the real 707 GB dataset, with no download:\n")
    print("\n".join(f"  {command}" for command in ON_DROID))
