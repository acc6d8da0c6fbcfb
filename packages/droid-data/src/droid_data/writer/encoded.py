"""Episodes that are encoded away from their dataset, as by worker processes, and then written in one go."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from droid_data.info import parse_feature
from droid_data.writer.bulk import bulk_writer
from droid_data.writer.cameras import choose_encoders
from droid_data.writer.encoders import VideoEncoder
from droid_data.writer.features import Declarations
from droid_data.writer.metadata import Metadata, new_info
from droid_data.writer.packets import whole_run
from droid_data.writer.pixels import PixelSampler
from droid_data.writer.rows import EpisodeValues
from droid_data.writer.sink import encode_video


@dataclass(frozen=True)
class EncodedEpisode:
    """It can be pickled."""

    values: EpisodeValues
    videos: dict[str, bytes]


@dataclass(frozen=True)
class Schema:
    """A dataset of numbers and colour video."""

    fps: float
    features: Declarations
    robot_type: str | None
    encoder: VideoEncoder

    def encode(self, frames: Sequence[Mapping[str, Any]]) -> EncodedEpisode:
        """Each frame holds `task`, and every feature as an array of the declared type and shape."""
        features = {key: parse_feature(key, entry) for key, entry in self.features.items()}
        videos, pixels = {}, {}
        for camera in (feature for feature in features.values() if feature.is_camera):
            images, sampler = [frame[camera.name] for frame in frames], PixelSampler(camera)
            for image in images:
                sampler.add(image)
            videos[camera.name] = encode_video(images, self.encoder, camera, self.fps)
            pixels[camera.name] = sampler.statistics()
        columns = {key: np.array([frame[key] for frame in frames]) for key in features if key not in videos}
        return EncodedEpisode(EpisodeValues.of([frame["task"] for frame in frames], columns, features, pixels), videos)

    @contextlib.contextmanager
    def new_dataset(self, root: Path) -> Iterator[Callable[[EncodedEpisode, Mapping[str, Any]], None]]:
        """Gives a function that adds an episode with its own entries of the episode table. All are written, or none."""
        info = new_info(self.fps, self.features, self.robot_type)
        choose_encoders(info, self.encoder, None)
        with bulk_writer(Metadata(root, info)) as writer:

            def add(episode: EncodedEpisode, columns: Mapping[str, Any]) -> None:
                runs = {key: whole_run(video, self.fps) for key, video in episode.videos.items()}
                writer.add_rows(episode.values, {**writer.add_videos(runs), **columns})

            yield add
