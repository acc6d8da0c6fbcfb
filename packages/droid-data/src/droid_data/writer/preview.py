"""Pictures as a video for people to watch."""

import itertools
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from droid_data.writer.encoders import VideoEncoder
from droid_data.writer.sink import VideoSink

_FOR_BROWSERS = VideoEncoder("h264", quality=23, gop=None, preset="veryfast")


def write_preview(path: Path, pictures: Iterable[np.ndarray], fps: float) -> None:
    """At least one picture, all (height, width, 3) uint8 RGB of one even size."""
    first = next(rest := iter(pictures))
    with path.open("wb") as file, VideoSink(file, _FOR_BROWSERS, (first.shape[0], first.shape[1]), fps) as sink:
        for picture in itertools.chain([first], rest):
            sink.add(picture)
