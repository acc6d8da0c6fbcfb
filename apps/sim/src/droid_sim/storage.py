"""Episodes on their way to a LeRobot dataset, through the parts of droid-data's writer that a copy uses.

DatasetWriter syncs every episode to the disk, which costs more than simulating it. A simulated episode can be made
again, so here workers encode and the dataset is committed once.
"""

import contextlib
import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from droid_data.info import parse_feature
from droid_data.writer import Metadata, VideoEncoder, new_info
from droid_data.writer.cameras import choose_encoders
from droid_data.writer.encoders import VideoSink
from droid_data.writer.layout import Slot
from droid_data.writer.metadata import require_empty
from droid_data.writer.packets import whole_run
from droid_data.writer.rows import EpisodeValues, PixelSampler
from droid_data.writer.series import DataSeries, VideoSeries
from droid_data.writer.transaction import Transaction, lock, recover

from droid_sim.model import FPS

# An object is a few pixels wide, so colour keeps its full resolution.
_ENCODER = VideoEncoder("h264", quality=17, gop=8, preset="ultrafast", pix_fmt="yuv444p", threads=1)


@dataclass(frozen=True)
class EncodedEpisode:
    declarations: dict[str, dict[str, Any]]
    values: EpisodeValues
    videos: dict[str, bytes]


def encode(frames: list[dict[str, Any]]) -> EncodedEpisode:
    declarations = {
        key: {"dtype": "video" if value.dtype == np.uint8 else "float32", "shape": value.shape}
        for key, value in frames[0].items()
        if key != "task"
    }
    features = {key: parse_feature(key, entry) for key, entry in declarations.items()}
    videos, pixels = {}, {}
    for camera in (feature for feature in features.values() if feature.is_camera):
        file, sampler = io.BytesIO(), PixelSampler(camera)
        sink = VideoSink(file, _ENCODER, (camera.shape[0], camera.shape[1]), FPS)
        for frame in frames:
            sink.add(frame[camera.name])
            sampler.add(frame[camera.name])
        sink.finish()
        videos[camera.name], pixels[camera.name] = file.getvalue(), sampler.statistics()
    columns = {key: np.array([frame[key] for frame in frames]) for key in features if key not in videos}
    values = EpisodeValues.of([frame["task"] for frame in frames], columns, features, pixels)
    return EncodedEpisode(declarations, values, videos)


@contextlib.contextmanager
def new_dataset(root: Path, like: EncodedEpisode) -> Iterator[Callable[[EncodedEpisode, dict[str, Any]], None]]:
    """Gives a function that adds an episode with its own entries of the episode table. All are written, or none."""
    info = new_info(FPS, like.declarations, "panda")
    choose_encoders(info, _ENCODER, None)
    metadata = Metadata(root, info)
    with contextlib.ExitStack() as stack:
        stack.callback(lock(root).release)
        require_empty(root)
        recover(root)
        transaction = stack.enter_context(Transaction(root))
        data = DataSeries(transaction, metadata.limits, Slot())
        videos = {key: VideoSeries(transaction, metadata.limits, Slot(), f"videos/{key}", FPS) for key in like.videos}

        def add(episode: EncodedEpisode, columns: dict[str, Any]) -> None:
            values = episode.values
            places = data.append(metadata.number(values))
            for key, series in videos.items():
                places |= series.append(whole_run(episode.videos[key], FPS))
            metadata.add_episode(len(values.tasks), values.tasks, values.statistics, places | columns, transaction)

        yield add
        data.end_file()
        for series in videos.values():
            series.end_file()
        metadata.stage(transaction)
