"""droid-dataset copy: a new v3.0 dataset from parts of others."""

import dataclasses
import re
import sys
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import tyro
from droid_data.commands.progress import staged_progress
from droid_data.commands.text import plural, printable
from droid_data.errors import UsageError

if TYPE_CHECKING:
    from droid_data import Dataset


def copy(
    sources: list[str],
    /,
    out: Path,
    episodes: list[str] | None = None,
    drop_episodes: list[str] | None = None,
    sample: int | None = None,
    seed: int = 0,
    cameras: list[str] | None = None,
    drop_features: list[str] | None = None,
    image_size: Annotated[tuple[int, int] | None, tyro.conf.arg(metavar="HEIGHT WIDTH")] = None,
    fit: Literal["stretch", "letterbox"] = "stretch",
    task: str | None = None,
    relabel: Annotated[list[str] | None, tyro.conf.arg(metavar="OLD NEW [OLD NEW ...]")] = None,
    codec: str | None = None,
    quality: int | None = None,
    gop: int | None = None,
    json: bool = False,
) -> None:
    """Write a new v3.0 dataset: a subset, a merge, smaller images, other tasks, or v2.x converted.

    Args:
        sources: Folders, owner/name[/subfolder][@revision] on the Hub, or URLs. Several are merged in this order.
        out: A folder that is new or empty.
        episodes: Keep only these episodes of each source: numbers, 10-19 (both included) or 10:20 (20 left out).
        drop_episodes: Leave out these episodes of each source.
        sample: Keep this many episodes of each source, spread over the labs.
        seed: For --sample.
        cameras: Keep only these cameras; with no name after it, none.
        drop_features: Leave out these features.
        image_size: Scale every camera to this size.
        fit: How pictures of another aspect ratio fill --image-size.
        task: Give every frame this task.
        relabel: Replace these tasks.
        codec: Encode colour video again as av1, h264 or hevc. Without this and the next two it is copied if possible.
        quality: Encode again at this constant rate factor; lower is better, and 30 is usual.
        gop: Encode again with a keyframe every so many frames; 2 is usual.
        json: Print the result as JSON.
    """
    from droid_data import open_dataset
    from droid_data.writer import VideoEncoder, copy_dataset

    if relabel is not None and (task is not None or not relabel or len(relabel) % 2):
        raise UsageError("--relabel takes pairs of an old and a new task, and cannot go with --task")
    renamed = dict(zip((relabel or [])[::2], (relabel or [])[1::2], strict=True))
    given: dict[str, Any] = {"codec": codec, "quality": quality, "gop": gop}
    settings = {name: value for name, value in given.items() if value is not None}
    with staged_progress() as progress:
        report = copy_dataset(
            (
                (dataset, _choose(dataset, episodes, drop_episodes, sample, seed))
                for dataset in map(open_dataset, sources)
            ),
            out,
            progress=lambda done, total: progress("copying frames", done, total),
            cameras=cameras,
            drop_features=drop_features or (),
            image_size=image_size,
            fit=fit,
            relabel=renamed if task is None else lambda *_: task,
            encoder=VideoEncoder(**settings) if settings else None,
        )
    if json:
        print(dumps({"out": str(out), **dataclasses.asdict(report)}, indent=2))
        return
    for note in report.notes:
        print(printable(note), file=sys.stderr)
    clips = report.clips_copied + report.clips_encoded
    encoded = f"; {report.clips_encoded:,} of {clips:,} camera clips were encoded again" if clips else ""
    print(f"Wrote {plural(report.episodes, 'episode')} ({plural(report.frames, 'frame')}) to {out}{encoded}")


def _choose(
    dataset: "Dataset", kept: list[str] | None, dropped: list[str] | None, sample: int | None, seed: int
) -> list[int]:
    chosen = set(dataset.episodes.index.tolist()) if kept is None else _named(dataset, kept)
    left = sorted(chosen - _named(dataset, dropped or []))
    return left if sample is None else dataset.sample_episodes(sample, seed, among=left)


def _named(dataset: "Dataset", words: list[str]) -> set[int]:
    """A range holds whichever of its episodes exist, but must start at one."""

    index, named = dataset.episodes.index, set[int]()
    for word in re.findall(r"[^\s,\[\]]+", " ".join(words)):
        if not (parts := re.fullmatch(r"([0-9]{1,18})(?:([-:])([0-9]{1,18}))?", word)):
            raise UsageError(f"{word!r} is not an episode or a range; write 7, 10-19 or 10:20")
        first, last = int(parts[1]), int(parts[3] or parts[1]) - (parts[2] == ":")
        dataset.episodes.row_of(first)
        if last < first:
            raise UsageError(f"the range {word} is empty")
        named.update(index[(index >= first) & (index <= last)].tolist())
    return named
