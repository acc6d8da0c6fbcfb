"""The windows of a stream, checked against its datasets."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from droid_data.dataset import Dataset
from droid_data.errors import UnknownKeyError, UsageError
from droid_data.info import BOOKKEEPING, Feature
from droid_data.rows import DERIVED
from droid_data.stream.options import StreamOptions
from droid_data.video import Scaling

_OBJECT_BYTES = 100  # a guess at a short string


@dataclass(frozen=True, eq=False)
class Window:
    key: str
    offsets: np.ndarray
    feature: Feature
    cameras: tuple[str, ...] = ()
    """The cameras that it draws from; empty for a feature of the rows."""

    def positions(self, frames: np.ndarray, lengths: np.ndarray | int) -> tuple[np.ndarray, np.ndarray]:
        """The frames that each sample shows, held at its episode's ends, and where that was needed."""
        wanted = frames[:, None] + self.offsets
        held = np.minimum(np.maximum(wanted, 0), np.reshape(lengths, (-1, 1)) - 1)
        return held, held != wanted


@dataclass(frozen=True)
class Windows:
    rows: tuple[Window, ...]
    images: tuple[Window, ...]
    scaling: Scaling

    def frame_bytes(self, window: Window) -> int:
        if window.cameras:
            return self.scaling.blank(1, window.feature).nbytes
        return (
            window.feature.size * np.dtype(window.feature.dtype).itemsize
            if window.feature.is_numeric
            else _OBJECT_BYTES
        )

    def columns(self, dataset: Dataset) -> list[str]:
        """What must be read from data files: row features, and cameras whose images are embedded."""
        cameras = (camera for window in self.images for camera in window.cameras)
        return [window.key for window in self.rows] + [
            each for each in cameras if dataset.features[each].dtype == "image"
        ]


def check_windows(asked: Mapping[str, Iterable[int]], datasets: Sequence[Dataset], options: StreamOptions) -> Windows:
    groups = options.camera_groups or {}
    windows = []
    for key, given in asked.items():
        offsets = np.array(list(given) if isinstance(given, Iterable) else [])
        if offsets.ndim != 1 or not len(offsets) or offsets.dtype.kind not in "iu":
            raise UsageError(f"the window of {key} must be a list of whole frame offsets, such as [0] or range(8)")
        names = tuple(groups.get(key, [key]))
        features = [_feature(dataset, name, key in groups) for dataset in datasets for name in names]
        if not features:
            raise UsageError(f"the camera group {key} is empty")
        if len({_form(feature, options) for feature in features}) > 1:
            forms = ", ".join(sorted({f"{feature.dtype} {feature.shape}" for feature in features}))
            remedy = "; give an image_size" if features[0].is_camera and not options.image_size else ""
            raise UsageError(f"{key} comes in forms that do not fit in one batch: {forms}{remedy}")
        windows.append(Window(key, offsets.astype(np.int64), features[0], names if features[0].is_camera else ()))
    return Windows(
        tuple(window for window in windows if not window.cameras),
        tuple(window for window in windows if window.cameras),
        Scaling(options.image_size, options.fit),
    )


def _feature(dataset: Dataset, name: str, must_be_camera: bool) -> Feature:
    if must_be_camera and name not in dataset.cameras:
        raise UnknownKeyError(f"{dataset.source} has no camera {name!r}", dataset.cameras)
    if name in dataset.features:
        return dataset.features[name]
    if name in DERIVED:
        return Feature(name, BOOKKEEPING[name], (1,))
    raise UnknownKeyError(f"{dataset.source} has no feature {name!r}", dataset.features)


def _form(feature: Feature, options: StreamOptions) -> object:
    if feature.is_camera:
        return feature.is_depth, None if options.image_size else feature.shape[:2]
    return feature.is_numeric and np.dtype(feature.dtype).kind, feature.shape
