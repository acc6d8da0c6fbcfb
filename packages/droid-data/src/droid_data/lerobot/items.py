"""What an item holds, and how NumPy values become lerobot's tensors. Both readers share it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.data import get_worker_info

from droid_data.dataset import Dataset
from droid_data.depth import UNITS_PER_METRE
from droid_data.errors import UnknownKeyError, UsageError
from droid_data.info import BOOKKEEPING, Feature
from droid_data.lerobot.handover import Parcel
from droid_data.video import Scaling

Item = dict[str, Any]
Transform = Callable[[torch.Tensor], torch.Tensor]
_ITEM_DTYPES = {"f": np.float32, "i": np.int64, "u": np.int64, "b": np.bool_}


def check_transform(transform: Transform | None) -> Transform | None:
    if transform is not None and not callable(transform):
        raise TypeError(f"image_transforms must be callable or None, not {type(transform).__name__}")
    return transform


def check_depth_unit(unit: str) -> str:
    if unit not in UNITS_PER_METRE:
        raise UnknownKeyError(f"unknown depth unit {unit!r}", UNITS_PER_METRE)
    return unit


def for_backend(dataset: Dataset, video_backend: str | None) -> Dataset:
    """PyAV stands in for each of lerobot's decoders."""
    known = ("pyav", "torchcodec", "video_reader", "ffmpeg")
    if video_backend is not None and video_backend not in known:
        raise UnknownKeyError(f"unknown video backend {video_backend!r}", known)
    return Dataset(dataset.store, video_backend="ffmpeg") if video_backend == "ffmpeg" else dataset


def selected_rows(dataset: Dataset, episodes: Iterable[int] | None) -> np.ndarray:
    """Rows of the episode table, ascending as in lerobot, whatever the order of `episodes`."""
    rows = np.unique(dataset.episodes.rows_of(episodes))
    if episodes is not None and not len(rows):
        raise UsageError("no episode is selected: `episodes` is empty, or `episode_filter` matches none")
    return rows


def item_form(feature: Feature) -> tuple[type, tuple[int, ...]]:
    """lerobot gives every float as float32, every integer as int64, and a feature of shape (1,) as a scalar."""
    return _ITEM_DTYPES[np.dtype(feature.dtype).kind], () if feature.shape == (1,) else feature.shape


def task_indices(dataset: Dataset, tasks: Iterable[str]) -> np.ndarray:
    """For rows that have no `task_index`; -1 where the task table lacks the text."""
    index_of = {task: index for index, task in dataset.tasks.items()}
    return np.array([index_of.get(task, -1) for task in tasks], np.int64)


class ItemSpec:
    def __init__(
        self,
        dataset: Dataset,
        delta_timestamps: Mapping[str, Sequence[float]] | None = None,
        tolerance_s: float = 1e-4,
        columns: Iterable[str] | None = None,
        image_size: tuple[int, int] | None = None,
        return_uint8: bool = False,
        depth_unit: str = "mm",
    ) -> None:
        known = dataset.features | {
            key: Feature(key, dtype, (1,)) for key, dtype in BOOKKEEPING.items() if key not in dataset.features
        }
        deltas = delta_timestamps or {}
        wanted = {*(known if columns is None else [columns] if isinstance(columns, str) else columns), *deltas}
        for key in wanted - known.keys() - {"task"}:
            raise UnknownKeyError(f"{dataset.source} has no feature {key!r}", known)
        self.features = {key: feature for key, feature in known.items() if key in wanted or key in BOOKKEEPING}
        self.offsets = {key: _to_frames(key, seconds, dataset.fps, tolerance_s) for key, seconds in deltas.items()}
        self.cameras = {key: feature for key, feature in self.features.items() if feature.is_camera}
        self.scaling = Scaling(image_size, planar=True)
        self.return_uint8, self.depth_unit = return_uint8, check_depth_unit(depth_unit)

    def picture(self, key: str, frames: np.ndarray, depth_unit: str | None = None) -> torch.Tensor:
        """From (window, height, width, channels), which the result may share memory with."""
        camera = self.cameras[key]
        if camera.is_depth:
            if (depth_unit or self.depth_unit) == "mm":
                frames = frames * np.float32(UNITS_PER_METRE["mm"])
                if camera.dtype == "video" or camera.info.get("depth_unit") != "m":
                    frames = np.rint(frames)
        elif camera.dtype == "image" or not self.return_uint8:
            frames = np.divide(frames, np.float32(255), dtype=np.float32)
        # lerobot drops the axis of a one-frame window for videos, but not for embedded images.
        single = key not in self.offsets or (camera.dtype == "video" and len(frames) == 1)
        return torch.from_numpy(frames[0].transpose(2, 0, 1) if single else frames.transpose(0, 3, 1, 2))

    def finished(self, item: Item, transform: Transform | None) -> Item:
        for key, camera in self.cameras.items():
            if transform and not camera.is_depth:
                item[key] = transform(item[key])
        return Parcel(item) if get_worker_info() else item


def _to_frames(key: str, seconds: Sequence[float], fps: float, tolerance_s: float) -> np.ndarray:
    given = np.array(seconds, float)
    if given.ndim != 1 or not len(given) or key == "task":
        raise UsageError(f"delta_timestamps maps a feature to a list of seconds; that of {key} is {seconds!r}")
    frames = np.rint(given * fps)
    if len(off := given[~(np.abs(given - frames / fps) <= tolerance_s)]):
        raise UsageError(
            f"the delta_timestamps of {key} must be multiples of 1/{fps} s within the tolerance of {tolerance_s} s, "
            f"unlike {off.tolist()}"
        )
    return frames.astype(np.int64)
