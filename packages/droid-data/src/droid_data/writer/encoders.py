"""Encoder settings for colour and depth cameras."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import av

from droid_data.depth import DepthScale
from droid_data.errors import UnknownKeyError, UsageError

_ENCODERS = {"av1": "libsvtav1", "h264": "libx264", "hevc": "libx265"}
_FORMATS = {"libaom-av1": "av1", **{encoder: codec for codec, encoder in _ENCODERS.items()}}
_QUALITY_OPTIONS = {"nvenc": "qp", "vaapi": "qp", "qsv": "global_quality"}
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


def _prepend(options: dict[str, str], name: str, parameters: str) -> None:
    options[name] = f"{parameters}:{options[name]}" if name in options else parameters
