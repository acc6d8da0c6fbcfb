"""Items by index."""

import bisect
import operator
from collections.abc import Iterable, Mapping

import numpy as np
import torch

from droid_data.dataset import Dataset
from droid_data.lerobot.blocks import Blocks
from droid_data.lerobot.errors import OutOfRangeError
from droid_data.lerobot.items import Item, ItemSpec
from droid_data.lerobot.pictures import Pictures, Want

_STEPS_TO_LOOK_AHEAD = 2


def checked_index(index: int, count: int) -> int:
    """A negative one counts from the end."""
    if not -count <= operator.index(index) < count:
        raise OutOfRangeError(f"index {index} is out of bounds for {count:,} frames")
    return operator.index(index) % count


class IndexedReader:
    def __init__(self, dataset: Dataset, rows: np.ndarray, spec: ItemSpec) -> None:
        self.dataset, self.rows, self.spec = dataset, rows, spec
        self._starts: list[int] = [0, *np.cumsum(dataset.episodes.length[rows]).tolist()]
        self._blocks, self._pictures = Blocks(dataset, rows, spec.features), Pictures(dataset, spec.scaling)
        self._videos = [key for key, camera in spec.cameras.items() if camera.dtype == "video"]
        self._next, self._steps_in_order = -1, 0

    def __len__(self) -> int:
        return self._starts[-1]

    def items(self, indices: Iterable[int]) -> list[Item]:
        indices = [checked_index(index, len(self)) for index in indices]
        items, wants = [], []
        for index in indices:
            item, row, frame, windows = self._from_rows(index, self.spec.offsets)
            item["task"] = self._task(item, row, index)
            items.append(item)
            wants += [Want(row, key, windows[key].tolist() if key in windows else [frame]) for key in self._videos]
        if wants:
            self._steps_in_order = self._steps_in_order + 1 if indices == [self._next] else 0
            self._next = indices[-1] + 1
            walking = self._steps_in_order >= _STEPS_TO_LOOK_AHEAD
            frames = iter(self._pictures.in_order(wants) if walking else self._pictures.scattered(wants))
            for item in items:
                item |= {key: self.spec.picture(key, next(frames)) for key in self._videos}
        return items

    def raw(self, index: int) -> Item:
        """One row as it is stored."""
        return self._from_rows(checked_index(index, len(self)), None)[0]

    def _from_rows(
        self, index: int, offsets: Mapping[str, np.ndarray] | None
    ) -> tuple[Item, int, int, dict[str, np.ndarray]]:
        """The item but for its task and videos, its row of the episode table, its frame and each window's frames."""
        place = bisect.bisect_right(self._starts, index) - 1
        frame, last = index - self._starts[place], self._starts[place + 1] - self._starts[place] - 1
        row, (block, start) = int(self.rows[place]), self._blocks.find(place)
        item: Item = {}
        windows = {}
        for key, each in (offsets or {}).items():
            wanted = each + frame
            windows[key] = np.minimum(np.maximum(wanted, 0), last)
            item[f"{key}_is_pad"] = torch.from_numpy(windows[key] != wanted)
        for key, column in block.numbers.items():
            item[key] = torch.from_numpy(
                column[start + windows[key]] if key in windows else column[start + frame, ...].copy()
            )
        for key, other in block.others.items():
            values = [other[start + at].as_py() for at in (windows[key].tolist() if key in windows else [frame])]
            if key not in self.spec.cameras:
                item[key] = values if key in windows else values[0]
                continue
            frames = self.dataset.videos.decode_embedded(row, key, np.array(values, object), self.spec.scaling)
            if offsets is None:
                picture = self.spec.picture(key, frames, self.spec.cameras[key].info.get("depth_unit"))
                item[key] = picture.reshape(picture.shape[-3:])
            else:
                item[key] = self.spec.picture(key, frames)
        return item, row, frame, windows

    def _task(self, item: Item, row: int, index: int) -> str:
        number = (self.raw(index) if "task_index" in self.spec.offsets else item)["task_index"].item()
        task = self.dataset.tasks.get(number)
        return next(iter(self.dataset.episodes.tasks[row]), "") if task is None else task
