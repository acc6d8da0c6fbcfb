"""Choosing each camera's encoder, and describing it in info.json."""

from __future__ import annotations

import dataclasses
import io
from collections.abc import Mapping
from typing import Any

from droid_data.depth import DepthScale
from droid_data.errors import UsageError
from droid_data.info import Feature, parse_feature
from droid_data.workers import usable_cores
from droid_data.writer.encoders import DepthEncoder, VideoEncoder, encoder_from_info
from droid_data.writer.sink import VideoSink

_PIXELS_PER_THREAD = 50_000  # with fewer, a further thread costs more than it gains


def describe_camera(entry: dict[str, Any], encoding: Mapping[str, Any], fps: float) -> None:
    """Fill in the `info` block of a video feature's entry of info.json."""
    camera = parse_feature("", entry)
    height, width, channels = camera.shape
    shown = {"video.height": height, "video.width": width, "video.channels": channels, "video.fps": fps}
    info = {**camera.info, **encoding, **shown, "has_audio": False, "is_depth_map": camera.is_depth}
    entry["info"] = {name: value for name, value in info.items() if name != "video.is_depth_map"}
    entry.pop("video_info", None)


def choose_encoders(
    info: dict[str, Any], colour: VideoEncoder | None, depth: DepthEncoder | None
) -> dict[str, VideoEncoder]:
    """An encoder that is known to work for each video feature. Where none is given, the dataset's own is kept."""
    if isinstance(colour, DepthEncoder) or not isinstance(depth, DepthEncoder | None):
        raise UsageError("encoder takes a VideoEncoder, and depth_encoder a DepthEncoder")
    encoders, cameras = {}, sum(entry["dtype"] == "video" for entry in info["features"].values())
    for key, entry in info["features"].items():
        camera = parse_feature(key, entry)
        if camera.dtype == "video":
            encoder = (depth if camera.is_depth else colour) or encoder_from_info(camera.info, depth=camera.is_depth)
            threads = min(usable_cores() // cameras, camera.shape[0] * camera.shape[1] // _PIXELS_PER_THREAD)
            encoder = dataclasses.replace(encoder, threads=encoder.threads or max(threads, 1))
            VideoSink(io.BytesIO(), encoder, (camera.shape[0], camera.shape[1]), info["fps"]).finish()
            if info["total_episodes"]:
                _require_same_encoding(camera, encoder)
            else:
                describe_camera(entry, encoder.to_info(), info["fps"])
            encoders[key] = encoder
    return encoders


def _require_same_encoding(camera: Feature, encoder: VideoEncoder) -> None:
    for name, given in (("codec", encoder.format), ("pix_fmt", encoder.pix_fmt)):
        if (held := camera.info.get(f"video.{name}", given)) != given:
            raise UsageError(f"the {name} of {camera.name} is {held}, so it cannot be continued as {given}")
    if isinstance(encoder, DepthEncoder) and encoder.scale != (scale := DepthScale.from_info(camera.info)):
        raise UsageError(f"{camera.name} has {scale}, so it cannot be continued with {encoder.scale}")
