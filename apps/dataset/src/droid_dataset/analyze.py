"""droid-dataset analyze: a page, a table of measures and keep-ranges for one or more datasets."""

from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING

from droid_data.commands.folders import claim_folder
from droid_data.commands.progress import staged_progress
from droid_data.commands.text import printable

if TYPE_CHECKING:
    from droid_analytics import Analysis

_SUSPECTS = 5


def analyze(
    source: list[str],
    /,
    out: Path,
    drop_faulty: bool = False,
    sample: int | None = None,
    video: bool = False,
    gripper_threshold: float = 0.05,
    profile: Path | None = None,
    overwrite: bool = False,
    json: bool = False,
) -> None:
    """Measure and rank every episode, and write the frames to train on.

    Args:
        source: Folders, owner/name[/subfolder][@revision] on the Hub, or URLs. Each may hold several datasets.
        out: The folder for index.html, episodes.parquet and keep.json.
        drop_faulty: Leave episodes warned of a fault out of keep.json, as well as those with an error.
        sample: Analyse only this many episodes of each dataset, spread over the labs.
        video: Also look for black and frozen cameras.
        gripper_threshold: The change in one frame, as a share of the gripper's range, that is an event.
        profile: A JSON file that declares the robot's conventions.
        overwrite: Replace an earlier result in the folder.
        json: Print the summary as JSON.
    """
    from droid_analytics import analyze_datasets
    from droid_analytics.report import ANALYSIS_FILES, write_analysis
    from droid_data import find_roots, open_dataset

    with staged_progress() as progress:
        datasets = [open_dataset(root, profile=profile) for each in source for root in find_roots(each)]
        claim_folder(out, ANALYSIS_FILES, overwrite)  # before the long part
        analysis = analyze_datasets(
            datasets,
            sample=sample,
            gripper_threshold=gripper_threshold,
            video=video,
            drop_faulty=drop_faulty,
            progress=progress,
        )
        page = write_analysis(analysis, out, overwrite=overwrite)
    if json:
        print(dumps(analysis.summary() | {"files": [str(page.with_name(name)) for name in ANALYSIS_FILES]}, indent=2))
    else:
        _print(analysis)
        print(f"\nWrote {printable(page)}, episodes.parquet and keep.json")


def _print(analysis: "Analysis") -> None:
    from rich.console import Console
    from rich.table import Column, Table

    console = Console(markup=False, emoji=False, highlight=False)
    titles = ("episodes", "frames", "idle", "frames kept", "errors", "warnings")
    table = Table(
        Column("dataset", overflow="fold"),
        *(Column(each, justify="right") for each in titles),
        box=None,
        pad_edge=False,
    )
    for each in analysis.summary()["datasets"]:
        figures = [
            f"{each['episodes']:,}",
            f"{each['frames']:,}",
            f"{each['idle_share']:.1%}",
            f"{each['kept_frames']:,}",
        ]
        table.add_row(
            printable(each["name"]), *figures, *(f"{each['findings'][kind]:,}" for kind in ("error", "warning"))
        )
    console.print(table)
    if suspects := [each for each in analysis.suspects(_SUSPECTS) if each["reasons"]]:
        console.print("\nMost suspect", style="bold")
    for each in suspects:
        console.out(printable(f"  {each['dataset']} {each['episode_index']}: {each['reasons'][0]}"))
    if analysis.separation:
        console.print("\nAUROC of failure against success (0.5 says nothing)", style="bold")
    for rank, result in enumerate(analysis.separation):
        if rank < 3 or result.measure in ("length", "score"):
            console.print(f"  {result.measure:24} {result.auroc:.2f} ({result.low:.2f} to {result.high:.2f})")
