"""lerobot's encoder settings, translated for the writer."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from droid_data.depth import DepthScale
from droid_data.writer import DepthEncoder, VideoEncoder

_SOFTWARE_AV1 = "libsvtav1"


@dataclass
class VideoEncoderConfig:
    vcodec: str = _SOFTWARE_AV1
    pix_fmt: str = "yuv420p"
    g: int | None = 2
    """Frames from one keyframe to the next."""
    crf: float | None = 30
    preset: int | str | None = None
    fast_decode: int = 0
    video_backend: str = "pyav"
    extra_options: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.resolve_vcodec()
        self.validate()
        self.preset = to_encoder(self).to_info()["video.preset"]

    def resolve_vcodec(self) -> None:
        if self.vcodec in ("auto", "av1"):
            self.vcodec = _SOFTWARE_AV1

    def validate(self) -> None:
        to_encoder(self)

    def get_codec_options(self, encoder_threads: int | None = None, as_strings: bool = False) -> dict[str, Any]:
        options = to_encoder(self, encoder_threads).ffmpeg_options()
        return {name: int(text) if text.isdecimal() and not as_strings else text for name, text in options.items()}

    @classmethod
    def from_video_info(cls, video_info: Mapping[str, Any] | None) -> Self:
        """The settings that a feature's `info` block records."""
        keys = {each.name: f"video.{each.name}" for each in dataclasses.fields(cls)} | {"vcodec": "video.codec"}
        info = video_info or {}
        return cls(**{name: info[key] for name, key in keys.items() if info.get(key) is not None})


@dataclass
class RGBEncoderConfig(VideoEncoderConfig):
    """For colour cameras."""


@dataclass
class DepthEncoderConfig(VideoEncoderConfig):
    """For depth cameras. Lengths are in metres."""

    vcodec: str = DepthEncoder.codec
    pix_fmt: str = DepthEncoder.pix_fmt
    extra_options: dict[str, Any] = field(default_factory=lambda: dict(DepthEncoder().options))
    depth_min: float = DepthScale.depth_min
    depth_max: float = DepthScale.depth_max
    shift: float = DepthScale.shift
    use_log: bool = DepthScale.use_log


def to_encoder(config: Any, threads: int | None = None) -> Any:
    """The writer's encoder for one of these configs or of lerobot's own; None for None."""
    if config is None:
        return None
    settings = {"codec": config.vcodec, "pix_fmt": config.pix_fmt, "gop": config.g, "quality": config.crf}
    settings |= {"preset": config.preset, "fast_decode": config.fast_decode, "options": config.extra_options}
    if not hasattr(config, "depth_min"):
        return VideoEncoder(**settings, threads=threads)
    scale = DepthScale(config.depth_min, config.depth_max, config.shift, config.use_log)
    return DepthEncoder(**settings, threads=threads, scale=scale)
