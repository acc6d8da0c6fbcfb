"""Probes of the LeRobot classes. `package` is the one import that differs between droid-data and lerobot."""

import importlib
import itertools
import os
import random
import time
from collections.abc import Iterable
from typing import Any

from droid_bench.probes import ACTION, STATE, consume, windows

OURS, PEER = "droid_data.lerobot", "lerobot.datasets"
_BATCH = 32
_CORES = os.cpu_count() or 1


def _deltas() -> dict[str, list[float]]:
    return {key: [offset / 15 for offset in windows(0)[key]] for key in (STATE, ACTION)}


def _rate(things: Iterable[object], warm_up: int, seconds: float) -> float:
    things = iter(things)
    for _ in itertools.islice(things, warm_up):
        pass
    start, count = time.perf_counter(), 0
    for _ in itertools.takewhile(lambda _: time.perf_counter() - start < seconds, things):
        count += 1
    return count / (time.perf_counter() - start)


def streaming(package: str, source: str, size: int | None, samples: int, seconds: float) -> dict[str, Any]:
    from torch.utils.data import DataLoader

    options: dict[str, Any] = {"decode_threads": 1, "return_uint8": True, "repeat": True, "revision": "main"}
    if size and package == OURS:
        options["image_size"] = (size, size)
    elif size:
        options["image_transforms"] = importlib.import_module("torchvision.transforms.v2").Resize((size, size))
    repo_id, subfolder = source.rsplit("/", 1)
    stream = importlib.import_module(package).StreamingLeRobotDataset
    dataset = stream(repo_id, subfolder=subfolder, delta_timestamps=_deltas(), **options)
    return consume(DataLoader(dataset, _BATCH, num_workers=_CORES), samples, seconds)


def indexed(package: str, root: str, seconds: float) -> dict[str, Any]:
    """Samples a second: from `dataset[i]` with the defaults, and as uint8 through a DataLoader."""
    from torch.utils.data import DataLoader

    open_dataset = importlib.import_module(package).LeRobotDataset
    floats, bytes_ = (
        open_dataset("a/b", root, delta_timestamps=_deltas(), return_uint8=each) for each in (False, True)
    )
    orders = {"random": random.Random(0).sample(range(len(floats)), len(floats)), "in order": range(len(floats))}
    figures = {}
    for name, order in orders.items():
        loader = DataLoader(bytes_, _BATCH, sampler=order, num_workers=_CORES)
        figures[f"{name}, DataLoader"] = _BATCH * _rate(loader, 4 * _CORES, seconds)
    for name, order in orders.items():  # second, since lerobot's decoders do not survive a fork
        figures[f"{name}, dataset[i]"] = _rate(map(floats.__getitem__, order), 4 * _BATCH, seconds)
    return figures


def opening(package: str, root: str) -> dict[str, Any]:
    """From after the import to the middle item."""
    open_dataset = importlib.import_module(package).LeRobotDataset
    start = time.perf_counter()
    dataset = open_dataset("a/b", root, delta_timestamps=_deltas())
    opened = time.perf_counter() - start
    dataset[len(dataset) // 2]
    return {"open_s": opened, "first_item_s": time.perf_counter() - start}
