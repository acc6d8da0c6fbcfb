"""Items from the stream's batches."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch

from droid_data.dataset import Dataset
from droid_data.errors import UsageError
from droid_data.lerobot.items import Item, ItemSpec, item_form, task_indices
from droid_data.stream.stream import Batch

_BATCH_BYTES = 4 * 2**20
_LARGEST_BATCH = 256
_TASK_INDEX = "task_index"


class StreamedReader:
    def __init__(
        self, dataset: Dataset, keep: Mapping[int, list[tuple[int, int]]], spec: ItemSpec, options: Mapping[str, Any]
    ) -> None:
        self._dataset, self._spec = dataset, spec
        stored = dataset.rows.column_names(dataset.episodes.row_of(min(keep)))
        self._windows = {key: spec.offsets.get(key, [0]) for key in spec.features}
        if _TASK_INDEX not in stored or _TASK_INDEX not in dataset.features:
            del self._windows[_TASK_INDEX]
        pictures = (spec.scaling.blank(len(self._windows[key]), each).nbytes for key, each in spec.cameras.items())
        batch_size = int(np.clip(_BATCH_BYTES // max(sum(pictures), 1), 1, _LARGEST_BATCH))
        try:
            self._stream = dataset.stream(
                self._windows, keep=keep, batch_size=batch_size, image_size=spec.scaling.size, **options
            )
        except UsageError as error:
            if "memory_gb" not in str(error):
                raise
            raise UsageError(
                f"a worker's part of byte_budget_gb, {options['memory_gb']:.3g} GB, is too small for decoded frames; "
                "raise it, or give an image_size"
            ) from error

    def items(self, epoch: int, consumed: int) -> Iterator[Item]:
        stream = self._stream
        stream.load_state_dict(stream.state_dict() | {"epoch": epoch, "consumed": consumed})
        with contextlib.closing(iter(stream)) as batches:  # type: ignore[type-var]
            for batch in batches:
                yield from self._split(batch)

    def _split(self, batch: Batch) -> Iterator[Item]:
        spec = self._spec
        numbers = {f"{key}_is_pad": batch[f"{key}_is_pad"].copy() for key in spec.offsets}
        others = {"task": batch["task"]}
        for key, feature in spec.features.items():
            if key not in self._windows:
                numbers[key] = task_indices(self._dataset, batch["task"])
            elif not feature.is_camera:
                values = batch[key] if key in spec.offsets else batch[key][:, 0]
                if feature.is_numeric:
                    dtype, shape = item_form(feature)
                    numbers[key] = values.astype(dtype).reshape(*values.shape[: -len(feature.shape)], *shape)
                else:
                    others[key] = values.tolist()
        for at in range(len(batch["task"])):
            item = {key: torch.from_numpy(values[at, ...]) for key, values in numbers.items()}
            item |= {key: spec.picture(key, batch[key][at]) for key in spec.cameras}
            yield item | {key: values[at] for key, values in others.items()}
