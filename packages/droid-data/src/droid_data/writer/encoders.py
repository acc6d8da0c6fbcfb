"""Encoder settings for colour and depth cameras."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import IO, Any, cast

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from droid_data.depth import DepthScale, encode_depth
from droid_data.errors import UnknownKeyError, UsageError
from droid_data.video.scaling import ONE_THREAD, plane_pixels

# At faster presets, PyAV 15's SVT-AV1 leaves blocks of the previous frame in small pictures. PyAV 18's does not.
_OLD_SVT, _SMALL_SIDE, _FASTEST_SOUND_PRESET = int(av.__version__.partition(".")[0]) < 18, 224, 9
_ENCODERS = {"av1": "libsvtav1", "h264": "libx264", "hevc": "libx265"}
_FORMATS = {"libaom-av1": "av1", **{encoder: codec for codec, encoder in _ENCODERS.items()}}
_QUALITY_OPTIONS = {"nvenc": "qp", "vaapi": "qp", "qsv": "global_quality"}
_HEVC_DELAY = 2  # the most frames by which x265 decodes ahead of showing
_AV1_PRESET = 12
_AV1_MAX_PARALLELISM = 6


@dataclass(frozen=True)
class VideoEncoder:
    """How a colour camera is compressed. The defaults are those of LeRobot datasets."""

    codec: str = "av1"
    """av1, h264, hevc, or the name of an FFmpeg encoder for one of them, such as h264_nvenc."""
    quality: float | None = 30
    """The constant rate factor: lower is better and larger."""
    gop: int | None = 2
    """Frames from one keyframe to the next: more is smaller, and slower to read at random."""
    preset: int | str | None = None
    pix_fmt: str = "yuv420p"
    fast_decode: int = 0
    threads: int | None = None
    """For each camera; by default the cameras share the cores."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """Further FFmpeg options."""

    def __post_init__(self) -> None:
        if self.format not in _ENCODERS or self.encoder not in av.codecs_available:
            raise UnknownKeyError(f"cannot encode {self.codec!r}", _ENCODERS)
        if self.gop is not None and self.gop < 1:
            raise UsageError(f"gop must be 1 or more, not {self.gop}")

    @property
    def encoder(self) -> str:
        return _ENCODERS.get(self.codec, self.codec)

    @property
    def format(self) -> str:
        """av1, h264 or hevc."""
        return _FORMATS.get(self.codec, self.codec.split("_")[0])

    def to_info(self) -> dict[str, Any]:
        """This encoder's part of a feature's `info` block."""
        return {
            "video.codec": self.format,
            "video.pix_fmt": self.pix_fmt,
            "video.g": self.gop,
            "video.crf": self.quality,
            "video.preset": self._preset(),
            "video.fast_decode": self.fast_decode,
            "video.video_backend": "pyav",
            "video.extra_options": dict(self.options),
        }

    def ffmpeg_options(self) -> dict[str, str]:
        quality = _QUALITY_OPTIONS.get(self.encoder.split("_")[-1], "crf")
        chosen = {"g": self.gop, quality: self.quality, "preset": self._preset()}
        options = {name: str(value) for name, value in self.options.items()}
        options |= {name: str(value) for name, value in chosen.items() if value is not None}
        if self.encoder == "libsvtav1":
            _prepend(
                options,
                "svtav1-params",
                f"fast-decode={self.fast_decode}:lp={min(self.threads or 0, _AV1_MAX_PARALLELISM)}",
            )
        elif self.fast_decode:
            options.setdefault("tune", "fastdecode")
        if self.encoder == "libx265":  # closed GOPs let a copy start at any keyframe
            _prepend(options, "x265-params", "log-level=error:open-gop=0:info=0")
        if self.pix_fmt.startswith("yuv") and not self.pix_fmt.startswith("yuvj"):
            options |= {"colorspace": "smpte170m", "color_range": "tv"}  # what the conversion from RGB produces
        return options

    def _preset(self) -> int | str | None:
        return _AV1_PRESET if self.preset is None and self.encoder == "libsvtav1" else self.preset


@dataclass(frozen=True)
class DepthEncoder(VideoEncoder):
    """How a depth camera is stored: by default as 12-bit codes, compressed without loss."""

    codec: str = "hevc"
    pix_fmt: str = "gray12le"
    options: Mapping[str, Any] = field(default_factory=lambda: {"x265-params": "lossless=1"})
    scale: DepthScale = field(default_factory=DepthScale)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.pix_fmt != "gray12le":
            raise UnknownKeyError(f"depth cannot be stored as {self.pix_fmt!r}", ["gray12le"])

    def to_info(self) -> dict[str, Any]:
        return super().to_info() | self.scale.to_info()


def encoder_from_info(info: Mapping[str, Any], *, depth: bool) -> VideoEncoder:
    """The encoder that a feature's `info` block describes, with defaults for what it leaves out."""
    names = {"codec": "codec", "pix_fmt": "pix_fmt", "g": "gop", "crf": "quality", "preset": "preset"}
    names |= {"fast_decode": "fast_decode", "extra_options": "options"}
    given = {ours: info[f"video.{key}"] for key, ours in names.items() if info.get(f"video.{key}") not in (None, {})}
    return DepthEncoder(**given, scale=DepthScale.from_info(info)) if depth else VideoEncoder(**given)


def frame_rate(fps: float) -> Fraction:
    return Fraction(fps).limit_denominator(1001)


class VideoSink:
    """Encodes images, one after the other, into an MP4 that starts at time zero."""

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


def _prepend(options: dict[str, str], name: str, parameters: str) -> None:
    options[name] = f"{parameters}:{options[name]}" if name in options else parameters
