"""Decoding a clip with PyAV."""

import threading
from collections.abc import Iterator
from typing import Any

import av
import numpy as np

from droid_data.depth import decode_depth
from droid_data.errors import DataError
from droid_data.video.clip import Clip
from droid_data.video.mp4 import Track
from droid_data.video.scaling import Scaling, paint_colour, paint_depth, plane_pixels
from droid_data.workers import check_cancelled

_DECODER_NAMES = {"av1": "libdav1d"}  # FFmpeg's own "av1" needs hardware
_KEPT_DECODERS = 4
_thread = threading.local()


def decode_clip(clip: Clip, scaling: Scaling, result: np.ndarray) -> None:
    """Fill `result`. Faults in the data are ValueError or FFmpegError."""
    track, targets = clip.index.track, clip.targets()
    for frame in _decode(clip):
        if (places := targets.pop(frame.pts, None)) is None:  # type: ignore[arg-type]
            continue
        if frame.is_corrupt:
            raise ValueError("a picture is damaged")
        area = scaling.picture_area(result[places[0]], frame.height, frame.width)
        if clip.camera.is_depth:
            paint_depth(decode_depth(plane_pixels(frame, "<u2"), clip.camera.info), area)
        else:
            paint_colour(frame, area, track.colour)
        if len(places) > 1:
            result[places[1:]] = result[places[0]]
    if targets:
        raise ValueError(f"{len(targets)} of its pictures do not decode")


def _decode(clip: Clip) -> Iterator[av.VideoFrame]:
    """Frames whose `pts` is their packet's number."""
    track = clip.index.track
    # A decoder is taken out while in use, so one that failed is never used again.
    decoders, key = _thread.__dict__.setdefault("decoders", {}), (track.codec, track.extradata)
    decoder = decoders.pop(key, None) or _open_decoder(track)
    for segment, packets in clip.packets.items():
        for number, data in enumerate(packets, segment.first):
            check_cancelled()
            packet = _packet(data)
            packet.pts = number
            yield from decoder.decode(packet)
        yield from decoder.decode(None)
        decoder.flush_buffers()
    if len(decoders) >= _KEPT_DECODERS:
        decoders.clear()
    decoders[key] = decoder


def _packet(data: Any) -> av.Packet:
    packet = av.Packet(len(data))  # a buffer of FFmpeg's own has the zero padding that decoders read into
    packet.update(data)
    return packet


def _open_decoder(track: Track) -> Any:
    try:
        decoder = av.CodecContext.create(_DECODER_NAMES.get(track.codec, track.codec), "r")
    except ValueError as error:
        raise DataError(f"this build of PyAV cannot decode {track.codec}; use video_backend='ffmpeg'") from error
    decoder.thread_count = 1
    decoder.extradata = track.extradata or None
    decoder.options = {"err_detect": "explode"}  # else damage is painted over from neighbouring frames
    return decoder
