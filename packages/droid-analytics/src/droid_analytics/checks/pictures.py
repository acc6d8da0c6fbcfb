"""Black, blank and frozen cameras, from a few keyframes of each episode."""

from collections.abc import Iterator

import numpy as np
from droid_data import Dataset, Episode
from droid_data.errors import AccessError, DataError

from droid_analytics.arrays import true_ranges
from droid_analytics.checks.duplicates import MIN_TRAVEL, sketch_positions
from droid_analytics.findings import Finding

_EVERY = 3
"""Every third frame of the arm's sketch is looked at: six in all."""
_SIZE = (36, 64)
_BLACK, _BLANK, _UNCHANGED = 12, 4, 12
"""In grey levels of 255. Two compressions of one picture differ by less than the last."""
_MIN_FROZEN_PICTURES = 3


def check_pictures(dataset: Dataset, row: int, camera: str, sketch: np.ndarray) -> Iterator[Finding]:
    """`sketch` is the arm's, as DuplicateCheck keeps it: a camera is frozen only if there was motion to see."""
    episode = Episode(dataset, row)
    try:
        positions = _keyframes_near(episode, camera, sketch_positions(len(episode))[::_EVERY])
        pictures = episode.frames(camera, positions, _SIZE).mean(axis=3, dtype=np.float32)
    except AccessError:
        raise
    except DataError as error:
        reason = str(error).replace(f" in {dataset.source}", "")
        yield Finding("error", "video_decode", reason, episode.index, (0, len(episode)), camera)
        return

    def finding(check: str, reason: str, first: int, last: int) -> Finding:
        stop = len(episode) if last == len(positions) - 1 else int(positions[last]) + 1
        return Finding("warning", check, reason, episode.index, (int(positions[first]) if first else 0, stop), camera)

    darkest, brightest = np.percentile(pictures, [0.5, 99.5], axis=(1, 2))
    black = brightest < _BLACK
    for check, shade, bad in (
        ("black_camera", "black", black),
        ("blank_camera", "one flat colour", brightest - darkest < _BLANK),
    ):
        if len(found := bad.nonzero()[0]):
            yield finding(
                check, f"{camera} is {shade} in {len(found)} of {len(bad)} pictures looked at", found[0], found[-1]
            )
            return
    unchanged = np.abs(np.diff(pictures, axis=0)).max(axis=(1, 2)) < _UNCHANGED
    for first, last in true_ranges(unchanged, _MIN_FROZEN_PICTURES - 1):
        # Not from the very first reading, which some recorders carry over from the episode before.
        travel = np.ptp(sketch[max(first * _EVERY, 1) : last * _EVERY + 1], axis=0).max()
        whole = last - first == len(unchanged)
        # An arm may leave an exterior view for a while, so part of an episode needs far more motion to count.
        if (whole and np.isnan(travel) and len(episode) > dataset.fps) or travel > MIN_TRAVEL * (2 if whole else 10):
            yield finding("frozen_camera", f"{camera} shows the same picture while the arm moves", first, last)


def _keyframes_near(episode: Episode, camera: str, positions: np.ndarray) -> np.ndarray:
    """Each position moved to a keyframe, which decodes alone, if one is close."""
    dataset = episode.dataset
    if dataset.features[camera].dtype != "video":
        return positions
    span = dataset.episodes.video(episode.row, camera)
    index = dataset.videos.index(span.path)
    start = max(index.frames_of(span).start, 0)
    keyframes = np.isin(index.packet_of_frame[start : start + len(episode)], index.track.keyframes).nonzero()[0]
    if not len(keyframes):
        return positions
    nearest = keyframes[np.abs(keyframes[:, None] - positions).argmin(axis=0)]
    return np.where(np.abs(nearest - positions) <= len(episode) / 20, nearest, positions)
