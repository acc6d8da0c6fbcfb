"""droid-dataset show: one episode as a page, plots and a clip."""

import sys
from json import dumps
from pathlib import Path

from droid_data.commands.text import printable


def show(
    source: str,
    /,
    out: Path,
    episode: int = 0,
    gripper_threshold: float = 0.05,
    profile: Path | None = None,
    overwrite: bool = False,
    json: bool = False,
) -> None:
    """Draw one episode: joints, gripper events, end-effector path, spectrum, filmstrips and a clip.

    Args:
        source: A folder, owner/name[/subfolder][@revision] on the Hub, or a URL such as s3://bucket/path.
        out: The folder for index.html, the PNGs and clip.mp4.
        episode: The episode's index.
        gripper_threshold: The change in one frame, as a share of the gripper's range, that is an event.
        profile: A JSON file that declares the robot's conventions.
        overwrite: Replace an earlier result in the folder.
        json: Print the files written as JSON.
    """
    from droid_analytics.report import write_episode_page
    from droid_data import open_dataset

    chosen = open_dataset(source, profile=profile).episode(episode)
    files, notes = write_episode_page(chosen, out, gripper_threshold=gripper_threshold, overwrite=overwrite)
    if json:
        print(dumps({"episode": chosen.index, "files": list(map(str, files)), "notes": notes}, indent=2))
        return
    for note in notes:
        print(printable(note), file=sys.stderr)
    print(f"Wrote {printable(files[0])}, with {', '.join(path.name for path in files[1:]) or 'no plots'}")
