"""Video for replicas: a short clip, encoded once, whose packets are repeated to any length."""

import itertools
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np

from droid_bench.rows import BenchError

FPS, HEIGHT, WIDTH = 15, 360, 640


@dataclass(frozen=True)
class Encoding:
    """The defaults are LeRobot's, which Cosmos3-DROID was written with."""

    codec: str = "av1"
    gop: int = 2
    b_frames: int = 0


def generated_frames() -> Iterator[av.VideoFrame]:
    """A textured scene under a drifting camera, with a moving patch, as costly to store as DROID's footage."""
    rng = np.random.default_rng(0)
    height, width = 2 * HEIGHT, 2 * WIDTH
    scene = np.full((height, width, 3), 128.0)
    for grain, channels, contrast in ((80, 3, 22), (16, 1, 10), (5, 1, 3.5), (2, 1, 1)):
        scene += contrast * rng.normal(size=(height // grain, width // grain, channels)).repeat(grain, 0).repeat(
            grain, 1
        )
    pixels = scene.clip(0, 255).astype(np.uint8)
    for step in itertools.count():
        top, left = round(180 + 90 * np.sin(step / 50)), round(320 + 200 * np.sin(step / 70))
        image = pixels[top : top + HEIGHT, left : left + WIDTH].copy()
        row, column = round(120 + 100 * np.sin(step / 13)), round(240 + 220 * np.cos(step / 17))
        image[row : row + 120, column : column + 160] = pixels[:120, :160]
        yield av.VideoFrame.from_ndarray(image, format="rgb24")


def footage_frames(path: Path) -> Iterator[av.VideoFrame]:
    """A video's frames, over and over."""
    while True:
        with av.open(path) as container:
            yield from container.decode(video=0)


def check_footage(path: Path) -> None:
    try:
        with av.open(path) as container:
            next(container.decode(video=0))
    except (av.FFmpegError, IndexError, StopIteration) as error:
        raise BenchError(f"--footage needs a video, and {path} cannot be read as one: {error}") from error


def encode_clip(path: Path, frames: Iterator[av.VideoFrame], count: int, encoding: Encoding) -> None:
    os.environ.setdefault("SVT_LOG", "0")
    codec, options = "libsvtav1", {"crf": "30", "preset": "12"}
    if encoding.codec == "h264":
        codec, options = "libx264", {"crf": "18", "bf": str(encoding.b_frames), "sc_threshold": "0"}
    with av.open(path, "w", format="mp4") as container:
        stream = container.add_stream(codec, FPS, options | {"g": str(encoding.gop)}, width=WIDTH, height=HEIGHT)
        assert isinstance(stream, av.VideoStream)
        for number, frame in enumerate(itertools.islice(frames, count)):
            # A new frame, so that the source's picture types and time base do not steer the encoder.
            fresh = av.VideoFrame.from_ndarray(frame.reformat(WIDTH, HEIGHT, "yuv420p").to_ndarray(), format="yuv420p")
            fresh.pts = number
            container.mux(stream.encode(fresh))
        container.mux(stream.encode())


def repeat_clip(path: Path, clip: Path, frames: int) -> None:
    """With B-frames, `frames` must be a whole number of GOPs."""
    with av.open(clip) as source, av.open(path, "w", format="mp4", options={"movflags": "faststart"}) as sink:
        stream = sink.add_stream_from_template(source.streams.video[0], opaque=True)
        packets = [packet for packet in source.demux(video=0) if packet.size]
        for number in range(frames):
            laps, place = divmod(number, len(packets))
            old, new = packets[place], av.Packet(bytes(packets[place]))
            assert old.pts is not None and old.dts is not None and old.duration is not None
            shift = laps * len(packets) * old.duration
            new.pts, new.dts, new.duration = old.pts + shift, old.dts + shift, old.duration
            new.stream, new.time_base, new.is_keyframe = stream, old.time_base, old.is_keyframe
            sink.mux(new)
