"""Which packets of a video hold which frames. Frames are whole numbers; no float comparison picks one."""

import math
from dataclasses import dataclass

import numpy as np

from droid_data.episode_table import VideoSpan
from droid_data.video.mp4 import Track

_SAME_RATE = 0.002  # 29.97 frames a second, declared as 30
_BRIDGED_PACKETS = 2  # decoding this many unwanted frames is cheaper than another request
_MAX_FRAMES_PER_PACKET = 1000


@dataclass(frozen=True)
class Segment:
    """Packets `first` to `stop`, in decode order, starting at a keyframe."""

    first: int
    stop: int


class VideoIndex:
    def __init__(self, track: Track, fps: float) -> None:
        self.track = track
        self.rate = _rate(track, fps)
        exact = track.ticks * (self.rate / track.timescale)
        numbers = np.rint(exact).astype(np.int64)
        if numbers.max() > _MAX_FRAMES_PER_PACKET * len(numbers):
            raise ValueError("its timestamps are damaged")
        # In a video faster than the dataset, several packets round to one frame: the nearest is written last.
        order = np.argsort(-np.abs(exact - numbers), kind="stable")
        order = order[numbers[order] >= 0]
        self.packet_of_frame = np.full(max(numbers.max() + 1, 0), -1, np.int32)
        """-1 where the video has no such frame."""
        self.packet_of_frame[numbers[order]] = order

    @property
    def nbytes(self) -> int:
        track = self.track
        return sum(
            each.nbytes for each in (self.packet_of_frame, track.ticks, track.offsets, track.sizes, track.keyframes)
        )

    def frames_of(self, span: VideoSpan) -> range:
        """The frames of the video that may belong to an episode."""
        limits = [len(self.packet_of_frame)]
        limits += [round(span.end * self.rate) + 1] if math.isfinite(span.end) else []
        limits += [round(span.next_start * self.rate)] if math.isfinite(span.next_start) else []
        return range(round(span.start * self.rate), min(limits))

    def packets(self, span: VideoSpan, positions: np.ndarray) -> np.ndarray:
        """The packet that shows each position of an episode. A frame that is absent is a ValueError."""
        own = self.frames_of(span)
        frames = own.start + positions
        packets = np.full(len(frames), -1)
        inside = (frames >= 0) & (frames < own.stop)
        packets[inside] = self.packet_of_frame[frames[inside]]
        for absent in positions[packets < 0][:1]:
            raise ValueError(f"it has no picture for frame {absent}, at {(own.start + absent) / self.rate:.3f} s")
        return packets

    def segments(self, packets: np.ndarray) -> list[Segment]:
        """What must be decoded to get these packets' frames."""
        track = self.track
        # As the same type, or NumPy would convert the whole table for each search.
        groups = np.searchsorted(track.keyframes, packets.astype(track.keyframes.dtype), "right") - 1
        # In an open GOP, a frame shown before its keyframe leans on the group before.
        groups -= track.ticks[packets] < track.ticks[track.keyframes[groups]] if len(track.keyframes) else 0
        if groups.min() < 0:
            raise ValueError("it does not start with a keyframe")
        joined: list[list[int]] = []
        for first, packet in sorted(zip(track.keyframes[groups].tolist(), packets.tolist(), strict=True)):
            if joined and first <= joined[-1][1] + _BRIDGED_PACKETS:
                joined[-1][1] = max(joined[-1][1], packet + 1)
            else:
                joined.append([first, packet + 1])
        return [Segment(*each) for each in joined]


def _rate(track: Track, fps: float) -> float:
    """The dataset's rate, or the video's own where that is steady and nearly the same."""
    steps = np.diff(np.sort(track.ticks))
    if len(steps) == 0 or steps.max() - steps.min() > min(1, steps.min() - 2):
        return fps
    measured, span_error = track.timescale / steps.mean(), 1 / steps.sum()
    return float(measured) if span_error < abs(measured / fps - 1) < _SAME_RATE else fps
