"""An episode's encoded frames, cut from an MP4 so that they can go into another without being decoded."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from droid_data.video import mp4
from droid_data.video.index import VideoIndex

CODECS = ("av1", "h264", "hevc")


@dataclass(frozen=True)
class PacketRun:
    """Packets, in decoding order, that decode on their own to consecutive frames."""

    track: mp4.Track
    """The track they come from."""
    sizes: np.ndarray
    positions: np.ndarray
    """Where each packet's frame is shown, from 0."""
    keyframes: np.ndarray
    data: list[memoryview]
    """The packets' bytes, in pieces of any size."""
    episode: range
    """The positions that belong to the episode. Any others are there only to be decoded."""


def cut_run(index: VideoIndex, wanted: np.ndarray, read: Callable[[int, int], bytes | memoryview]) -> PacketRun | None:
    """The shortest run that holds `wanted`, the packets of consecutive frames; None if there is no such run."""
    track = index.track
    keyframes = track.keyframes[: np.searchsorted(track.keyframes, wanted.min(), "right")]
    if track.codec not in CODECS or not len(keyframes):
        return None
    first, stop, needed = int(keyframes[-1]), 0, int(wanted.max()) + 1
    while stop < needed:  # a frame that B-frames lean on brings those B-frames along, or there would be a gap
        stop = needed
        frames = np.rint(track.ticks[first:stop] * (index.rate / track.timescale)).astype(np.int64)
        needed = int(index.packet_of_frame[max(frames[0], 0) : frames.max() + 1].max()) + 1
    positions = frames - frames[0]
    if not np.array_equal(np.sort(positions), np.arange(stop - first)):
        return None
    sizes = track.sizes[first:stop].astype(np.int64)
    starts = track.offsets[first:stop].astype(np.int64)
    base = int(starts.min())
    span = memoryview(read(base, int((starts + sizes).max())))
    adjacent = np.array_equal(starts[1:], (starts + sizes)[:-1])
    data = [span] if adjacent else [span[at : at + size] for at, size in zip(starts - base, sizes, strict=True)]
    if not _resets_decoder(track, data[0][: sizes[0]]):
        return None
    start = int(positions[wanted[0] - first])
    flags = np.zeros(stop - first, bool)
    flags[track.keyframes[len(keyframes) - 1 : np.searchsorted(track.keyframes, stop)] - first] = True
    return PacketRun(track, sizes, positions, flags, data, range(start, start + len(wanted)))


def whole_run(video: bytes, fps: float) -> PacketRun:
    """All of a video that one of our encoders wrote."""
    track = mp4.parse_track(mp4.fetch_movie_box(lambda start, stop: (video[start:stop], len(video))))
    index = VideoIndex(track, fps)
    run = cut_run(index, index.packet_of_frame, lambda start, stop: memoryview(video)[start:stop])
    if run is None:
        raise ValueError("its frames are not evenly spaced from a keyframe")
    return run


def _resets_decoder(track: mp4.Track, packet: memoryview) -> bool:
    """An open GOP's keyframe counts on from the pictures before it, so only an IDR picture can follow a cut."""
    if track.codec == "av1":
        return True
    prefix = (track.extradata[4 if track.codec == "h264" else 21] & 3) + 1
    at = 0
    while at + prefix < len(packet):
        header = packet[at + prefix]
        if header & 0x1F == 5 if track.codec == "h264" else header >> 1 in (19, 20):
            return True
        at += prefix + int.from_bytes(packet[at : at + prefix])
    return False
