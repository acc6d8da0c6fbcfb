"""Checking a dataset that is open, or a source that may not even open."""

from collections.abc import Iterable
from pathlib import Path

from droid_data import Dataset, Profile, find_roots, open_dataset
from droid_data.errors import CorruptDataError, MissingFileError, UsageError

from droid_analytics.checks.inspection import Inspection, Progress
from droid_analytics.findings import CheckReport, Finding
from droid_analytics.roles import MAX_DIMENSIONS


def check_dataset(
    dataset: Dataset, *, video: bool = False, episodes: Iterable[int] | None = None, progress: Progress | None = None
) -> CheckReport:
    """Whether a dataset is safe to train on. Pictures are looked at, and remote video touched, only with `video`."""
    numeric = {key: feature.size for key, feature in dataset.features.items() if feature.is_numeric}
    inspection = Inspection(dataset, [key for key in numeric if numeric[key] <= MAX_DIMENSIONS], episodes, progress)
    for _ in inspection:
        pass
    report = inspection.finish(video=video)
    report.skipped.extend(
        f"{key}, which has {size:,} numbers a frame" for key, size in numeric.items() if size > MAX_DIMENSIONS
    )
    return report


def check_source(
    source: str | Path,
    *,
    profile: Profile | Path | None = None,
    video: bool = False,
    sample: int | None = None,
    progress: Progress | None = None,
) -> CheckReport:
    """As `check_dataset`, but metadata too damaged to open is a finding and not an exception."""
    try:
        dataset = open_dataset(source, profile=profile)
    except (CorruptDataError, MissingFileError) as error:
        (root,) = find_roots(source)  # raises where there is no dataset at all
        return CheckReport(root, 0, 0, [Finding("error", "metadata", str(error))], ["everything but the metadata"])
    return check_dataset(dataset, video=video, episodes=sample_of(dataset, sample), progress=progress)


def sample_of(dataset: Dataset, count: int | None) -> list[int] | None:
    """`count` episodes spread over the labs; None stands for all."""
    if count is not None and count < 1:
        raise UsageError(f"a sample is 1 episode or more, not {count}")
    return None if count is None or count >= dataset.num_episodes else dataset.sample_episodes(count)
