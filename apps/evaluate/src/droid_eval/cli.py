"""Compare a policy's actions with recorded ones, beside holding still and ridge regression; or run it with --env."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro
from droid_data.commands.status import exit_status
from droid_data.errors import UsageError
from droid_deploy import DeployError

from droid_eval.closed_loop_flags import ClosedLoop


@dataclass(frozen=True)
class Arguments:
    run: Annotated[tyro.conf.Positional[Path], tyro.conf.arg(metavar="RUN")]
    """A run folder, a .pt file or a bundle."""
    data: tuple[str, ...] = ()
    """Sources to evaluate on, in place of the episodes that the run held out."""
    profile: Path | None = None
    """A JSON file that declares the robot's conventions in --data; by default the policy's."""
    max_episodes: int = 100
    """From a source with more, take a random sample that is spread over labs."""
    m: float | None = None
    """Temporal ensembling weighs the i-th oldest prediction by exp(-m * i). In open loop the default is 0.1."""
    seed: int = 0
    device: str = "auto"
    """cuda, cuda:N, mps or cpu; auto takes the first that there is. For a bundle: cuda, tensorrt or cpu."""
    out: Path | None = None
    """The folder for plots and report.json; by default a new one beside the checkpoint."""
    overwrite: bool = False
    """Replace an earlier evaluation in --out."""
    json: bool = False
    """Print the report as JSON."""
    closed_loop: Annotated[ClosedLoop, tyro.conf.arg(name="")] = ClosedLoop()  # noqa: RUF009


def main(args: Sequence[str] | None = None) -> int:
    style = (tyro.conf.FlagCreatePairsOff, tyro.conf.DisallowNone)
    arguments = tyro.cli(Arguments, prog="droid-eval", description=__doc__, args=args, config=style)
    return exit_status("droid-eval", lambda: _run(arguments), DeployError)


def _run(arguments: Arguments) -> None:
    from droid_eval.loading import is_classifier

    if arguments.seed < 0:
        raise UsageError("--seed must be at least 0")
    if not arguments.closed_loop.env and arguments.closed_loop != ClosedLoop():
        raise UsageError("flags such as --episodes and --every are for closed loop, which needs --env")
    if arguments.closed_loop.env:
        from droid_eval.closed_loop import run
    elif is_classifier(arguments.run):
        from droid_eval.classifier import run
    else:
        from droid_eval.open_loop import run
    run(arguments)
