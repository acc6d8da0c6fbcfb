"""An episode's frames from its video, in two steps so that fetching and decoding can run on different threads."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from operator import attrgetter
from typing import Literal

import av
import numpy as np

from droid_data.episode_table import EpisodeTable
from droid_data.errors import CorruptDataError, DataError, MissingFileError, UnknownKeyError
from droid_data.info import Info
from droid_data.memo import Memo
from droid_data.stores import Store
from droid_data.video import decode, embedded, ffmpeg_program, mp4
from droid_data.video.clip import Clip
from droid_data.video.index import Segment, VideoIndex
from droid_data.video.scaling import Scaling
from droid_data.workers import parallel_map

Backend = Literal["pyav", "ffmpeg"]
INDEX_BYTES = 256 * 2**20


@contextmanager
def _naming(where: str) -> Iterator[None]:
    try:
        yield
    except DataError:
        raise
    except (ValueError, av.FFmpegError) as error:
        raise CorruptDataError(f"{where} cannot be read: {getattr(error, 'strerror', None) or error}") from error


class VideoReader:
    def __init__(self, store: Store, info: Info, table: EpisodeTable, backend: Backend = "pyav") -> None:
        if backend not in ("pyav", "ffmpeg"):
            raise UnknownKeyError(f"unknown video backend {backend!r}", ("pyav", "ffmpeg"))
        if backend == "ffmpeg":
            ffmpeg_program.find_program()
        self._store, self._info, self._table, self._backend = store, info, table, backend
        self.indexes: Memo[VideoIndex] = Memo(INDEX_BYTES, attrgetter("nbytes"))

    def index(self, path: str) -> VideoIndex:
        with _naming(self._store.locate(path)):
            return self.indexes.get(path, lambda: VideoIndex(mp4.parse_track(self._movie_box(path)), self._info.fps))

    def keyframe_interval(self, camera: str) -> float:
        """Frames from one keyframe to the next, as declared or in the camera's first video; 1 if that is unknown."""
        feature = self._info.features[camera]
        if isinstance(declared := feature.info.get("video.g"), int):
            return declared
        if feature.dtype == "video" and len(self._table):
            # A damaged file is reported when its frames are asked for.
            with suppress(CorruptDataError, MissingFileError):
                track = self.index(self._table.video(0, camera).path).track
                return len(track.sizes) / max(len(track.keyframes), 1)
        return 1

    def _movie_box(self, path: str) -> bytes:
        def fetch() -> bytes:
            return mp4.fetch_movie_box(lambda start, stop: self._store.read_some(path, start, stop))

        return self._store.remember(f"moov:{path}", fetch, bulk=True)

    def fetch(self, row: int, camera: str, positions: np.ndarray) -> Clip:
        """The packets that these frames need: one range request for each stretch of the video."""
        span, episode = self._table.video(row, camera), f"episode {self._table.index[row]}"
        where = self._store.locate(span.path)
        try:
            with _naming(where):
                index = self.index(span.path)
                wanted = index.packets(span, positions)
                segments = index.segments(wanted)
            packets = parallel_map(
                lambda each: self.read_packets(span.path, index, each), segments, self._store.connections
            )
        except DataError as error:
            raise type(error)(f"{episode}: {error}") from error
        fetched = dict(zip(segments, packets, strict=True))
        return Clip(self._info.features[camera], span.path, f"{episode}: {where}", index, wanted, fetched)

    def read_packets(self, path: str, index: VideoIndex, segment: Segment) -> list[memoryview]:
        starts = index.track.offsets[segment.first : segment.stop].astype(np.int64)
        stops = starts + index.track.sizes[segment.first : segment.stop]
        base = int(starts.min())
        data = memoryview(self._store.read(path, base, int(stops.max())))
        return [data[start:stop] for start, stop in zip((starts - base).tolist(), (stops - base).tolist(), strict=True)]

    def decode(self, clip: Clip, scaling: Scaling) -> np.ndarray:
        """(frames, height, width, 3) uint8 RGB, or (frames, height, width, 1) float32 metres for depth."""
        result = scaling.blank(len(clip.wanted), clip.camera)
        with _naming(clip.where):
            if self._backend == "ffmpeg":
                ffmpeg_program.decode_clip(clip, self._movie_box(clip.path), scaling, result)
            else:
                decode.decode_clip(clip, scaling, result)
        return result

    def decode_embedded(self, row: int, camera: str, images: np.ndarray, scaling: Scaling) -> np.ndarray:
        """The same for a camera whose images are stored in the rows."""
        feature = self._info.features[camera]
        result = scaling.blank(len(images), feature)
        with _naming(f"episode {self._table.index[row]}: {camera} of {self._store.locate(self._table.data_path(row))}"):
            embedded.decode_images(images.tolist(), feature, scaling, result)
        return result
