"""MultiLeRobotDataset."""

import bisect
import itertools
import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from droid_data.errors import UnknownKeyError, UsageError
from droid_data.info import BOOKKEEPING, parse_feature
from droid_data.lerobot.dataset import LeRobotDataset
from droid_data.lerobot.indexed import checked_index
from droid_data.lerobot.items import Item, Transform
from droid_data.lerobot.location import Root, lerobot_home
from droid_data.lerobot.metadata import LeRobotDatasetMetadata
from droid_data.metadata import Stats
from droid_data.statistics import QUANTILES, Statistics

if TYPE_CHECKING:
    import datasets

log = logging.getLogger("droid_data")
_DEFAULT_TOLERANCE_S = 1e-4


class MultiLeRobotDataset(torch.utils.data.Dataset[Item]):
    """Datasets end to end, with the features that all of them have. Each is kept in `root/<repo_id>`."""

    def __init__(
        self,
        repo_ids: Sequence[str],
        root: Root = None,
        episodes: Mapping[str, Iterable[int] | None] | None = None,
        image_transforms: Transform | None = None,
        delta_timestamps: Mapping[str, Sequence[float]] | None = None,
        tolerances_s: Mapping[str, float] | None = None,
        download_videos: bool = True,
        video_backend: str | None = None,
        *,
        token: str | bool | None = None,
        image_size: tuple[int, int] | None = None,
    ) -> None:
        if isinstance(repo_ids, str) or not repo_ids:
            raise UsageError(f"repo_ids must be a list of one or more names, not {repo_ids!r}")
        for name in {*(episodes or ()), *(tolerances_s or ())} - set(repo_ids):
            raise UnknownKeyError(f"{name!r} is not among the repo_ids", repo_ids)
        self.repo_ids, self.root = list(repo_ids), Path(root) if root else lerobot_home()
        self.tolerances_s = dict.fromkeys(repo_ids, _DEFAULT_TOLERANCE_S) | dict(tolerances_s or {})
        self.delta_timestamps = delta_timestamps
        roots = {name: self.root / name if root else None for name in repo_ids}
        declared = [set(LeRobotDatasetMetadata(name, roots[name], token=token).features) for name in repo_ids]
        common = set.intersection(*declared)
        if not common - BOOKKEEPING.keys():
            raise RuntimeError(f"{', '.join(repo_ids)} have no feature in common")
        self.disabled_features = set.union(*declared) - common - BOOKKEEPING.keys()
        if self.disabled_features:
            log.warning("Leaving out what some datasets lack: %s", ", ".join(sorted(self.disabled_features)))
        shared: dict[str, Any] = {"delta_timestamps": delta_timestamps, "download_videos": download_videos}
        shared |= {"video_backend": video_backend, "token": token, "image_size": image_size, "columns": common}
        self._datasets = [
            LeRobotDataset(name, roots[name], (episodes or {}).get(name), tolerance_s=self.tolerances_s[name], **shared)
            for name in repo_ids
        ]
        self._starts = [0, *itertools.accumulate(map(len, self._datasets))]
        self.set_image_transforms(image_transforms)

    def __repr__(self) -> str:
        return f"MultiLeRobotDataset({self.repo_ids!r}, {self.num_episodes:,} episodes, {self.num_frames:,} frames)"

    def set_image_transforms(self, image_transforms: Transform | None) -> None:
        for dataset in self._datasets:
            dataset.set_image_transforms(image_transforms)
        self.image_transforms = image_transforms

    def clear_image_transforms(self) -> None:
        self.set_image_transforms(None)

    repo_id_to_index = property(lambda self: {name: number for number, name in enumerate(self.repo_ids)})
    fps = property(lambda self: self._datasets[0].fps, doc="That of the first dataset.")
    video = property(lambda self: bool(self.video_frame_keys))
    camera_keys = property(lambda self: self._datasets[0].meta.camera_keys)
    video_frame_keys = property(lambda self: self._datasets[0].meta.video_keys)
    num_frames = property(lambda self: self._starts[-1])
    num_episodes = property(lambda self: sum(dataset.num_episodes for dataset in self._datasets))
    tolerance_s = property(lambda self: 1 / self.fps - _DEFAULT_TOLERANCE_S)

    @property
    def features(self) -> "datasets.Features":
        """The columns of the rows, so without videos."""
        from droid_data.lerobot.tables import hf_features

        return hf_features({key: parse_feature(key, entry) for key, entry in self._datasets[0].features.items()})

    @cached_property
    def stats(self) -> Stats:
        """Moments and extremes are exact. Quantiles are those of the mixture that each dataset's own describe."""
        parts = defaultdict(list)
        for dataset in self._datasets:
            for key, summary in (dataset.meta.stats or {}).items():
                parts[key].append({"count": np.array([dataset.meta.total_frames]), **summary})
        return {key: _merge(each) for key, each in parts.items() if len({part["mean"].shape for part in each}) == 1}

    def __len__(self) -> int:
        return self.num_frames

    def __getitem__(self, idx: int) -> Item:
        return self._items([idx])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[Item]:
        if type(self).__getitem__ is not MultiLeRobotDataset.__getitem__:  # a DataLoader must not bypass a subclass
            return [self[index] for index in indices]
        return self._items(indices)

    def _items(self, indices: Sequence[int]) -> list[Item]:
        wanted: dict[int, dict[int, int]] = defaultdict(dict)
        for place, index in enumerate(checked_index(each, len(self)) for each in indices):
            number = bisect.bisect_right(self._starts, index) - 1
            wanted[number][place] = index - self._starts[number]
        items = {}
        for number, own in wanted.items():
            for place, item in zip(own, self._datasets[number].__getitems__(list(own.values())), strict=True):
                item["dataset_index"] = torch.tensor(number)
                items[place] = item
        return [items[place] for place in range(len(indices))]


def _merge(summaries: Sequence[Mapping[str, np.ndarray]]) -> dict[str, np.ndarray]:
    if len(summaries) == 1:
        return dict(summaries[0])
    merged = Statistics(summaries[0]["mean"].shape)
    for summary in summaries:
        merged.merge(Statistics.from_summary(summary, int(summary["count"].item())))
    return merged.summary(quantiles=all(summary.keys() >= QUANTILES.keys() for summary in summaries))
