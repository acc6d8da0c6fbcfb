"""From images to an MP4."""

from __future__ import annotations

import contextlib
import io
import os
import sys
from collections.abc import Iterable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import IO, Self, cast

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from droid_data.depth import encode_depth
from droid_data.errors import UsageError
from droid_data.info import Feature
from droid_data.video.scaling import ONE_THREAD, plane_pixels
from droid_data.writer.encoders import DepthEncoder, VideoEncoder

# At faster presets, PyAV 15's SVT-AV1 leaves blocks of the previous frame in small pictures. PyAV 18's does not.
_OLD_SVT, _SMALL_SIDE, _FASTEST_SOUND_PRESET = int(av.__version__.partition(".")[0]) < 18, 224, 9
_HEVC_DELAY = 2  # the most frames by which x265 decodes ahead of showing


def frame_rate(fps: float) -> Fraction:
    return Fraction(fps).limit_denominator(1001)


class VideoSink:
    """Encodes images, one after the other, into an MP4 that starts at time zero. Leaving a `with` block finishes it."""

    def __init__(self, file: IO[bytes], settings: VideoEncoder, size: tuple[int, int], fps: float) -> None:
        os.environ.setdefault("SVT_LOG", "1")  # else each new AV1 encoder prints twenty lines
        self.frames = 0
        self.packets = 0
        self._settings = settings
        self._reformatter = VideoReformatter()
        options = settings.ffmpeg_options()
        if settings.encoder == "libsvtav1" and _OLD_SVT and min(size) < _SMALL_SIDE:
            options["preset"] = str(min(int(options["preset"]), _FASTEST_SOUND_PRESET))
        self._container = av.open(file, "w", format="mp4")
        try:
            stream = self._container.add_stream(settings.encoder, frame_rate(fps), options=options)
            self._stream = cast(av.VideoStream, stream)
            self._stream.height, self._stream.width = size
            self._stream.pix_fmt = settings.pix_fmt
            self._stream.codec_context.thread_count = settings.threads or 0
            with _ordinary_priority():
                self._container.start_encoding()
        except (av.FFmpegError, ValueError) as error:
            self._container.close()
            raise UsageError(
                f"{settings.encoder} cannot encode {size[0]}x{size[1]} (height x width) {settings.pix_fmt} at quality "
                f"{settings.quality}, preset {settings.preset}: check these; yuv420p needs an even height and width"
            ) from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.finish()

    def add(self, image: np.ndarray) -> None:
        """Take (height, width, 3) uint8 RGB, or (height, width, 1) depth."""
        if isinstance(self._settings, DepthEncoder):
            codes = encode_depth(image[..., 0], self._settings.scale.to_info())
            frame = av.VideoFrame(codes.shape[1], codes.shape[0], "gray12le")
            plane_pixels(frame, "<u2")[..., 0] = codes
        else:
            frame = av.VideoFrame.from_numpy_buffer(image, format="rgb24")
            frame = self._reformatter.reformat(frame, format=self._settings.pix_fmt, **ONE_THREAD)
        frame.pts = self.frames
        self.frames += 1
        self._mux(self._stream.encode(frame))

    def finish(self) -> None:
        try:
            self._mux(self._stream.encode())
        finally:
            self._container.close()

    def _mux(self, packets: list[av.Packet]) -> None:
        for packet in packets:
            if self._settings.encoder == "libx265":  # its own are garbage in a video of one or two frames
                packet.dts = self.packets - _HEVC_DELAY
            self._container.mux(packet)
            self.packets += 1


def encode_video(images: Iterable[np.ndarray], settings: VideoEncoder, camera: Feature, fps: float) -> bytes:
    """A whole MP4, in memory."""
    with VideoSink(file := io.BytesIO(), settings, (camera.shape[0], camera.shape[1]), fps) as sink:
        for image in images:
            sink.add(image)
    return file.getvalue()


@contextlib.contextmanager
def _ordinary_priority() -> Iterator[None]:
    """SVT-AV1 gives the thread that opens it, and its own, top real-time priority where it may, as under root.

    They would starve the control loop, so that is undone.
    """
    if sys.platform != "linux":
        yield
        return
    tasks = Path("/proc/self/task")
    earlier, own = set(tasks.iterdir()), (os.sched_getscheduler(0), os.sched_getparam(0))
    try:
        yield
    finally:
        if (os.sched_getscheduler(0), os.sched_getparam(0)) != own:
            for thread in set(tasks.iterdir()) - earlier:
                with contextlib.suppress(ProcessLookupError):
                    if os.sched_getparam(int(thread.name)) == os.sched_getparam(0):
                        os.sched_setscheduler(int(thread.name), os.SCHED_OTHER, os.sched_param(0))
            os.sched_setscheduler(0, *own)
