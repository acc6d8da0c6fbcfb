"""Video files against the metadata, with no picture decoded."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator

import numpy as np
from droid_data import Dataset
from droid_data.commands.text import plural
from droid_data.episode_table import VideoSpan
from droid_data.errors import AccessError, DataError
from droid_data.workers import parallel_map

from droid_analytics.findings import Finding, Severity

_CODEC_NAMES = {"libsvtav1": "av1", "libaom-av1": "av1", "libdav1d": "av1", "libx264": "h264", "avc1": "h264"}
_CODEC_NAMES |= {"libx265": "hevc", "h265": "hevc", "mp4v": "mpeg4"}


def check_videos(dataset: Dataset, rows: np.ndarray, present: Collection[str], *, headers: bool) -> Iterator[Finding]:
    """Every episode's file exists and its span fits its rows; with `headers`, so do the file's own frames."""
    for camera in (each for each in dataset.cameras if dataset.features[each].dtype == "video"):
        files: dict[str, list[tuple[int, VideoSpan]]] = defaultdict(list)
        for row in rows[dataset.episodes.length[rows] > 0].tolist():
            try:
                span = dataset.episodes.video(row, camera)
            except DataError as error:
                yield _finding(dataset, "error", "episode_table", str(error), row, camera)
                continue
            if span.path not in present:
                yield _finding(dataset, "error", "missing_file", f"{span.path} is missing", row, camera)
            elif headers:
                files[span.path].append((row, span))
            elif math.isfinite(span.end):
                # The end may name the last frame or the one after it.
                held = round((span.end - span.start) * dataset.fps)
                yield from _check_count(dataset, row, camera, held + (held < dataset.episodes.length[row]))

        def look(spans: list[tuple[int, VideoSpan]], camera: str = camera) -> list[Finding]:
            return list(_check_file(dataset, camera, spans))

        found = parallel_map(look, files.values(), dataset.store.connections)
        yield from dict.fromkeys(finding for findings in found for finding in findings)


def _check_file(dataset: Dataset, camera: str, spans: list[tuple[int, VideoSpan]]) -> Iterator[Finding]:
    path, feature = spans[0][1].path, dataset.features[camera]
    try:
        index, size = dataset.videos.index(path), dataset.store.size(path)
    except AccessError:
        raise
    except DataError as error:
        reason = str(error).replace(f" in {dataset.source}", "")
        yield from (_finding(dataset, "error", "video_file", reason, row, camera) for row, _ in spans)
        return
    track, declared = index.track, str(feature.info.get("video.codec", "")).lower()
    if declared and _CODEC_NAMES.get(declared, declared) != track.codec:
        yield Finding(
            "warning", "video_format", f"{camera} is declared {declared} but is {track.codec}", feature=camera
        )
    if (track.height, track.width) != feature.shape[:2]:
        reason = f"{camera} is declared {feature.shape[1]}x{feature.shape[0]} but is {track.width}x{track.height}"
        yield Finding("error", "video_format", reason, feature=camera)
    rate = (len(track.ticks) - 1) * track.timescale / max(int(np.ptp(track.ticks)), 1)
    if len(track.ticks) > 10 and abs(rate / dataset.fps - 1) > 0.05:
        reason = f"{camera} runs at {rate:.0f} fps; the dataset declares {dataset.fps:g}"
        yield Finding("warning", "video_format", reason, feature=camera)
    usable = np.append(track.offsets.astype(np.int64) + track.sizes <= size, False)[index.packet_of_frame]
    for row, span in spans:
        own, length = index.frames_of(span), int(dataset.episodes.length[row])
        if len(absent := (~usable[max(own.start, 0) : own.stop][:length]).nonzero()[0]):
            reason = f"{path} is cut short or lacks {plural(len(absent), 'picture')}"
            frames = (int(absent[0]), int(absent[-1]) + 1)
            yield Finding("error", "video_frames", reason, int(dataset.episodes.index[row]), frames, camera)
        else:
            yield from _check_count(dataset, row, camera, len(own))


def _check_count(dataset: Dataset, row: int, camera: str, held: int) -> Iterator[Finding]:
    length = int(dataset.episodes.length[row])
    if length <= held <= length + 1:
        return
    reason = f"{camera} has {plural(held, 'picture')} for {plural(length, 'row')}"
    if held < length:
        yield _finding(dataset, "error", "video_frames", reason, row, camera, start=max(held, 0))
    else:
        yield _finding(dataset, "warning", "video_frames", f"{reason}, so they may be out of step", row, camera)


def _finding(
    dataset: Dataset, severity: Severity, check: str, reason: str, row: int, camera: str, start: int = 0
) -> Finding:
    table = dataset.episodes
    return Finding(severity, check, reason, int(table.index[row]), (start, int(table.length[row])), camera)
