"""droid-dataset check: whether a dataset is safe to train on."""

from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING

from droid_data.commands.progress import staged_progress
from droid_data.commands.text import plural, printable

if TYPE_CHECKING:
    from droid_analytics import CheckReport

_COLOURS = {"error": "bold red", "warning": "yellow", "info": "dim"}
_EXAMPLES = 5


def check(
    source: str,
    /,
    video: bool = False,
    sample: int | None = None,
    strict: bool = False,
    verbose: bool = False,
    profile: Path | None = None,
    json: bool = False,
) -> int:
    """Check metadata, rows, motion and instructions before training. Exits with 1 on an error.

    Args:
        source: A folder, owner/name[/subfolder][@revision] on the Hub, or a URL such as s3://bucket/path.
        video: Also look for black and frozen cameras, in six keyframes of each episode.
        sample: Check only this many episodes, spread over the labs.
        strict: Exit with 1 on a warning too.
        verbose: List every finding, not five of each kind.
        profile: A JSON file that declares the robot's conventions.
        json: Print every finding as JSON.
    """
    from droid_analytics import check_source

    with staged_progress() as progress:
        report = check_source(source, profile=profile, video=video, sample=sample, progress=progress)
    if json:
        print(dumps(report.to_json(), indent=2))
    else:
        _print(report, None if verbose else _EXAMPLES)
    return int(not report.ok or (strict and report.counts["warning"] > 0))


def _print(report: "CheckReport", examples: int | None) -> None:
    from rich.console import Console

    console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
    size = f"{plural(report.episodes, 'episode')}, {plural(report.frames, 'frame')}"
    console.print(f"{printable(report.source)}: {size}", style="bold")
    for (severity, name), findings in report.grouped().items():
        episodes = {finding.episode for finding in findings} - {None}
        extent = f", in {plural(len(episodes), 'episode')}" if episodes else ""
        console.print(f"\n{severity}: {name}{extent}", style=_COLOURS[severity])
        console.out("\n".join(printable(f"  {each.place}: {each.reason}") for each in findings[:examples]))
        if examples and len(findings) > examples:
            console.print(f"  and {len(findings) - examples:,} more (--verbose lists them)", style="dim")
    console.print()
    for skipped in report.skipped:
        console.print(f"Not checked: {printable(skipped)}", style="dim")
    counts = f"{plural(report.counts['error'], 'error')}, {plural(report.counts['warning'], 'warning')}"
    console.print(f"{'Safe' if report.ok else 'Not safe'} to train on: {counts}", style="green" if report.ok else "red")
