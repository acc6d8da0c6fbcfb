"""Keep-ranges: which frames of each episode are worth sampling."""

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from droid_data.dataset import Dataset
from droid_data.episode import Episode
from droid_data.errors import UsageError

KEEP_VERSION = 1
_PUBLISHED_KEY = re.compile(r".*/r2d2-data-full/(.+?)/trajectory\.h5")

Ranges = Sequence[tuple[int, int]]
"""Half-open ranges of frames."""


@dataclass(frozen=True)
class KeepRule:
    """Ranges worked out from an episode's rows, as each data file enters the stream."""

    name: str
    """Changes whenever the result would, so that a stream does not resume under another rule."""
    keys: tuple[str, ...]
    ranges: Callable[[Episode], Iterable[Sequence[int]]]


Keep = Mapping[int, Ranges] | KeepRule
"""A mapping is by episode index, and keeps nothing of the episodes that it omits."""


def save_keep(path: str | Path, ranges: Mapping[Dataset, Mapping[int, Iterable[Sequence[int]]]]) -> None:
    """Write keep.json. Each dataset is known by its fingerprint, so the file also fits a copy of it."""
    datasets = [
        {
            "name": _name(dataset),
            "fingerprint": dataset.fingerprint,
            "episodes": {
                int(index): [[int(start), int(stop)] for start, stop in kept] for index, kept in episodes.items()
            },
        }
        for dataset, episodes in ranges.items()
    ]
    Path(path).write_text(json.dumps({"version": KEEP_VERSION, "datasets": datasets}), encoding="utf-8")


def load_keep(path: str | Path, dataset: Dataset) -> dict[int, list[tuple[int, int]]]:
    """This dataset's ranges from our keep.json or from DROID's published keep_ranges_1_0_1.json."""
    try:
        document = json.loads(Path(path).expanduser().read_bytes())
        episodes = _ours(document, dataset) if "version" in document else _published(document, dataset)
        return {int(index): [_range(*each) for each in ranges] for index, ranges in episodes.items()}
    except (OSError, ValueError, TypeError, KeyError, AttributeError, OverflowError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise UsageError(f"cannot use the keep-ranges in {path}: {cause}") from error


def _range(start: int, stop: int) -> tuple[int, int]:
    whole = all(isinstance(end, int | float) and float(end).is_integer() for end in (start, stop))
    if not (whole and 0 <= start <= stop):
        raise ValueError(f"[{start!r}, {stop!r}] is not a range of frames")
    return int(start), int(stop)


def _ours(document: dict[str, Any], dataset: Dataset) -> dict[Any, Any]:
    if document["version"] != KEEP_VERSION:
        raise ValueError(f"its version is {document['version']!r}, and this release reads version {KEEP_VERSION}")
    alike = [entry for entry in document["datasets"] if dataset.has_fingerprint(entry["fingerprint"])]
    if not alike:
        names = ", ".join(entry["name"] for entry in document["datasets"])
        raise ValueError(
            f"it was made for other data ({names}) than {dataset.source}, or the dataset has changed since"
        )
    named = alike if len(alike) == 1 else [entry for entry in alike if entry["name"] == _name(dataset)]
    if len(named) != 1:
        raise ValueError(f"{len(alike)} of its datasets could be {dataset.source}; analyse that one by itself")
    return named[0]["episodes"]


def _name(dataset: Dataset) -> str:
    return dataset.source.rpartition("/")[2]


def _published(document: dict[str, Any], dataset: Dataset) -> dict[Any, Any]:
    # Some copies of DROID have underscores where the original ids have colons.
    by_id = {
        match[1].replace(":", "_"): ranges
        for key, ranges in document.items()
        if (match := _PUBLISHED_KEY.fullmatch(key))
    }
    if not by_id:
        raise ValueError("it is neither a keep.json nor DROID's published keep-ranges")
    if dataset.episodes.ids is None:
        raise ValueError(f"it is keyed by episode_id, which {dataset.source} lacks")
    ids = zip(dataset.episodes.index.tolist(), (each.replace(":", "_") for each in dataset.episodes.ids), strict=True)
    if not (episodes := {index: by_id[name] for index, name in ids if name in by_id}):
        raise ValueError(f"it names no episode of {dataset.source}")
    return episodes
