"""One episode: its features as arrays, and its cameras' frames."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from droid_data.errors import DataError, UnknownKeyError, UsageError
from droid_data.rows import DERIVED, Rows
from droid_data.video import Fit, Scaling

if TYPE_CHECKING:
    from droid_data.dataset import Dataset


class Episode:
    """Nothing is fetched until a feature or a frame is asked for."""

    def __init__(
        self, dataset: "Dataset", row: int, keys: Sequence[str] = (), fetched: Rows | DataError | None = None
    ) -> None:
        self.dataset, self.row, self._keys, self._fetched = dataset, row, keys, fetched
        self.index = int(dataset.episodes.index[row])

    def __len__(self) -> int:
        return int(self.dataset.episodes.length[self.row])

    def __repr__(self) -> str:
        return f"Episode({self.index}, {len(self)} frames, {self.task!r})"

    @property
    def task(self) -> str:
        """The first task that the episode table gives; empty if none."""
        return next(iter(self.dataset.episodes.arrow["tasks"][self.row].as_py() or ()), "") or ""

    def __getitem__(self, key: str) -> np.ndarray:
        """(frames, *shape); a scalar feature is (frames, 1), and text is (frames,)."""
        if key in self.dataset.cameras:
            raise UsageError(f"{key} is a camera: read it with episode.frames({key!r})")
        return self.stored(key).copy()

    def stored(self, key: str) -> np.ndarray:
        """A column as it is cached, so not to be changed. An embedded camera gives each image file's bytes."""
        dataset, rows = self.dataset, np.array([self.row])
        if key not in dataset.features and key not in DERIVED and key not in dataset.rows.column_names(self.row):
            raise UnknownKeyError(f"there is no feature {key!r}", dataset.features)
        fetched = self._fetched if self._fetched and key in self._keys else dataset.rows.read(rows, [key])
        if isinstance(fetched, DataError):
            raise fetched.with_traceback(None)
        return fetched.take(key, rows)

    def frames(
        self,
        camera: str,
        positions: Iterable[int] | None = None,
        size: tuple[int, int] | None = None,
        fit: Fit = "stretch",
    ) -> np.ndarray:
        """(len(positions), height, width, 3) uint8 RGB; depth is one channel of float32 metres.

        `size` is (height, width). Positions default to all, and negative ones count from the end.
        """
        dataset, scaling = self.dataset, Scaling(size, fit)
        if camera not in dataset.cameras:
            raise UnknownKeyError(f"there is no camera {camera!r}", dataset.cameras)
        wanted = np.arange(len(self)) if positions is None else np.array(list(positions))
        if not len(wanted):
            return scaling.blank(0, dataset.features[camera])
        if wanted.dtype.kind not in "iu" or wanted.min() < -len(self) or wanted.max() >= len(self):
            raise UnknownKeyError(f"the frames of episode {self.index} are the whole numbers from 0 to {len(self) - 1}")
        wanted = wanted.astype(np.int64) % len(self)
        if dataset.features[camera].dtype == "image":
            return dataset.videos.decode_embedded(self.row, camera, self.stored(camera)[wanted], scaling)
        return dataset.videos.decode(dataset.videos.fetch(self.row, camera, wanted), scaling)
