"""One camera of one source on its way into a copy: packet for packet where possible, else encoded again."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import mmap
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from droid_data.dataset import Dataset
from droid_data.depth import UNITS_PER_METRE
from droid_data.episode import Episode
from droid_data.errors import CorruptDataError
from droid_data.info import Feature, parse_feature
from droid_data.metadata import read_episode_columns
from droid_data.statistics import Statistics
from droid_data.stores import Store
from droid_data.stores.folder import FolderStore
from droid_data.video import Fit
from droid_data.writer.cameras import describe_camera
from droid_data.writer.encoders import VideoEncoder, encoder_from_info
from droid_data.writer.metadata import restore_statistics
from droid_data.writer.packets import CODECS, PacketRun, cut_run, whole_run
from droid_data.writer.pixels import PixelSampler, pixels_per_frame
from droid_data.writer.sink import encode_video
from droid_data.writer.stills import encode_still

_DECODED_BYTES = 32 << 20
_FRAMES_SAMPLED = 8
_POPULATE_READ = 22  # MADV_POPULATE_READ, which Python does not name
_CODEC_SETTINGS = ("video.crf", "video.preset", "video.extra_options", "video.pix_fmt")
_QUALITY_LIKE_AV1 = {codec: {"video.crf": 21} for codec in ("h264", "hevc")}  # their 30 is far coarser than its 30


@dataclasses.dataclass(frozen=True)
class CameraTarget:
    camera: Feature
    """As the copy declares it."""
    encoder: VideoEncoder | None
    """None for images embedded in rows."""
    fit: Fit
    always_encode: bool


@dataclasses.dataclass(frozen=True)
class CopiedCamera:
    content: PacketRun | list[bytes]
    statistics: Statistics
    encoded: bool


def choose_target(
    key: str, entry: dict[str, Any], source: Dataset, row: int, given: VideoEncoder | None, fit: Fit
) -> CameraTarget:
    """Chooses a camera's encoder, by default one like its source's, and records it in `entry` of info.json."""
    camera = parse_feature(key, entry)
    if camera.dtype != "video":
        return CameraTarget(camera, None, fit, always_encode=False)
    if given is not None and not camera.is_depth:
        encoder, encoding = given, given.to_info()
    else:
        codec = source.videos.index(source.episodes.video(row, key).path).track.codec  # info.json can be wrong
        if codec not in CODECS or codec != camera.info.get("video.codec", codec):
            entry["info"] = {name: value for name, value in camera.info.items() if name not in _CODEC_SETTINGS}
        settings = entry["info"] | {"video.codec": codec if codec in CODECS else None}
        encoder = encoder_from_info(_QUALITY_LIKE_AV1.get(codec, {}) | settings, depth=camera.is_depth)
        encoding = {"video.codec": encoder.format, "video.pix_fmt": encoder.pix_fmt}
    describe_camera(entry, encoding, source.fps)
    single = dataclasses.replace(encoder, threads=encoder.threads or 1)  # episodes are encoded side by side
    return CameraTarget(parse_feature(key, entry), single, fit, always_encode=encoder is given)


class CameraCopier:
    """It may be called from several threads."""

    def __init__(self, dataset: Dataset, rows: np.ndarray, targets: list[CameraTarget]) -> None:
        self._dataset, self._rows = dataset, set(rows.tolist())
        prefixes = tuple(f"stats/{target.camera.name}/" for target in targets)
        self._stored: dict[str, dict[str, Any]] = {target.camera.name: {} for target in targets}
        if targets:
            table = read_episode_columns(dataset.store, dataset.info, lambda name: name.startswith(prefixes))
            for name in table.column_names:
                if name.startswith(prefixes):
                    _, key, statistic = name.split("/", 2)
                    self._stored[key][statistic] = table[name]

    def copy(self, episode: Episode, target: CameraTarget) -> CopiedCamera:
        key = target.camera.name
        if self._dataset.features[key].shape == target.camera.shape:
            if target.encoder is None:
                return CopiedCamera(episode.stored(key).tolist(), self._statistics(episode, target), False)
            if not target.always_encode and (run := self._cut(episode, target.camera, target.encoder)):
                return CopiedCamera(run, self._statistics(episode, target), False)
        pixels = PixelSampler(target.camera)
        images = self._images(episode, np.arange(len(episode)), target, pixels)
        if target.encoder is None:
            return CopiedCamera([encode_still(image) for image in images], pixels.statistics(), True)
        video = encode_video(images, target.encoder, target.camera, self._dataset.fps)
        return CopiedCamera(whole_run(video, self._dataset.fps), pixels.statistics(), True)

    def _cut(self, episode: Episode, camera: Feature, encoder: VideoEncoder) -> PacketRun | None:
        dataset, span = self._dataset, self._dataset.episodes.video(episode.row, camera.name)
        index = dataset.videos.index(span.path)
        if (index.track.codec, index.track.height, index.track.width) != (encoder.format, *camera.shape[:2]):
            return None
        try:
            wanted = index.packets(span, np.arange(len(episode)))
        except ValueError as error:
            raise CorruptDataError(f"episode {episode.index}: {dataset.store.locate(span.path)}: {error}") from error
        run = cut_run(index, wanted, functools.partial(_read_range, dataset.store, span.path))
        if run is None:
            return None
        # Decoding may need some frames of a neighbour, but none may come from an episode that was left out.
        for step, margin in ((-1, run.episode.start), (1, len(run.sizes) - run.episode.stop)):
            if margin > self._selected_frames_beside(episode.row, camera.name, step):
                return None
        return run

    def _selected_frames_beside(self, row: int, camera: str, step: int) -> int:
        table = self._dataset.episodes
        if row + step not in self._rows:
            return 0
        earlier, later = (table.video(each, camera) for each in sorted((row, row + step)))
        adjacent = earlier.path == later.path and earlier.next_start == later.start
        return int(table.length[row + step]) if adjacent else 0

    def _statistics(self, episode: Episode, target: CameraTarget) -> Statistics:
        """Decoding every frame would undo the gain, so these are the source's own, or else those of a few frames."""
        summary = {name: column[episode.row].as_py() for name, column in self._stored[target.camera.name].items()}
        stored = restore_statistics(target.camera, summary, len(episode))
        # Writers that squared bytes as bytes left a deviation of zero.
        if stored and np.isfinite(stored.mean).all() and ((stored.std > 0) == (stored.max > stored.min)).all():
            return stored
        pixels = PixelSampler(target.camera)
        positions = np.unique(((np.arange(_FRAMES_SAMPLED) + 0.5) * len(episode) / _FRAMES_SAMPLED).astype(int))
        for _ in self._images(episode, positions, target, pixels):
            pass
        return Statistics.from_summary(pixels.statistics().summary(), len(episode) * pixels_per_frame(target.camera))

    def _images(
        self, episode: Episode, positions: np.ndarray, target: CameraTarget, pixels: PixelSampler
    ) -> Iterator[np.ndarray]:
        """As the copy stores them. Each is also shown to `pixels`."""
        camera, step = target.camera, max(_DECODED_BYTES // target.camera.size, 1)
        unit = camera.info.get("depth_unit") or "m"
        for start in range(0, len(positions), step):
            size = (camera.shape[0], camera.shape[1])
            for image in episode.frames(camera.name, positions[start : start + step], size, target.fit):
                in_unit = image * UNITS_PER_METRE[unit] if camera.is_depth else image
                pixels.add(in_unit)
                whole_millimetres = camera.is_depth and unit == "mm" and target.encoder is None
                yield np.rint(in_unit).astype(np.uint16) if whole_millimetres else image


def _read_range(store: Store, path: str, start: int, stop: int) -> bytes | memoryview:
    """A local file is mapped, so that its bytes are moved once, from the page cache to the copy."""
    if not isinstance(store, FolderStore) or store.size(path) < stop:
        return store.read(path, start, stop)
    slack = start % mmap.ALLOCATIONGRANULARITY
    with (store.root / path).open("rb") as file:
        mapped = mmap.mmap(file.fileno(), stop - start + slack, access=mmap.ACCESS_READ, offset=start - slack)
    if sys.platform == "linux":
        with contextlib.suppress(OSError):  # before Linux 5.14 the pages are faulted in one by one
            mapped.madvise(_POPULATE_READ)
    return memoryview(mapped)[slack:]
